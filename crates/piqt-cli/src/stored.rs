//! piqt's own JSON files: `{"version": 1, KIND: ...}`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use piqt_core::outside::Interface;
use piqt_core::{check_version, read_text, write_atomically};
use piqt_report::{Exhibits, Results};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MAX_MB: u64 = 256;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    by_kind: BTreeMap<String, T>,
}

pub trait Stored: Serialize + DeserializeOwned {
    const KIND: &str;
    const VERSION: u32;

    /// Its usual place in a folder.
    fn path_in(folder: &Path) -> std::path::PathBuf {
        folder.join(format!("{}.json", Self::KIND))
    }

    fn write(&self, path: &Path) -> Result<()> {
        let versioned = Versioned { version: Self::VERSION, by_kind: [(Self::KIND.into(), self)].into() };
        write_atomically(path, |out| Ok(serde_json::to_writer(out, &versioned)?))
    }

    fn read(path: &Path) -> Result<Self> {
        let read = || {
            let Versioned::<serde_json::Value> { version, mut by_kind } =
                serde_json::from_str(&read_text(path, MAX_MB)?)?;
            check_version(version, Self::VERSION)?;
            anyhow::Ok(serde_json::from_value(
                by_kind.remove(Self::KIND).with_context(|| format!("it has no `{}`", Self::KIND))?,
            )?)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn read_if_any(path: &Path) -> Result<Option<Self>> {
        path.exists().then(|| Self::read(path)).transpose()
    }
}

impl Stored for Interface {
    const KIND: &str = "interface";
    const VERSION: u32 = 1;
}

impl Stored for Results {
    const KIND: &str = "results";
    const VERSION: u32 = 1;
}

impl Stored for Exhibits {
    const KIND: &str = "exhibits";
    const VERSION: u32 = 1;
}
