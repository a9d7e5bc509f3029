//! What is stored of a run once it has been measured.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use piqt_core::Split;
use serde::{Deserialize, Serialize};

/// One evaluation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// `None` if nothing marks a success.
    pub success: Option<f64>,
    /// In the environment's own units.
    pub mean_return: f64,
    /// How many were played.
    pub episodes: usize,
    /// Success rates.
    pub by_skill: BTreeMap<String, f64>,
    /// Episodes won and played. Only a run's last point has it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub by_task: BTreeMap<String, [usize; 2]>,
}

impl Score {
    /// What the run is judged by.
    pub fn value(&self) -> f64 {
        self.success.unwrap_or(self.mean_return)
    }
}

/// The policy's scores at one gradient step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Gradient steps.
    pub step: u64,
    /// The wall time of training until then.
    pub seconds: f64,
    /// On the training tasks.
    pub train: Score,
    /// If the experiment holds any tasks or wordings out.
    pub held_out: Option<Score>,
}

impl Point {
    /// `None` if that split was not evaluated.
    pub fn score(&self, split: Split) -> Option<&Score> {
        if split == Split::Train { Some(&self.train) } else { self.held_out.as_ref() }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "step {}, {:.0} s", self.step, self.seconds)?;
        for split in crate::comparison::SPLITS {
            match self.score(split) {
                Some(Score { success: Some(rate), .. }) => write!(f, ", {split} {:.1}%", 100.0 * rate)?,
                Some(score) => write!(f, ", {split} return {:.3}", score.mean_return)?,
                None => {}
            }
        }
        Ok(())
    }
}

/// The means over one episode's steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Played {
    /// Whether the episode succeeded.
    pub success: bool,
    /// The predictive information, in nats.
    pub information: f32,
    /// Q's absolute distance from its target.
    pub td_error: f32,
}

/// What a run's `results.json` holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// In order of their steps.
    pub points: Vec<Point>,
    /// At the last point, if the run has the predictive-information loss.
    pub episodes: Vec<Played>,
    /// By name. Only a study's runs have them.
    pub probes: BTreeMap<String, f64>,
}

impl Results {
    /// Makes `point` the last, in place of any from its step on.
    pub fn push(&mut self, point: Point) {
        self.points.retain(|earlier| earlier.step < point.step);
        for earlier in &mut self.points {
            earlier.held_out.iter_mut().chain([&mut earlier.train]).for_each(|score| score.by_task.clear());
        }
        self.points.push(point);
    }
}

/// Q over two of the action's values, with the rest as the policy chose them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landscape {
    /// Its instruction or sentence.
    pub task: String,
    /// Of the episode, from 0.
    pub step: usize,
    /// What the policy saw, as a data URL, if it has a camera.
    pub frame: Option<String>,
    /// The safe range of each of the two values.
    pub ranges: [[f32; 2]; 2],
    /// The two values of the action that the policy took.
    pub chosen: [f32; 2],
    /// Equal cells that fill those ranges: a row for each level of the second value, from its lowest.
    pub values: Vec<Vec<f32>>,
}

/// One episode as a GIF.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clip {
    /// Its instruction or sentence.
    pub task: String,
    /// `None` if nothing marks a success.
    pub success: Option<bool>,
    /// As a data URL.
    pub gif: String,
}

/// The policy at work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exhibits {
    /// The gradient steps behind it.
    pub step: u64,
    /// From the first clip's episode.
    pub landscape: Option<Landscape>,
    /// Successes, then failures.
    pub clips: Vec<Clip>,
}

/// `kind` is an image format, such as `png`.
pub fn data_url(kind: &str, bytes: &[u8]) -> String {
    format!("data:image/{kind};base64,{}", BASE64_STANDARD.encode(bytes))
}
