//! From an environment's rewards to those of a Q-function that lies between 0 and 1.

use std::fmt;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What an environment's rewards mean.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rewards {
    /// The first value until the task is done, and the second or more when it is.
    Sparse([f32; 2]),
    /// About the lowest and the highest reward of a step.
    Dense([f32; 2]),
    /// The success flag takes the reward's place.
    Success,
}

impl Rewards {
    /// Refuses a range that is empty or not finite.
    pub fn validate(self) -> Result<Self> {
        if let Self::Sparse([low, high]) | Self::Dense([low, high]) = self {
            ensure!(
                low < high && (high - low).is_finite(),
                "env.reward needs two finite values, the lower first"
            );
        }
        Ok(self)
    }

    /// Whether this reward by itself shows that the task is done.
    pub fn is_success(self, reward: f32) -> bool {
        matches!(self, Self::Sparse([_, high]) if reward >= high)
    }

    /// A step's reward as the Bellman target takes it.
    pub fn map(self, reward: f32, success: Option<bool>, terminated: bool, discount: f32) -> Result<f32> {
        ensure!(reward.is_finite(), "the reward is {reward}");
        Ok(match self {
            Self::Sparse([low, high]) => {
                ensure!(
                    reward == low || reward >= high,
                    "a reward of {reward} is neither {low} nor {high}, as the first ones were; start again with \
                     --set env.reward.dense=[LOW,HIGH] or --set env.reward=success"
                );
                f32::from(reward >= high || success == Some(true))
            }
            Self::Dense([low, high]) => {
                // A finished task pays zero for ever. Mapping that too keeps the best policy the best.
                let (low, high) = (low.min(0.0), high.max(0.0));
                let share = |reward: f32| (reward - low) / (high - low);
                (1.0 - discount) * share(reward) + if terminated { discount * share(0.0) } else { 0.0 }
            }
            Self::Success => f32::from(success == Some(true)),
        })
    }
}

impl fmt::Display for Rewards {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sparse([0.0, 1.0]) => write!(f, "0 or 1, used as they are"),
            Self::Sparse([low, high]) => write!(f, "{low} or {high}, mapped to 0 or 1"),
            Self::Dense([low, high]) => write!(
                f,
                "dense; {} to {} a step is mapped to 0 to 1 - target.discount, so that Q lies between 0 and 1",
                low.min(0.0),
                high.max(0.0)
            ),
            Self::Success => write!(f, "1 for a success, else 0"),
        }
    }
}
