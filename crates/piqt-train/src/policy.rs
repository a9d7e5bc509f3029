//! A trained Q-function as something that acts, and as a file.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use burn::tensor::Device;
use burn::tensor::activation::sigmoid;
use piqt_algo::{Cem, VARIANCE_FLOOR};
use piqt_core::outside::Interface;
use piqt_core::{Context, Observation};
use piqt_kernels::{Kernels, Noise, Search};
use piqt_model::{Architecture, Frozen, ModelConfig, Moment, Pass, QNetwork, States, Tasks, matrix, weights};
use serde::{Deserialize, Serialize};

use crate::config::{Config, Sim2realConfig, validate_cem};
use crate::tensor_file::{self, Format};
use crate::to_host;

const FORMAT: Format = Format { name: "piqt-policy", version: 1, max_mb: 2048 };

/// The fused op's settings for this search.
pub fn fused(cem: Cem) -> Search {
    let Cem { samples, elites, iterations, initial_std } = cem;
    Search { samples, elites, iterations, initial_std: initial_std as f32, variance_floor: VARIANCE_FLOOR }
}

/// What a policy file says of itself: enough to act, and to rebuild its environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyInfo {
    /// A built-in one's name, or a file's path from the policy's folder.
    pub experiment: Option<String>,
    /// `MODULE:ID`, if it learned in a Gymnasium environment.
    pub gym: Option<String>,
    /// The `[env]` settings of either.
    pub env: serde_json::Value,
    /// Any generator that its frames passed through.
    #[serde(default, skip_serializing_if = "Sim2realConfig::is_off")]
    pub sim2real: Sim2realConfig,
    /// How it reads observations and scales actions.
    pub interface: Interface,
    /// Its network.
    pub model: ModelConfig,
    /// The search that it acts by.
    pub cem: Cem,
    /// The gradient steps behind it.
    pub step: u64,
}

/// A policy in host memory: how it passes between threads and to the disk.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// All but the weights.
    pub info: PolicyInfo,
    /// A flattened Q-network.
    pub weights: Vec<f32>,
}

impl PolicyInfo {
    /// For a run's policy after `step` gradient steps.
    pub fn new(config: &Config, interface: &Interface, step: u64) -> Self {
        let Config { experiment, gym, env, sim2real, model, cem, .. } = config.clone();
        Self { experiment, gym, env, sim2real, interface: interface.clone(), model, cem, step }
    }

    /// Its network's layers and sizes.
    pub fn architecture(&self) -> Result<Architecture> {
        Architecture::new(&self.model, &self.interface.spec)
    }

    /// Whether one decision is over sooner than a round trip to a GPU would be.
    pub fn acts_best_on_cpu(&self) -> Result<bool> {
        Ok(self.architecture()?.multiply_adds(self.cem.samples * self.cem.iterations) < 200_000_000)
    }

    /// How many values a snapshot has.
    pub fn weights(&self) -> Result<usize> {
        Ok(self.layout()?.iter().map(weights::Entry::values).sum())
    }

    fn layout(&self) -> Result<Vec<weights::Entry>> {
        Ok(weights::layout(&QNetwork::new(&self.architecture()?, None, &Device::flex())))
    }
}

impl Snapshot {
    /// Puts the weights on `device`.
    pub fn network(&self, device: &Device) -> Result<(Architecture, Frozen)> {
        let architecture = self.info.architecture()?;
        let network = Frozen::new(&architecture, matrix(self.weights.clone(), 1, device).flatten(0, 1));
        Ok((architecture, network))
    }

    /// Writes a policy file.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut rest = &self.weights[..];
        let tensors = self.info.layout()?.into_iter().map(|entry| {
            let values = rest.split_off(..entry.values()).expect("a snapshot's weights match its model");
            (entry.name, entry.shape, values)
        });
        tensor_file::write(path, FORMAT, &self.info, tensors.collect())
    }

    /// Reads a policy file, and checks that it is whole.
    pub fn load(path: &Path) -> Result<Self> {
        let load = || {
            let (info, mut tensors) = tensor_file::read::<PolicyInfo>(path, FORMAT)?;
            validate_cem("cem", &info.cem)?;
            info.interface.validate()?;
            let mut weights = Vec::new();
            for entry in info.layout()? {
                weights.extend(tensors.take(&entry.name, entry.values())?);
            }
            anyhow::Ok(Self { info, weights })
        };
        load().with_context(|| format!("cannot load the policy {}", path.display()))
    }
}

/// An action that the search chose.
pub struct Decision {
    /// From -1 to 1, and within the observation's bounds.
    pub action: Vec<f32>,
    /// Q of that action.
    pub value: f32,
}

/// The cross-entropy method on a frozen Q-network.
pub struct Policy {
    architecture: Architecture,
    network: Frozen,
    search: Search,
    /// The episode's context and first observation, and the task that they tell.
    start: Option<(Context, Observation, Tasks)>,
}

impl Policy {
    /// Puts the network on `device`. Call `reset` before it acts.
    pub fn new(snapshot: &Snapshot, device: &Device) -> Result<Self> {
        let (architecture, network) = snapshot.network(device)?;
        Ok(Self { architecture, network, search: fused(snapshot.info.cem), start: None })
    }

    /// Starts an episode.
    pub fn reset(&mut self, context: &Context, first: &Observation) {
        let preprocessor = &self.architecture.preprocessor;
        let tasks = preprocessor.tasks(&[Moment {
            seen: std::slice::from_ref(first),
            first,
            context,
            corner: preprocessor.centre(),
        }]);
        self.start = Some((context.clone(), first.clone(), tasks.upload(1, &self.network.device())));
    }

    fn states(&self, seen: &[Observation]) -> Result<States> {
        let Architecture { preprocessor, spec, .. } = &self.architecture;
        let (context, first, tasks) = self.start.as_ref().context("reset the policy before it acts")?;
        let states = preprocessor.states(&[Moment { seen, first, context, corner: preprocessor.centre() }]);
        Ok(states.upload(tasks, spec, &self.network.device()))
    }

    /// Q of each of `actions`, which lie end to end, after the observations `seen`.
    pub fn values(&self, seen: &[Observation], actions: Vec<f32>) -> Result<Vec<f32>> {
        let (states, pass) = (self.states(seen)?, &mut Pass::inference(Kernels::Tuned));
        let actions = matrix(actions, self.architecture.spec.action_dim, &self.network.device()).unsqueeze();
        to_host(sigmoid(self.network.network().score(
            self.network.encode(&states),
            states.state,
            actions,
            pass,
        )))
    }

    /// Acts on the last of the observations `seen`. `seed` decides the candidates that the search draws.
    pub fn act(&self, seen: &[Observation], seed: u64) -> Result<Decision> {
        let states = self.states(seen)?;
        let features = self.network.encode(&states);
        let best =
            self.network.head().search(features, states.state_and_bounds, self.search, Noise::new(seed));
        let logit = to_host(best.logits)?[0];
        ensure!(!logit.is_nan() && logit != f32::NEG_INFINITY, "the policy's Q-values are not finite");
        Ok(Decision { action: to_host(best.actions)?, value: 1.0 / (1.0 + (-logit).exp()) })
    }
}
