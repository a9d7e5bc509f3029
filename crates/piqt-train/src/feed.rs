//! Logged episodes in a replay of their own. A dataset that fits is read once; a larger one passes
//! through in shuffled blocks, so a cursor is all that a checkpoint has to hold.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, ensure};
use piqt_core::{Episode, Role, Seed};
use piqt_replay::Replay;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::config::DataConfig;

/// A dataset, in blocks of episodes that are cheap to read together.
pub trait Logged: Send + Sync {
    /// How many there are.
    fn blocks(&self) -> usize;

    /// In all. It tells a resumed run if the dataset has changed.
    fn steps(&self) -> u64;

    /// A block's episodes, in the network's terms.
    fn read(&self, block: usize) -> Result<Vec<Episode>>;

    /// The block that is read as this `number`, in passes that each have an order of their own.
    fn shuffled(&self, seed: Seed, number: u64) -> usize {
        let mut order = Vec::from_iter(0..self.blocks());
        order.shuffle(&mut seed.stream(Role::Reading, number / self.blocks() as u64));
        order[(number % self.blocks() as u64) as usize]
    }
}

/// Blocks are numbered as they are read, on through every pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The block of the oldest episode held.
    first: u64,
    next: u64,
    /// Steps that are yet to be read.
    owed: f64,
    /// Whether the dataset has proved too large to hold.
    streaming: bool,
    dataset_steps: u64,
}

/// As much of a dataset as is held.
pub struct Feed {
    /// The episodes that are held now.
    pub replay: Replay,
    pub(crate) cursor: Cursor,
    /// The whole dataset.
    pub logged: Arc<dyn Logged>,
    config: DataConfig,
    seed: Seed,
    /// Where in the replay each block that is held ends.
    ends: VecDeque<u64>,
}

impl Feed {
    pub(crate) fn new(logged: Arc<dyn Logged>, config: DataConfig, seed: Seed) -> Self {
        let cursor = Cursor { dataset_steps: logged.steps(), ..Cursor::default() };
        Self {
            replay: Replay::new(config.memory_mb << 20, 0),
            cursor,
            logged,
            config,
            seed,
            ends: VecDeque::new(),
        }
    }

    /// Whether learning has to wait for more.
    pub(crate) fn is_filling(&self) -> bool {
        !self.cursor.streaming && self.cursor.next < self.logged.blocks() as u64
    }

    /// The blocks to read during this many gradient steps, or while filling a block for each thread.
    pub(crate) fn due(&self, steps: u64) -> u64 {
        let (blocks, Cursor { next, owed, streaming, dataset_steps, .. }) =
            (self.logged.blocks() as u64, self.cursor);
        if streaming {
            ((owed + self.config.ratio * steps as f64) * blocks as f64 / dataset_steps as f64) as u64
        } else {
            blocks.saturating_sub(next).min(rayon::current_num_threads() as u64)
        }
    }

    /// The next `count` blocks.
    pub(crate) fn read(&self, count: u64) -> Result<Vec<Vec<Episode>>> {
        let read = |number| self.logged.read(self.logged.shuffled(self.seed, number));
        (self.cursor.next..self.cursor.next + count).into_par_iter().map(read).collect()
    }

    /// Takes in blocks that were read during this many gradient steps.
    pub(crate) fn store(&mut self, blocks: Vec<Vec<Episode>>, steps: u64) {
        if self.cursor.streaming {
            let mean = self.cursor.dataset_steps as f64 / self.logged.blocks() as f64;
            self.cursor.owed += self.config.ratio * steps as f64 - mean * blocks.len() as f64;
        }
        for block in blocks {
            block.into_iter().for_each(|episode| self.replay.push(episode));
            let held = self.replay.numbers();
            self.ends.push_back(held.end);
            self.ends.drain(..self.ends.partition_point(|&end| end <= held.start));
            self.cursor.next += 1;
            self.cursor.first = self.cursor.next - self.ends.len() as u64;
            self.cursor.streaming |= held.start > 0;
        }
    }

    /// Reads again what was held at `cursor`.
    pub(crate) fn restore(&mut self, cursor: Cursor) -> Result<()> {
        ensure!(
            cursor.dataset_steps == self.logged.steps(),
            "the dataset had {} steps and now has {}; to learn from it as it is, start a new run with --init",
            cursor.dataset_steps,
            self.logged.steps()
        );
        self.cursor.next = cursor.first;
        while self.cursor.next < cursor.next {
            let count = (cursor.next - self.cursor.next).min(rayon::current_num_threads() as u64);
            self.store(self.read(count)?, 0);
        }
        // What fitted then does not if `data.memory_mb` has been lowered.
        self.cursor = Cursor { streaming: cursor.streaming || self.cursor.streaming, ..cursor };
        Ok(())
    }
}
