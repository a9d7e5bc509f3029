//! Drawing transitions from shards. It mirrors their indexes in [`Replay`]s, so a cluster draws as one process
//! does, and a server only has to copy ranges of bytes.

use std::time::{Duration, Instant};

use piqt_replay::{Replay, Shares};
use rand::Rng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

use crate::packing::{Entry, Excerpt, Layout};
use crate::ring::{Cursor, Ring};
use crate::shard::Shard;

const REFRESH: Duration = Duration::from_millis(500);
/// How often a row is drawn again because its episode is gone or malformed.
const REDRAWS: usize = 16;

struct Mirror {
    replay: Replay<Entry>,
    cursor: Cursor,
}

/// Draws transitions from a mirror of the servers' indices.
pub struct Sampler {
    /// Both rings of each shard.
    mirrors: Vec<[Mirror; 2]>,
    /// The steps on each shard, or none if it is lost.
    steps: Vec<u64>,
    refreshed: Option<Instant>,
    awaited: Option<usize>,
    layout: Layout,
    shares: Shares,
    own_examples: bool,
}

/// The transitions of one pass.
pub struct Drawn {
    /// One a row.
    pub excerpts: Vec<Excerpt>,
    /// This many, at the front, are examples.
    pub examples: usize,
}

impl Sampler {
    /// Transitions in one request: few enough that the server's replies stay in its cache.
    pub const IN_FLIGHT: usize = 16;

    /// One that has seen no episode yet.
    pub fn new(shards: usize, layout: Layout, shares: Shares, own_examples: bool) -> Self {
        let mirror = |_| Mirror { replay: Replay::new(usize::MAX, 0), cursor: Cursor::default() };
        let mirrors = (0..shards).map(|_| Ring::BOTH.map(mirror)).collect();
        Self { mirrors, steps: vec![0; shards], refreshed: None, awaited: None, layout, shares, own_examples }
    }

    /// The steps that it holds.
    fn refresh(&mut self, index: usize, shard: &mut Shard) -> Option<u64> {
        let mut steps = 0;
        for (ring, Mirror { replay, cursor }) in Ring::BOTH.into_iter().zip(&mut self.mirrors[index]) {
            let epoch = cursor.epoch.clone();
            let entries = shard.follow(ring, cursor, &self.layout)?;
            if cursor.epoch != epoch {
                *replay = Replay::new(usize::MAX, 0);
                replay.own_examples = self.own_examples;
            }
            entries.into_iter().for_each(|entry| replay.push(entry));
            while replay.drop_oldest_if(|entry| entry.number < cursor.first) {}
            steps += replay.steps();
        }
        Some(steps)
    }

    /// A shard whose queue has room for a label. It is drawn in proportion to the steps that it holds, and
    /// then waited for, so that one with few episodes does not stand in for a busy one.
    pub fn choose(&mut self, shards: &mut [Shard], queue: usize, rng: &mut impl Rng) -> Option<usize> {
        if self.refreshed.is_none_or(|at| at.elapsed() > REFRESH) {
            for (index, shard) in shards.iter_mut().enumerate() {
                // The learner takes no labels from a server that it cannot reach.
                self.steps[index] = shard.pulse().and_then(|_| self.refresh(index, shard)).unwrap_or(0);
            }
            self.refreshed = Some(Instant::now());
        }
        let awaited = self.awaited.take().filter(|&index| self.steps[index] > 0);
        let index = awaited.or_else(|| Some(WeightedIndex::new(&self.steps).ok()?.sample(rng)))?;
        match shards[index].queued() {
            Some(queued) if queued < queue => return Some(index),
            Some(_) => self.awaited = Some(index),
            None => self.steps[index] = 0,
        }
        None
    }

    /// One pass's transitions, from the shard that was [chosen](Self::choose).
    pub fn draw(&self, index: usize, shard: &mut Shard, rng: &mut impl Rng) -> Option<Drawn> {
        let [collected, logged] = self.mirrors[index].each_ref().map(|mirror| &mirror.replay);
        let mut rows = Vec::from_iter((0..self.shares.rows).map(|_| None));
        for _ in 0..REDRAWS {
            // Every sample has its examples in the same rows.
            let sample = collected.sample_beside(Some(logged), self.shares, rng);
            let missing = rows.iter_mut().zip(sample.transitions).filter(|(row, _)| row.is_none());
            let (missing, wanted): (Vec<_>, Vec<_>) = missing.unzip();
            let mut missing = missing.into_iter();
            for wanted in wanted.chunks(Self::IN_FLIGHT) {
                shard
                    .excerpts(wanted, &self.layout)?
                    .into_iter()
                    .zip(&mut missing)
                    .for_each(|(read, row)| *row = read);
            }
            if rows.iter().all(Option::is_some) {
                return Some(Drawn {
                    excerpts: rows.into_iter().flatten().collect(),
                    examples: sample.successes,
                });
            }
        }
        None
    }
}
