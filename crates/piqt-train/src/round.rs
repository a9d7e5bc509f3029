//! A round of training, which a budget or Ctrl-C may pause anywhere without changing its outcome.

use std::ops::Range;

use piqt_core::Episode;
use serde::{Deserialize, Serialize};

use crate::policy::Snapshot;

/// What happened in a round, or in as much of one as a call ran.
#[derive(Default)]
pub struct Round {
    /// Whether learning has yet to start, so that the explorer played alone or the dataset was read.
    pub scripted: bool,
    /// Whether each of the explorer's episodes succeeded, or once learning has started each of the policy's.
    pub successes: Vec<bool>,
    /// Of the same episodes, in the environment's own units.
    pub returns: Vec<f64>,
    /// How many episodes were played.
    pub episodes: usize,
    /// The number and task of each episode that was dropped because the simulation broke down.
    pub diverged: Vec<(u64, usize)>,
    /// The last step's, by name.
    pub losses: Vec<(String, f64)>,
}

/// A round's gradient steps and episodes, by their numbers in the run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Span {
    pub steps: Range<u64>,
    pub episodes: Range<u64>,
}

impl Span {
    pub fn length(&self) -> u64 {
        self.steps.end - self.steps.start
    }

    /// How many episodes the run has played when the round keeps pace up to `step`.
    pub fn episodes_by(&self, step: u64) -> u64 {
        self.episodes.start
            + (self.episodes.end - self.episodes.start) * (step - self.steps.start) / self.length()
    }
}

/// A round that has begun.
pub(crate) struct Open {
    pub span: Span,
    /// The policy as it stood at the start.
    pub acting: Snapshot,
    /// The episodes so far. They join the replay at the end.
    pub fresh: Vec<Episode>,
}
