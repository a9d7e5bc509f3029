//! The collector: plays training tasks, each episode from its own stream.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use piqt_core::{EnvFactory, Episode, Role, Seed, Split, TaskSampler};

use crate::rollout::{Behaviour, play_many};

/// Plays training episodes, each from the stream of its number.
pub struct Collector {
    /// Called once for each thread that plays.
    pub make_env: Arc<EnvFactory>,
    tasks: TaskSampler,
    seed: Seed,
}

impl Collector {
    /// Fails if there is no training task.
    pub fn new(make_env: Arc<EnvFactory>, seed: Seed) -> Result<Self> {
        Ok(Self { tasks: TaskSampler::new(make_env()?.tasks(), Split::Train)?, make_env, seed })
    }

    /// The episodes with these numbers and their returns, or the first of them if `stop` or a failure cuts it short.
    pub fn collect(
        &self,
        behaviour: Behaviour,
        numbers: Range<u64>,
        stop: &(dyn Fn() -> bool + Sync),
    ) -> Vec<Result<(Episode, f64)>> {
        play_many(&*self.make_env, behaviour, numbers, stop, |worker, number| {
            Ok((worker.play(&self.tasks, &mut self.seed.stream(Role::Collection, number))?, worker.score))
        })
    }
}
