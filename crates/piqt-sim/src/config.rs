//! The `[env]` section of the configuration.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// How the arm's motion and the policy's decisions interleave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    /// The arm finishes each action before the next observation.
    Blocking,
}

/// Which object gets the overlay's marker. Success is always judged on the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Marked {
    Target,
    /// A wrong object, to check that a policy follows the overlay.
    Distractor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SimConfig {
    /// The camera's height and width in pixels.
    pub image: [usize; 2],
    pub control: Control,
    /// An episode is truncated after this many actions.
    pub max_steps: usize,
    pub marked: Marked,
    /// Scales the scripted explorer's noise; 0 removes it.
    pub explorer_noise: f32,
}

impl Default for SimConfig {
    fn default() -> Self {
        Self {
            image: [64, 64],
            control: Control::Blocking,
            max_steps: 20,
            marked: Marked::Target,
            explorer_noise: 1.0,
        }
    }
}

impl SimConfig {
    pub fn validate(&self) -> Result<()> {
        let Self { image, max_steps, explorer_noise, .. } = self;
        ensure!(
            image.iter().all(|side| (16..=2048).contains(side)),
            "env.image is {image:?}, but its height and width must each be from 16 to 2048"
        );
        ensure!(
            (1..=10_000).contains(max_steps),
            "env.max_steps is {max_steps}, but must be from 1 to 10000"
        );
        ensure!(
            (0.0..=10.0).contains(explorer_noise),
            "env.explorer_noise is {explorer_noise}, but must be from 0 to 10"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_out_of_range_is_refused_by_name() {
        for (text, key) in [
            ("image = [64, 8]", "env.image"),
            ("max_steps = 0", "env.max_steps"),
            ("explorer_noise = nan", "env.explorer_noise"),
        ] {
            let error = toml::from_str::<SimConfig>(text).unwrap().validate().unwrap_err();
            assert!(error.to_string().contains(key), "{error}");
        }
        SimConfig::default().validate().unwrap();
    }
}
