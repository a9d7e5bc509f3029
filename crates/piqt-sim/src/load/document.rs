//! An experiment's file merged over those that it includes. It remembers which file set each key.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::{Table, Value};

use super::files::{Files, Source};
use super::{is_file, unknown};

const VERSION: i64 = 1;
const KEYS: [&str; 12] = [
    "version",
    "include",
    "context",
    "control",
    "arm",
    "gripper",
    "workspace",
    "camera",
    "scene",
    "zones",
    "objects",
    "tasks",
];
const MAX_FILES: usize = 256;

pub struct Document {
    pub files: Files,
    main: Source,
    table: Table,
    /// By a top-level key, or by a table and one of its keys.
    sources: BTreeMap<Vec<String>, Source>,
    merged: Vec<Source>,
}

impl Document {
    pub fn read(main: Source) -> Result<Self> {
        let mut document = Self {
            files: Files::default(),
            main: main.clone(),
            table: Table::new(),
            sources: BTreeMap::new(),
            merged: Vec::new(),
        };
        document.merge(main)?;
        Ok(document)
    }

    /// A file counts once, so one that two others include does not undo the first one's changes.
    fn merge(&mut self, source: Source) -> Result<()> {
        let same = match &source {
            Source::File(path) => path.canonicalize().map_or(source.clone(), Source::File),
            built_in => built_in.clone(),
        };
        if self.merged.contains(&same) {
            return Ok(());
        }
        ensure!(self.merged.len() < MAX_FILES, "more than {MAX_FILES} files are included");
        self.merged.push(same);
        let mut table: Table = self.files.text(&source)?.parse().with_context(|| format!("in {source}"))?;
        if let Some(version) = table.remove("version").filter(|version| *version != Value::from(VERSION)) {
            bail!(
                "{source} has format version {version} and this piqt reads `version = {VERSION}`; correct it, or upgrade piqt"
            );
        }
        if let Some(key) = table.keys().find(|key| !KEYS.contains(&key.as_str())) {
            bail!("in {source}: {}", unknown("key", key, KEYS));
        }
        let include = || format!("in {source}, include");
        let names = table.remove("include").map(Vec::<String>::deserialize).transpose();
        for name in
            names.map_err(|error| anyhow!("{}", error.message())).with_context(include)?.unwrap_or_default()
        {
            let included = if is_file(&name) {
                source.beside(&name)
            } else {
                Source::built_in(&name).with_context(include)?
            };
            // A missing file is a mistake in the one that names it.
            self.files.text(&included).with_context(include)?;
            self.merge(included)?;
        }
        for (key, value) in table {
            self.sources.insert(vec![key.clone()], source.clone());
            for inner in value.as_table().into_iter().flat_map(Table::keys) {
                self.sources.insert(vec![key.clone(), inner.clone()], source.clone());
            }
            match (self.table.get_mut(&key), value) {
                // Another arm shares no joints or lengths with the one before.
                (Some(Value::Table(old)), Value::Table(new))
                    if !(key == "arm" && new.contains_key("urdf")) =>
                {
                    old.extend(new)
                }
                (_, value) => drop(self.table.insert(key, value)),
            }
        }
        Ok(())
    }

    /// The file that set a key, or else its table.
    pub fn source(&self, keys: &[&str]) -> &Source {
        let of = |depth: usize| {
            self.sources.get(&Vec::from_iter(keys.iter().take(depth).map(|&key| key.to_owned())))
        };
        of(2).or_else(|| of(1)).unwrap_or(&self.main)
    }

    /// Names a key and its file, to go before what is wrong with it.
    pub fn at(&self, keys: &[&str]) -> String {
        let written = |key: &&str| if key.contains(' ') { format!("{key:?}") } else { (*key).to_owned() };
        let key = keys.iter().map(written).collect::<Vec<_>>().join(".").replace(".[", "[");
        match self.source(keys) {
            // The user cannot edit that file, but can override the key.
            source @ Source::BuiltIn(_) => format!("in {}, {key} (from {source})", self.main),
            source => format!("in {source}, {key}"),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.table.get(key).cloned().map(serde_path_to_error::deserialize).transpose();
        value.map_err(|error| {
            let inner: Vec<_> = error.path().iter().map(Segment::to_string).collect();
            let keys: Vec<_> = [key].into_iter().chain(inner.iter().map(String::as_str)).collect();
            anyhow!("{}: {}", self.at(&keys), error.inner().message())
        })
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let fix = if key == "tasks" {
            "add one such as [tasks.pick]"
        } else {
            "add it, or include = [\"kitchen\"]"
        };
        self.get(key)?.with_context(|| format!("{} has no [{key}] table; {fix}", self.main))
    }

    /// Runs `check`, and blames any error on a key.
    pub fn within<T>(&self, keys: &[&str], check: impl FnOnce() -> Result<T>) -> Result<T> {
        check().with_context(|| self.at(keys))
    }
}
