//! A configuration with random weights and random data to run it on.

use anyhow::Result;
use burn::tensor::{Device, Tensor, TensorData};
use piqt_algo::{Cem, Fit};
use piqt_core::{Bounds, Context, Ending, Episode, Marker, Observation, Role, Seed, Spec, Stream};
use piqt_kernels::{Choice, Kernels, Noise};
use piqt_model::{Architecture, Frozen, Pass, QNetwork, matrix, weights};
use piqt_replay::Replay;
use piqt_train::{Batch, Config, fused, to_host};
use rand::{Rng, RngExt};

/// A network with its settings, to time or check on random data.
pub struct Workload {
    /// A preset's name, or `other/…`.
    pub name: String,
    /// A whole run's settings, for the batch, the searches and the losses.
    pub config: Config,
    /// The network that they give.
    pub architecture: Architecture,
}

/// Encoded states, and a network to search them with.
pub(crate) struct Problem {
    pub network: Frozen,
    pub features: Tensor<4>,
    pub state_and_bounds: Tensor<2>,
    spec: Spec,
}

pub(crate) fn stream() -> Stream {
    Seed(0).stream(Role::Learning, 0)
}

fn uniform(count: usize, rng: &mut Stream) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// Bounds that cut into the actions' range, so that clipping matters.
fn bounds(action_dim: usize, rng: &mut Stream) -> Bounds {
    let mut side = |sign: f32| (0..action_dim).map(|_| sign * rng.random_range(0.6..1.0)).collect();
    Bounds { low: side(-1.0), high: side(1.0) }
}

impl Workload {
    /// Fails if the network does not fit `spec`.
    pub fn new(name: &str, config: Config, spec: &Spec) -> Result<Self> {
        config.validate()?;
        Ok(Self { name: name.into(), architecture: Architecture::new(&config.model, spec)?, config })
    }

    /// Shrinks a training step to one pass of about this many multiply-adds, if it is larger.
    pub fn within(mut self, multiply_adds: usize) -> Self {
        let Cem { samples, iterations, .. } = self.config.target.cem;
        let rows = (multiply_adds / self.architecture.multiply_adds(samples * iterations)).max(2);
        self.config.learner.batch = self.config.learner.rows().min(1 << rows.ilog2());
        self
    }

    /// A network as after some training: no bias is zero, and no norm the identity.
    pub fn weights(&self, rng: &mut Stream) -> Result<Vec<f32>> {
        let network = QNetwork::new(&self.architecture, Some(rng), &Device::flex());
        let mut values = to_host(weights::flatten(&network))?;
        let mut rest = &mut values[..];
        for entry in weights::layout(&network) {
            for value in rest.split_off_mut(..entry.values()).expect("the layout covers the weights") {
                // The factor keeps a signal's size through a deep stack of ReLUs.
                *value = if entry.is_matrix() {
                    *value * 6_f32.sqrt()
                } else {
                    *value + rng.random_range(-0.2..0.2)
                };
            }
        }
        Ok(values)
    }

    pub(crate) fn problem(&self, batch: usize, device: &Device) -> Result<Problem> {
        let (rng, spec, merge) =
            (&mut stream(), self.architecture.spec.clone(), self.architecture.neck.output);
        let mut rows = Vec::new();
        for _ in 0..batch {
            let Bounds { low, high } = bounds(spec.action_dim, rng);
            rows.extend([uniform(spec.state_dim, rng), low, high].concat());
        }
        Ok(Problem {
            network: Frozen::new(&self.architecture, matrix(self.weights(rng)?, 1, device).flatten(0, 1)),
            features: Tensor::from_data(
                TensorData::new(uniform(batch * merge.values(), rng), merge.batch(batch)),
                device,
            ),
            state_and_bounds: matrix(rows, spec.state_dim + 2 * spec.action_dim, device),
            spec,
        })
    }

    /// One pass's transitions, drawn from a replay of random episodes.
    pub fn batch(&self) -> Batch {
        let (rng, spec, rows) = (&mut stream(), &self.architecture.spec, self.config.learner.rows());
        let mut replay = Replay::new(usize::MAX, 0);
        for success in [true, false].repeat(rows.div_ceil(2)) {
            let mut observation = |_| {
                let mut image = vec![0; spec.image.bytes()];
                rng.fill_bytes(&mut image);
                Observation {
                    image,
                    state: uniform(spec.state_dim, rng),
                    gripper: spec.locates_gripper.then(|| rng.random()),
                    bounds: bounds(spec.action_dim, rng),
                }
            };
            replay.push(Episode {
                task: 0,
                skill: String::new(),
                observations: (0..3).map(&mut observation).collect(),
                context: Context {
                    markers: (0..spec.markers)
                        .map(|role| Marker { role, x: rng.random(), y: rng.random() })
                        .collect(),
                    sentence: String::new(),
                    embedding: uniform(spec.embedding_dim, rng),
                },
                actions: vec![uniform(spec.action_dim, rng), uniform(spec.action_dim, rng)],
                rewards: vec![0.0, f32::from(success)],
                ending: if success { Ending::Terminated } else { Ending::Truncated },
                success,
                scripted: true,
            });
        }
        let sample = replay.sample(rows, self.config.replay.success_share, rng);
        Batch::new(&sample, &self.architecture.preprocessor, &self.config, rng)
    }
}

impl Problem {
    pub fn fused(&self, cem: Cem, noise: Noise) -> Choice {
        self.network.head().search(self.features.clone(), self.state_and_bounds.clone(), fused(cem), noise)
    }

    /// The logits of `[batch, count, action_dim]` actions, in Burn's plain tensors.
    pub fn score(&self, actions: Tensor<3>) -> Tensor<2> {
        let state = self.state_and_bounds.clone().narrow(1, 0, self.spec.state_dim);
        self.network.network().score(
            self.features.clone(),
            state,
            actions,
            &mut Pass::inference(Kernels::Plain),
        )
    }

    /// The same search with the same noise, in Burn's plain tensors.
    pub fn reference(&self, cem: Cem, noise: Noise) -> Fit {
        let Spec { state_dim, action_dim, .. } = self.spec;
        let shape = [self.features.dims()[0], cem.iterations, cem.samples, action_dim];
        let normals =
            (0..shape.iter().product::<usize>() as u32).map(|counter| noise.normal(counter)).collect();
        let normals = Tensor::from_data(TensorData::new(normals, shape), &self.features.device());
        let [low, high] = [0, 1]
            .map(|side| self.state_and_bounds.clone().narrow(1, state_dim + side * action_dim, action_dim));
        cem.maximise(|actions| self.score(actions), low, high, normals)
    }
}
