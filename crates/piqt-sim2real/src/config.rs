//! The `[gan]` and `[detector]` sections of `piqt sim2real train`'s settings.

use anyhow::Result;
use piqt_core::in_range;
use serde::{Deserialize, Serialize};

use crate::networks::check_size;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct GanConfig {
    /// Simulated frames in a step, and as many photos.
    pub batch: usize,
    pub learning_rate: f64,
    /// The step by which the learning rate has halved; zero keeps it constant.
    pub decay_steps: u64,
    pub cycle_weight: f64,
}

impl Default for GanConfig {
    fn default() -> Self {
        Self { batch: 4, learning_rate: 1e-3, decay_steps: 3000, cycle_weight: 10.0 }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DetectorConfig {
    /// Of its consistency loss. Zero gives a plain CycleGAN.
    pub weight: f64,
    /// The gradient steps that it takes before it is frozen.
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
