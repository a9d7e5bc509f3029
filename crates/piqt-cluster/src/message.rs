//! What the learner tells the workers, and what they tell it.

use std::fmt;

use anyhow::{Context, Result, ensure};
use piqt_core::outside::Interface;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::packing::Layout;

/// Of everything on the servers.
const FORMAT: u64 = 1;

/// What a run is. It does not change while the run lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The run's configuration.
    pub settings: Value,
    /// How observations and actions are scaled.
    pub interface: Interface,
    /// How episodes are packed.
    pub layout: Layout,
    /// The bytes that one server holds of each [`Ring`](crate::Ring).
    pub budgets: [usize; 2],
}

impl Manifest {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        serde_json::json!({ "format": FORMAT, "run": self }).to_string().into()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut all: Value = serde_json::from_slice(bytes).context("its description is damaged")?;
        let format = &all["format"];
        ensure!(
            *format == FORMAT,
            "it has format version {format} and this piqt has {FORMAT}; use one release of piqt for every role"
        );
        let manifest = Self::deserialize(all["run"].take()).context("its description is damaged")?;
        manifest.interface.validate().map(|()| manifest)
    }
}

/// Each dotted key at which `ours` and `theirs` differ, with both values.
pub fn differences(key: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    match (ours.as_object(), theirs.as_object()) {
        (Some(here), Some(there)) => {
            (here.keys().chain(there.keys().filter(|name| !here.contains_key(*name))))
                .flat_map(|name| {
                    differences(format!("{key}.{name}").trim_start_matches('.'), &ours[name], &theirs[name])
                })
                .collect()
        }
        _ if ours == theirs => Vec::new(),
        _ => vec![format!(
            "`{key}` is {:.400} here and {:.400} in the run",
            ours.to_string(),
            theirs.to_string()
        )],
    }
}

/// Of some weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// Drawn anew by each learner process, since one that resumes takes some steps again.
    pub life: u64,
    /// The gradient steps behind them.
    pub step: u64,
}

impl Version {
    /// Whether a worker that has `held` should take this one.
    pub fn supersedes(self, held: Option<Self>) -> bool {
        held.is_none_or(|held| held.life != self.life || held.step < self.step)
    }
}

/// A network's flat weights, as the learner published them.
pub struct Weights {
    /// Which learner published them, and when.
    pub version: Version,
    /// A flattened Q-network.
    pub values: Vec<f32>,
}

impl Weights {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [
            &self.version.life.to_le_bytes(),
            &self.version.step.to_le_bytes(),
            bytemuck::cast_slice(&self.values),
        ]
        .concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8], count: usize) -> Option<Self> {
        let (life, rest) = bytes.split_first_chunk()?;
        let (step, rest) = rest.split_first_chunk().filter(|(_, rest)| rest.len() == 4 * count)?;
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(rest);
        let version = Version { life: u64::from_le_bytes(*life), step: u64::from_le_bytes(*step) };
        values.iter().all(|value| value.is_finite()).then_some(Self { version, values })
    }
}

/// One pass's labelled transitions.
pub struct Label {
    /// Of the first lagged network that labelled them.
    pub step: u64,
    /// As the updater wrote them. This crate does not look inside.
    pub bytes: Vec<u8>,
}

impl Label {
    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        self.bytes.extend(self.step.to_le_bytes());
        self.bytes
    }

    pub(crate) fn from_bytes(mut bytes: Vec<u8>) -> Option<Self> {
        let (rest, &step) = bytes.split_last_chunk()?;
        bytes.truncate(rest.len());
        Some(Self { step: u64::from_le_bytes(step), bytes })
    }
}

/// How the learner has done in the last few seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// Gradient steps.
    pub steps_per_second: f64,
    /// The share of its time that it waited for labels.
    pub waiting_for_labels: f64,
    /// The share that it was held back for the collectors.
    pub waiting_for_episodes: f64,
    /// The mean age of the labels that it learned from, in gradient steps.
    pub staleness: f64,
    /// Labels that it dropped as too old, since its start.
    pub stale: u64,
    /// Labels and messages that it could not read, since its start.
    pub malformed: u64,
}

/// The learner's sign of life. It expires, unless the run is finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulse {
    /// Of the two lagged networks. The first is the policy.
    pub versions: [Version; 2],
    /// Whether learning waits for the explorer's first episodes, or for the dataset.
    pub filling: bool,
    /// Whether the run's budget is spent.
    pub finished: bool,
    /// The most labels that wait on one server.
    pub queue: usize,
    /// For `piqt cluster status`.
    pub pace: Pace,
}

/// What a worker does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It plays training episodes.
    Collector,
    /// A collector that streams a dataset.
    Feeder,
    /// It labels transitions with their Bellman targets.
    Updater,
    /// It measures the newest policy.
    Evaluator,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// A worker's sign of life.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Report {
    /// What it does.
    pub role: Role,
    /// Transitions a second: played, streamed or labelled.
    pub rate: f64,
    /// Of the weights that it has.
    pub step: Option<u64>,
    /// Messages that it skipped since it started.
    pub malformed: u64,
}
