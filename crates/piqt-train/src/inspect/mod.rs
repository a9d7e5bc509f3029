//! Measurements of a trained network. They change nothing.

mod gradients;
mod information;
mod readout;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use piqt_core::{Env, Episode, Role, Seed, Stream};
use piqt_replay::{Sample, Transition};

use crate::batch::Batch;
use crate::evaluation::Kept;
use crate::labelled::Labelled;
use crate::trainer::Trainer;

/// A number under each name, such as `readout/held/merge`.
pub type Probes = BTreeMap<String, f64>;

fn transitions(episode: &Episode) -> impl Iterator<Item = Transition<'_>> {
    (0..episode.steps()).map(move |step| Transition { episode, step })
}

impl Trainer {
    /// What the network's features hold, what solves its contrastive task, and how its losses pull.
    /// `env` is where the episodes were played.
    pub fn probe(&self, kept: &[Kept], env: &mut dyn Env) -> Result<Probes> {
        ensure!(!kept.is_empty(), "the simulation diverged in every episode");
        let mut probes = self.readouts(kept, env)?;
        probes.extend(self.shortcuts(kept)?);
        probes.extend(self.gradients(kept)?);
        probes.retain(|_, value| value.is_finite());
        Ok(probes)
    }

    fn analysis_stream(&self) -> Stream {
        Seed(self.config.seed).stream(Role::Analysis, 0)
    }

    fn labelled(&self, sample: &Sample, rng: &mut Stream) -> Labelled {
        self.learning
            .updater
            .label(Batch::new(sample, &self.architecture.preprocessor, &self.config, rng), rng)
    }
}
