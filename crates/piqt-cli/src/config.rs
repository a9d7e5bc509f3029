//! Resolving settings: the `laptop` preset, the chosen preset, the user's file, then the flags.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use piqt_core::read_at_most;
use piqt_sim::SimConfig;
use piqt_train::Config;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::world;

const PRESETS: [(&str, &str); 3] = [
    ("laptop", include_str!("../../../assets/presets/laptop.toml")),
    ("paper", include_str!("../../../assets/presets/paper.toml")),
    ("debug", include_str!("../../../assets/presets/debug.toml")),
];
const MAX_FILE_MB: u64 = 1;

pub fn read_file(path: &Path) -> Result<Table> {
    let read = || {
        let bytes = read_at_most(path, MAX_FILE_MB)?;
        let mut table: Table =
            str::from_utf8(&bytes).context("it is not UTF-8 text; save it as that")?.parse()?;
        if let Some(Value::String(name)) = table.get_mut("experiment") {
            *name = world::named_in(path, name);
        }
        anyhow::Ok(table)
    };
    read().with_context(|| format!("cannot read the configuration {}", path.display()))
}

/// Tables merge key by key; anything else, a list of layers too, is replaced whole.
fn merge(base: &mut Table, changes: Table) {
    for (key, value) in changes {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(changes)) => merge(base, changes),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Applies `KEY=VALUE` settings. A value is TOML, or failing that a string.
pub fn apply(table: &mut Table, settings: &[impl AsRef<str>]) -> Result<()> {
    for setting in settings.iter().map(AsRef::as_ref) {
        let Some((key, text)) = setting.split_once('=') else {
            bail!("--set takes KEY=VALUE, such as ceb.weight=0, but got `{setting}`");
        };
        let value = text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()));
        let mut names = key.rsplit('.').map(|name| name.trim().to_owned());
        let innermost = Table::from_iter(names.next().map(|name| (name, value)));
        merge(table, names.fold(innermost, |inner, name| Table::from_iter([(name, inner.into())])));
    }
    Ok(())
}

/// Deserialises settings, with the key's full name in any error.
pub fn parse<T: DeserializeOwned>(table: Table) -> Result<T> {
    serde_path_to_error::deserialize(table)
        .map_err(|error| anyhow!("the setting `{}` is wrong: {}", error.path(), error.inner().message()))
}

/// The complete, checked configuration that the user's settings stand for.
pub fn resolve(user: Table) -> Result<Config> {
    if let Some(version) = user.get("version").filter(|version| **version != Value::from(Config::VERSION)) {
        bail!(
            "the configuration has format version {version} and this piqt reads {}; upgrade piqt",
            Config::VERSION
        );
    }
    let name = user.get("preset").and_then(Value::as_str).unwrap_or(PRESETS[0].0);
    let Some((_, preset)) = PRESETS.iter().find(|preset| preset.0 == name) else {
        bail!("there is no preset `{name}`; choose from {}", PRESETS.map(|preset| preset.0).join(", "));
    };
    let mut table: Table = PRESETS[0].1.parse()?;
    merge(&mut table, preset.parse()?);
    merge(&mut table, user);

    #[derive(serde::Deserialize)]
    struct Section {
        env: SimConfig,
    }
    let Section { env } = parse(table.clone())?;
    let config = Config { env: world::stored(&env)?, ..parse(table)? };
    config.validate()?;
    Ok(config)
}

/// `resolve` for `KEY=VALUE` settings alone.
pub fn from_settings(settings: &[&str]) -> Result<Config> {
    let mut table = Table::new();
    apply(&mut table, settings)?;
    resolve(table)
}
