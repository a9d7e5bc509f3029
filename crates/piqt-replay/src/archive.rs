//! A replay on disk, as numbered episodes in files that never change.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use piqt_core::{Episode, UNFINISHED, remove_files, write_atomically};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::file::{read_episodes, write_episodes};

const EXTENSION: &str = ".episodes";

/// Which files of a folder hold the replay. Whoever owns the folder stores this beside them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Archive {
    held: Range<u64>,
    /// The first may start before `held` does.
    files: Vec<Stored>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    numbers: Range<u64>,
    /// Of its episodes in memory.
    bytes: usize,
}

impl Stored {
    fn name(&self) -> String {
        format!("{:010}-{:010}{EXTENSION}", self.numbers.start, self.numbers.end)
    }

    fn read(&self, folder: &Path) -> Result<Vec<Episode>> {
        let path = folder.join(self.name());
        let read = || {
            let episodes =
                read_episodes(BufReader::new(File::open(&path)?), 2 * (self.bytes as u64 >> 20) + 16)?;
            ensure!(
                episodes.len() == self.numbers.clone().count(),
                "it holds other episodes than the checkpoint names"
            );
            Ok(episodes)
        };
        read().with_context(|| format!("cannot read the replay file {}", path.display()))
    }
}

impl Archive {
    /// About how much replay goes in one file.
    pub const FILE_BYTES: usize = 32 << 20;

    /// Those of the episodes held.
    pub fn numbers(&self) -> Range<u64> {
        self.held.clone()
    }

    /// Writes episodes that follow those held.
    pub fn append(&mut self, folder: &Path, episodes: &[&Episode]) -> Result<()> {
        let (mut files, first) = (Vec::<Stored>::new(), self.held.end);
        for (number, episode) in (first..).zip(episodes) {
            match files.last_mut().filter(|file| file.bytes < Self::FILE_BYTES) {
                Some(file) => (file.numbers.end, file.bytes) = (number + 1, file.bytes + episode.bytes()),
                None => files.push(Stored { numbers: number..number + 1, bytes: episode.bytes() }),
            }
        }
        files.par_iter().try_for_each(|file| {
            let own = &episodes[(file.numbers.start - first) as usize..(file.numbers.end - first) as usize];
            write_atomically(&folder.join(file.name()), |out| write_episodes(out, own))
        })?;
        self.files.extend(files);
        self.held.end += episodes.len() as u64;
        Ok(())
    }

    /// Lets go of the episodes before this one. Their files stay until the next `sweep`.
    pub fn forget_before(&mut self, number: u64) {
        self.held = self.held.start.max(number)..self.held.end.max(number);
        self.files.retain(|file| file.numbers.end > number);
    }

    /// Forgets each file that a replay of this many bytes would hold nothing of.
    pub fn keep(&mut self, budget: usize) {
        let mut bytes = 0;
        let oldest = self.files.iter().rfind(|file| {
            bytes += file.bytes;
            bytes >= budget
        });
        self.forget_before(oldest.map_or(0, |file| file.numbers.start));
    }

    /// Hands over the episodes held, in order.
    pub fn read(&self, folder: &Path, mut take: impl FnMut(Episode) -> Result<()>) -> Result<()> {
        for files in self.files.chunks(rayon::current_num_threads()) {
            let read = files.par_iter().map(|file| file.read(folder)).collect::<Result<Vec<_>>>()?;
            (files[0].numbers.start..)
                .zip(read.into_iter().flatten())
                .filter(|(number, _)| self.held.contains(number))
                .try_for_each(|(_, episode)| take(episode))?;
        }
        Ok(())
    }

    /// Removes the folder's unfinished files, and the episode files that are not this archive's.
    pub fn sweep(&self, folder: &Path) -> Result<()> {
        let own = BTreeSet::from_iter(self.files.iter().map(Stored::name));
        remove_files(folder, |name| {
            name.starts_with(UNFINISHED) || name.ends_with(EXTENSION) && !own.contains(name)
        })
    }
}
