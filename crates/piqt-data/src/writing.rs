//! A dataset that is being written. It appears under its name only once it is whole.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::{Record, Space};
use piqt_core::{UNFINISHED, write_atomically};
use serde::Serialize;
use tempfile::TempDir;

use crate::dataset::{About, Format};
use crate::{lerobot, minari, own};

pub(crate) trait Writer {
    fn add(&mut self, record: Record) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, |out| Ok(serde_json::to_writer_pretty(out, value)?))
}

/// A dataset that is being written.
pub struct Writing {
    writer: Box<dyn Writer>,
    space: Space,
    folder: TempDir,
    path: PathBuf,
    episodes: usize,
}

impl Writing {
    /// `path` must be new or empty.
    pub fn create(path: &Path, format: Format, about: &About) -> Result<Self> {
        let create = || {
            let path = std::path::absolute(path)?;
            let (parent, name) = path.parent().zip(path.file_name()).context("it does not end in a name")?;
            // A folder that is there may be a link or a mount point, so it is filled and not replaced.
            let home = if path.exists() { &path } else { parent };
            fs::create_dir_all(home)?;
            if let Some(entry) = fs::read_dir(home)?.next().filter(|_| home == path) {
                bail!("{} is there already, and a dataset is never overwritten", entry?.path().display());
            }
            // The inner folder has the usual permissions, where a temporary one's are private.
            let folder = tempfile::Builder::new().prefix(UNFINISHED).tempdir_in(home)?;
            let inner = folder.path().join(name);
            fs::create_dir(&inner)?;
            let writer = match format {
                Format::Piqt => own::create(&inner, about)?,
                Format::LeRobot3 => lerobot::create(&inner, about)?,
                Format::MinariHdf5 | Format::MinariArrow => minari::create(&inner, about, format)?,
                _ => bail!("{format} can be read, but not written"),
            };
            anyhow::Ok(Self { writer, space: about.space.clone(), folder, path, episodes: 0 })
        };
        create().with_context(|| format!("cannot write the dataset {}", path.display()))
    }

    /// Appends an episode.
    pub fn add(&mut self, mut record: Record) -> Result<()> {
        record.validate()?;
        for fields in &mut record.observations {
            self.space.check(fields)?;
            fields.retain(|key, _| self.space.fields.contains_key(key));
        }
        self.episodes += 1;
        self.writer.add(record).with_context(|| format!("cannot write the dataset {}", self.path.display()))
    }

    /// Moves the whole dataset into its place.
    pub fn finish(self) -> Result<()> {
        let inner = self.folder.path().join(self.path.file_name().expect("it was checked"));
        ensure!(self.episodes > 0, "there is no episode to write");
        self.writer.finish().with_context(|| format!("cannot write the dataset {}", self.path.display()))?;
        let rename = || {
            if !inner.starts_with(&self.path) {
                return fs::rename(&inner, &self.path);
            }
            fs::read_dir(&inner)?.try_for_each(|entry| {
                entry.and_then(|entry| fs::rename(entry.path(), self.path.join(entry.file_name())))
            })
        };
        rename().with_context(|| {
            format!(
                "cannot move the dataset to {}, so it is left in {}",
                self.path.display(),
                self.folder.keep().display()
            )
        })
    }
}
