//! piqt's format: a JSON index, and a file of `Record`s that are each [packed](pack) alone.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use piqt_core::outside::{Record, Space};
use piqt_core::{check_version, pack, unpack};
use serde::{Deserialize, Serialize};

use crate::dataset::{About, Format, Images, Opened, Reader, each_episode, read_json};
use crate::writing::{Writer, write_json};

pub const INDEX: &str = "piqt-dataset.json";
const EPISODES: &str = "episodes.bin";
const VERSION: u32 = 1;
const MAX_EPISODE_MB: u64 = 8192;

#[derive(Serialize, Deserialize)]
struct Index {
    version: u32,
    about: About,
    steps: usize,
    /// Where in the file each episode's frame starts.
    starts: Vec<u64>,
}

struct Reading {
    file: PathBuf,
    starts: Vec<u64>,
}

pub fn open(folder: &Path) -> Result<Opened> {
    let index: serde_json::Value = read_json(&folder.join(INDEX))?;
    check_version(&index["version"], VERSION)?;
    let Index { about, steps, starts, .. } = serde_json::from_value(index).context("its index is damaged")?;
    let (episodes, file) = (starts.len(), folder.join(EPISODES));
    Ok(Opened { format: Format::Piqt, about, episodes, steps, reader: Box::new(Reading { file, starts }) })
}

impl Reader for Reading {
    fn read(&self, _: &Space, episodes: Range<usize>, _: Images) -> Result<Vec<Record>> {
        let file = File::open(&self.file).with_context(|| format!("cannot open its {EPISODES}"))?;
        each_episode(episodes, |index| {
            let (start, end) = (self.starts[index], self.starts.get(index + 1).copied().unwrap_or(u64::MAX));
            (&file).seek(SeekFrom::Start(start))?;
            unpack(BufReader::new((&file).take(end.saturating_sub(start))), MAX_EPISODE_MB)
        })
    }
}

struct Appending {
    folder: PathBuf,
    file: BufWriter<File>,
    index: Index,
}

pub fn create(folder: &Path, about: &About) -> Result<Box<dyn Writer>> {
    let index = Index { version: VERSION, about: about.clone(), steps: 0, starts: Vec::new() };
    Ok(Box::new(Appending {
        folder: folder.into(),
        file: BufWriter::new(File::create(folder.join(EPISODES))?),
        index,
    }))
}

impl Writer for Appending {
    fn add(&mut self, record: Record) -> Result<()> {
        self.index.starts.push(self.file.stream_position()?);
        self.index.steps += record.steps();
        pack(&mut self.file, &record)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.into_inner()?.sync_all()?;
        write_json(&self.folder.join(INDEX), &self.index)
    }
}
