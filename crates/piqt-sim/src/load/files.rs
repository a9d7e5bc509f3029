//! Where an experiment's bytes come from: the assets compiled in, or the user's disk.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use piqt_assets::WORLDS;
use piqt_core::read_at_most;

/// In megabytes: a TOML or URDF file, a mesh, and all of an experiment's files together.
const MAX_TEXT: u64 = 16;
const MAX_MESH: u64 = 256;
const MAX_TOTAL: u64 = 2048;

#[derive(Clone, PartialEq)]
pub enum Source {
    BuiltIn(&'static str),
    /// An absolute path.
    File(PathBuf),
}

impl Source {
    /// The built-in TOML file with this stem.
    pub fn built_in(stem: &str) -> Result<Self> {
        let stems = WORLDS.iter().filter_map(|(name, _)| Some((*name, name.strip_suffix(".toml")?)));
        let found = stems.clone().find(|(_, other)| *other == stem).map(|(name, _)| Self::BuiltIn(name));
        found.ok_or_else(|| anyhow!(super::unknown("built-in file", stem, stems.map(|(_, stem)| stem))))
    }

    /// The file that this one means by `path`. Either kind of slash separates folders.
    pub fn beside(&self, path: &str) -> Self {
        match self {
            Self::BuiltIn(_) => {
                Self::BuiltIn(WORLDS.iter().find(|asset| asset.0 == path).expect("assets name assets").0)
            }
            Self::File(own) => Self::File(own.with_file_name(path.replace('\\', "/"))),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::BuiltIn(name) => Path::new(name),
            Self::File(path) => path,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if matches!(self, Self::BuiltIn(_)) { "the built-in " } else { "" },
            self.path().display()
        )
    }
}

/// Reads each file once, and keeps what it read.
#[derive(Default)]
pub struct Files {
    read: RefCell<Vec<(PathBuf, Arc<[u8]>)>>,
    total: Cell<u64>,
}

impl Files {
    pub fn text(&self, source: &Source) -> Result<String> {
        let bytes = self.bytes(source, MAX_TEXT)?;
        let text =
            str::from_utf8(&bytes).with_context(|| format!("{source} is not UTF-8 text; save it as that"))?;
        Ok(text.into())
    }

    pub fn mesh(&self, source: &Source) -> Result<Arc<[u8]>> {
        self.bytes(source, MAX_MESH)
    }

    fn bytes(&self, source: &Source, limit: u64) -> Result<Arc<[u8]>> {
        let path = match source {
            Source::BuiltIn(name) => {
                return Ok(WORLDS.iter().find(|asset| asset.0 == *name).expect("it is built in").1.into());
            }
            Source::File(path) => path,
        };
        if let Some((_, bytes)) = self.read.borrow().iter().find(|(other, _)| other == path) {
            return Ok(bytes.clone());
        }
        let read = || {
            let bytes = read_at_most(path, limit)?;
            self.total.set(self.total.get() + bytes.len() as u64);
            ensure!(
                self.total.get() <= MAX_TOTAL << 20,
                "the experiment's files are over the limit of {MAX_TOTAL} MB"
            );
            Ok(Arc::<[u8]>::from(bytes))
        };
        let bytes = read().with_context(|| format!("cannot read {source}"))?;
        self.read.borrow_mut().push((path.clone(), bytes.clone()));
        Ok(bytes)
    }

    pub fn into_read(self) -> Vec<(PathBuf, Arc<[u8]>)> {
        self.read.into_inner()
    }
}
