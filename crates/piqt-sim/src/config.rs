//! The `[env]` section of the configuration.

use anyhow::Result;
use piqt_core::{Split, in_range};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How the arm's motion and the policy's decisions interleave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    /// The arm finishes each action before the next observation.
    Blocking,
    /// The arm goes on with the last action while the policy chooses the next.
    Concurrent,
}

/// Which object gets the target's marker. Success is always judged on the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Marked {
    /// The right object.
    Target,
    /// A wrong object, to check that a policy follows its markers.
    Distractor,
}

/// How scenes are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Look {
    /// Flat colours, and the default.
    #[default]
    Plain,
    /// Domain randomisation: each episode has its own textures, lights, camera pose and sensor noise.
    Random,
    /// A stand-in for a real camera.
    Shifted,
}

/// How far the random look varies each thing; 0 leaves it alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Randomised {
    /// The colour and grain of the surface, floor and arm; a quarter as much on objects, whose colour may be
    /// all that names them.
    pub textures: f32,
    /// The lamp's direction and strength, shadows, and a colour cast.
    pub lights: f32,
    /// Its place within 3 cm, its aim within 1 cm, its roll within 2° and its field of view within 3%. Markers
    /// follow it.
    pub camera: f32,
    /// Blur, vignetting, and sensor noise of up to 8 levels.
    pub noise: f32,
}

impl Default for Randomised {
    fn default() -> Self {
        Self { textures: 1.0, lights: 1.0, camera: 1.0, noise: 1.0 }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The `[env]` section of a built-in world or your own experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SimConfig {
    /// The camera's height and width in pixels, from 16 to 2,048.
    pub image: [usize; 2],
    /// The experiment's own if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control: Option<Control>,
    /// Seconds from an observation until its action takes over, under concurrent control: up to 0.35, rounded
    /// to 1/60.
    pub latency: f32,
    /// An episode is truncated after this many actions, up to 10,000; after its task's own number if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<usize>,
    /// Which object gets the target's marker. Success is judged on the target.
    pub marked: Marked,
    /// Which of a task's sentences tell it.
    pub wordings: Split,
    /// Scales the scripted explorer's noise; 0 removes it.
    pub explorer_noise: f32,
    /// How scenes are drawn.
    #[serde(skip_serializing_if = "is_default")]
    pub look: Look,
    /// How far each episode of the random look varies each thing, from 0 to 2; 1 by default.
    #[serde(skip_serializing_if = "is_default")]
    pub random: Randomised,
}

impl Default for SimConfig {
    fn default() -> Self {
        Self {
            image: [64, 64],
            control: None,
            latency: 0.15,
            max_steps: None,
            marked: Marked::Target,
            wordings: Split::Train,
            explorer_noise: 1.0,
            look: Look::Plain,
            random: Randomised::default(),
        }
    }
}

pub const MAX_STEPS: usize = 10_000;

impl SimConfig {
    /// Refuses a value out of range, by name.
    pub fn validate(&self) -> Result<()> {
        for side in self.image {
            in_range("a side of env.image", side, 16..=2048)?;
        }
        in_range("env.latency", self.latency, 0.0..=0.35)?;
        in_range("env.max_steps", self.max_steps.unwrap_or(1), 1..=MAX_STEPS)?;
        in_range("env.explorer_noise", self.explorer_noise, 0.0..=10.0)?;
        let Randomised { textures, lights, camera, noise } = self.random;
        for (key, value) in [("textures", textures), ("lights", lights), ("camera", camera), ("noise", noise)]
        {
            in_range(&format!("env.random.{key}"), value, 0.0..=2.0)?;
        }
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
            ("latency = 0.4", "env.latency"),
            ("explorer_noise = nan", "env.explorer_noise"),
            ("random.camera = 3", "env.random.camera"),
        ] {
            let error = toml::from_str::<SimConfig>(text).unwrap().validate().unwrap_err();
            assert!(error.to_string().contains(key), "{error}");
        }
        SimConfig::default().validate().unwrap();
    }
}
