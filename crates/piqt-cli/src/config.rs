//! Resolving settings: the `laptop` preset, its recipes, the chosen preset, the user's file, then the flags.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use piqt_assets::{PRESETS, RECIPES};
use piqt_core::read_text;
use piqt_data::Dataset;
use piqt_gym::GymConfig;
use piqt_sim::{EXPERIMENTS, SimConfig};
use piqt_train::Config;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::args::PlaceArgs;
use crate::world;

const MAX_FILE_MB: u64 = 1;

/// A TOML file of settings, not yet checked.
pub fn read_table(path: &Path) -> Result<Table> {
    let read = || anyhow::Ok(read_text(path, MAX_FILE_MB)?.parse()?);
    read().with_context(|| format!("cannot read the configuration {}", path.display()))
}

/// Settings from the file at `path`, with their paths as that file means them.
pub fn anchored(mut table: Table, path: &Path) -> Table {
    if let Some(Value::String(name)) = table.get_mut("experiment") {
        *name = world::named_in(path, name);
    }
    let anchor = |value: Option<&mut Value>| {
        if let Some(Value::String(own)) = value {
            world::anchor(own, path);
        }
    };
    anchor(table.get_mut("dataset"));
    anchor(table.get_mut("init"));
    anchor(table.get_mut("sim2real").and_then(|section| section.get_mut("generator")));
    table
}

/// Each value that is not a table, under its dotted key.
pub fn leaves(table: Table) -> Vec<(String, Value)> {
    let under = |(key, value): (String, Value)| match value {
        Value::Table(inner) => {
            leaves(inner).into_iter().map(|(rest, value)| (format!("{key}.{rest}"), value)).collect()
        }
        value => vec![(key, value)],
    };
    table.into_iter().flat_map(under).collect()
}

/// As `--set` takes it.
pub fn written((key, value): &(String, Value)) -> String {
    format!("{key}={}", value.as_str().map_or_else(|| value.to_string(), Into::into))
}

/// Tables merge key by key; anything else, a list of layers or a kind of reward too, is replaced whole.
pub fn merge(base: &mut Table, changes: Table) {
    for (key, value) in changes {
        let is_reward = key == "reward" && ["sparse", "dense"].iter().any(|kind| value.get(kind).is_some());
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(changes)) if !is_reward => merge(base, changes),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Sets a dotted key, if there is a value for it.
pub fn set(table: &mut Table, key: &str, value: Option<impl Into<Value>>) {
    let Some(value) = value else { return };
    let mut names = key.rsplit('.').map(|name| name.trim().to_owned());
    let innermost = Table::from_iter(names.next().map(|name| (name, value.into())));
    merge(table, names.fold(innermost, |inner, name| Table::from_iter([(name, inner.into())])));
}

/// Applies `KEY=VALUE` settings. A value is TOML, or failing that a string.
pub fn apply(table: &mut Table, settings: &[impl AsRef<str>]) -> Result<()> {
    for setting in settings.iter().map(AsRef::as_ref) {
        let Some((key, text)) = setting.split_once('=') else {
            bail!("--set takes KEY=VALUE, such as ceb.weight=0, but got `{setting}`");
        };
        set(table, key, Some(text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()))));
    }
    Ok(())
}

/// What `--config`, the flags of a place and `--set` give, each over the one before.
pub(crate) fn given(file: Option<&Path>, place: &PlaceArgs, settings: &[String]) -> Result<Table> {
    let mut user =
        file.map_or(Ok(Table::new()), |path| read_table(path).map(|table| anchored(table, path)))?;
    set(&mut user, "experiment", place.experiment.clone());
    set(&mut user, "gym", place.gym.clone());
    set(&mut user, "env.explorer", place.explorer.clone());
    apply(&mut user, settings).map(|()| user)
}

/// Deserialises settings, with the key's full name in any error.
pub fn parse<T: DeserializeOwned>(table: Table) -> Result<T> {
    serde_path_to_error::deserialize(table)
        .map_err(|error| anyhow!("the setting `{}` is wrong: {}", error.path(), error.inner().message()))
}

fn is_finite(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::Array(items) => items.iter().all(is_finite),
        Value::Table(inner) => inner.values().all(is_finite),
        _ => true,
    }
}

/// The complete `[env]` section: of one of piqt's worlds, or else of an outside environment or dataset.
pub fn env_section(env: Table, is_world: bool) -> Result<serde_json::Value> {
    #[derive(serde::Deserialize)]
    struct Section<T> {
        env: T,
    }
    ensure!(
        env.get("kwargs").is_none_or(is_finite),
        "env.kwargs has an inf or a nan, which a run cannot store; give a large number"
    );
    let table = Table::from_iter([("env".into(), env.into())]);
    if is_world {
        return world::stored(&parse::<Section<SimConfig>>(table)?.env);
    }
    let Section::<GymConfig> { env } = parse(table)?;
    env.validate().and_then(|()| world::stored(&env))
}

/// The names of the recipes that apply, in order.
fn recipes(user: &Table) -> impl Iterator<Item = &str> {
    let (gym, dataset) = (user.contains_key("gym"), user.contains_key("dataset"));
    let inner = |section, key| user.get(section).and_then(|section: &Value| section.get(key));
    let collects =
        inner("collect", "ratio").is_none_or(|ratio| ![Value::from(0), Value::from(0.0)].contains(ratio));
    let offline = dataset && !(collects && (gym || user.contains_key("experiment")));
    let unscripted = gym && inner("env", "explorer").is_none() && !offline;
    let outside = !user.contains_key("experiment");
    let situations = [("outside", outside), ("gym", gym), ("unscripted", unscripted), ("dataset", dataset)];
    let experiment = user.get("experiment").and_then(Value::as_str);
    experiment.into_iter().chain(situations.into_iter().filter(|(_, applies)| *applies).map(|(name, _)| name))
}

/// It comes before any other check, since a newer file may have keys that this piqt lacks.
pub fn check_version(file: &Table, known: u32) -> Result<()> {
    match file.get("version") {
        None => Ok(()),
        Some(Value::Integer(version)) => piqt_core::check_version(version, known),
        Some(other) => bail!("`version` is {other}, but must be a whole number, such as {known}"),
    }
}

/// The complete, checked configuration that the user's settings stand for.
pub fn resolve(mut user: Table) -> Result<Config> {
    check_version(&user, Config::VERSION)?;
    let name = user.get("preset").and_then(Value::as_str).unwrap_or(PRESETS[0].0);
    let Some((_, preset)) = PRESETS.iter().find(|preset| preset.0 == name) else {
        bail!("there is no preset `{name}`; choose from {}", PRESETS.map(|preset| preset.0).join(", "));
    };
    ensure!(
        !user.contains_key("experiment") || !user.contains_key("gym"),
        "a run has an `experiment` or a `gym`, not both"
    );
    if !user.contains_key("gym") && !user.contains_key("dataset") {
        user.entry("experiment").or_insert(EXPERIMENTS[0].into());
    }
    let (mut table, mut all): (Table, Table) = (PRESETS[0].1.parse()?, RECIPES.parse()?);
    for recipe in recipes(&user).filter_map(|name| all.remove(name)) {
        merge(&mut table, recipe.try_into()?);
    }
    if *preset != PRESETS[0].1 {
        merge(&mut table, preset.parse()?);
    }
    merge(&mut table, user);

    let env = table["env"].as_table().cloned().context("the setting `env` must be a table")?;
    let config = Config { env: env_section(env, table.contains_key("experiment"))?, ..parse(table)? };
    config.validate()?;
    Ok(config)
}

/// `resolve`, with what a dataset implies.
pub fn for_new_run(mut user: Table) -> Result<Config> {
    let mut base = Table::new();
    let has_place = user.contains_key("experiment") || user.contains_key("gym");
    if let Some(Value::String(path)) = user.get_mut("init") {
        *path = std::path::absolute(&path).context("the path of `init` is empty")?.to_string_lossy().into();
    }
    if let Some(Value::String(path)) = user.get_mut("dataset") {
        // The run can then be resumed from any folder.
        *path = std::path::absolute(&path).context("the dataset's path is empty")?.to_string_lossy().into();
        if !has_place {
            base = offline_settings(&Dataset::open(Path::new(path))?)?;
        }
    }
    merge(&mut base, user);
    resolve(base)
}

/// Nothing is collected. If the dataset is from a built-in world, the policy is evaluated there.
fn offline_settings(dataset: &Dataset) -> Result<Table> {
    let mut table = Table::new();
    apply(&mut table, &["collect.ratio=0", "collect.scripted_episodes=0"])?;
    let Some(origin) = &dataset.about.origin else { return Ok(table) };
    if let Some(name) = origin["experiment"].as_str().filter(|name| piqt_sim::EXPERIMENTS.contains(name)) {
        let mut env = Table::try_from(&origin["env"]).context("the dataset's world has no settings")?;
        env.remove("image");
        table.extend([("experiment".into(), name.into()), ("env".into(), env.into())]);
    }
    Ok(table)
}

/// `resolve` for `KEY=VALUE` settings alone.
pub fn from_settings(settings: &[&str]) -> Result<Config> {
    let mut table = Table::new();
    apply(&mut table, settings)?;
    resolve(table)
}
