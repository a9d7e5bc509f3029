//! The `[env]` section of the configuration, for what is not one of piqt's own worlds.

use anyhow::Result;
use piqt_core::in_range;
use piqt_core::outside::Rewards;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `[env]` section of a `--gym`, or of a dataset that is not from a built-in world.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct GymConfig {
    /// Larger images are shrunk, in proportion, to about this many pixels; with `model.crop`, to exactly this
    /// size.
    pub image: [usize; 2],
    /// `{ sparse = [LOW, HIGH] }`, `{ dense = [LOW, HIGH] }` or a word. Recognised from the first episodes if
    /// absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reward: Option<Rewards>,
    /// `MODULE:FUNCTION`, from an observation and the environment to an action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explorer: Option<String>,
    /// The environment's own limit if absent, and without one 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<usize>,
    /// The most that run at once: one a thread if absent, and 1 for a real robot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copies: Option<usize>,
    /// The seconds that a reset or a step may take. Starting may take 120 more.
    pub timeout: f64,
    /// A table of arguments for `gymnasium.make`.
    pub kwargs: serde_json::Map<String, serde_json::Value>,
}

impl Default for GymConfig {
    fn default() -> Self {
        let (reward, explorer, max_steps, copies, kwargs) = Default::default();
        Self { image: [64, 64], reward, explorer, max_steps, copies, timeout: 60.0, kwargs }
    }
}

impl GymConfig {
    /// Refuses a value out of range, by name.
    pub fn validate(&self) -> Result<()> {
        for side in self.image {
            in_range("a side of env.image", side, 16..=2048)?;
        }
        self.reward.map(Rewards::validate).transpose()?;
        in_range("env.max_steps", self.max_steps.unwrap_or(1), 1..=1_000_000)?;
        in_range("env.copies", self.copies.unwrap_or(1), 1..=1024)?;
        in_range("env.timeout", self.timeout, 0.1..=1e6)?;
        Ok(())
    }
}
