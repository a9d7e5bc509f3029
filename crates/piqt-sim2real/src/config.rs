//! The `[gan]` and `[detector]` sections of `piqt sim2real train`'s settings.

use anyhow::Result;
use piqt_core::in_range;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::check_size;

/// How `piqt sim2real train` trains its generators.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct GanConfig {
    /// Simulated frames in a step, and as many photos.
    pub batch: usize,
    /// Adam's rate at the first step.
    pub learning_rate: f64,
    /// The step by which the learning rate has halved; zero keeps it constant.
    pub decay_steps: u64,
    /// The cycle loss's weight.
    pub cycle_weight: f64,
}

impl Default for GanConfig {
    fn default() -> Self {
        Self { batch: 4, learning_rate: 1e-3, decay_steps: 3000, cycle_weight: 10.0 }
    }
}

/// The detector of `piqt sim2real train`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct DetectorConfig {
    /// The weight of its consistency loss; 0 gives a plain CycleGAN.
    pub weight: f64,
    /// The gradient steps that it takes before it is frozen, in at most 30% of a call's `--minutes`.
    pub steps: u64,
}

impl Default for DetectorConfig {
    fn default() -> Self {
        Self { weight: 0.3, steps: 3000 }
    }
}

/// `size` is the frames' height and width.
pub fn validate(gan: GanConfig, detector: DetectorConfig, size: [usize; 2]) -> Result<()> {
    check_size(size)?;
    in_range("gan.batch", gan.batch, 1..=256)?;
    in_range("gan.learning_rate", gan.learning_rate, 0.0..=1e6)?;
    in_range("gan.cycle_weight", gan.cycle_weight, 0.0..=1000.0)?;
    in_range("detector.weight", detector.weight, 0.0..=1000.0)?;
    in_range("detector.steps", detector.steps, 1..=10_000_000).map(drop)
}
