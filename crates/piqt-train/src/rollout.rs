//! Playing episodes: one at a time in a worker, many at a time on every core.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use burn::tensor::Device;
use piqt_core::{Env, EnvFactory, Episode, Stream, TaskSampler};
use rand::{Rng, RngExt};
use rayon::prelude::*;

use crate::batch::{perturb, uniform};
use crate::config::CollectConfig;
use crate::policy::{Policy, Snapshot};

/// Who chooses the actions.
#[derive(Clone, Copy)]
pub enum Behaviour<'a> {
    /// Uniform among the safe actions.
    Random,
    /// The environment's explorer, or random actions if it has none.
    Scripted,
    /// A policy, which may explore.
    Learned {
        /// Its weights.
        snapshot: &'a Snapshot,
        /// Where it runs.
        device: &'a Device,
        /// The chance of a random action.
        epsilon: f64,
        /// The most Gaussian noise; each episode draws its level from zero to this.
        noise: f64,
        /// The chance that the explorer plays an episode instead.
        scripted_share: f64,
    },
}

impl<'a> Behaviour<'a> {
    /// The policy without exploration.
    pub fn greedy(snapshot: &'a Snapshot, device: &'a Device) -> Self {
        Self::Learned { snapshot, device, epsilon: 0.0, noise: 0.0, scripted_share: 0.0 }
    }

    /// The policy as collectors play it.
    pub fn exploring(snapshot: &'a Snapshot, device: &'a Device, config: CollectConfig) -> Self {
        let CollectConfig { epsilon, noise, scripted_share, .. } = config;
        Self::Learned { snapshot, device, epsilon, noise, scripted_share }
    }
}

/// An environment and whoever acts in it, owned by one thread.
pub struct Worker<'a> {
    /// As the last episode left it.
    pub env: Box<dyn Env>,
    behaviour: Behaviour<'a>,
    policy: Option<Policy>,
    /// Q of each action that the policy chose in the last episode.
    pub values: Vec<f32>,
    /// The seed of the last episode's scene.
    pub scene: u64,
    /// The last episode's return, in the environment's own units.
    pub score: f64,
}

impl<'a> Worker<'a> {
    /// One with an environment of its own.
    pub fn new(make_env: &EnvFactory, behaviour: Behaviour<'a>) -> Result<Self> {
        let policy = match behaviour {
            Behaviour::Learned { snapshot, device, .. } => Some(Policy::new(snapshot, device)?),
            _ => None,
        };
        Ok(Self { env: make_env()?, behaviour, policy, values: Vec::new(), scene: 0, score: 0.0 })
    }

    /// Plays one episode, which `rng` alone decides.
    pub fn play(&mut self, tasks: &TaskSampler, rng: &mut Stream) -> Result<Episode> {
        let task = tasks.draw(rng);
        self.scene = rng.next_u64();
        self.values.clear();
        self.score = 0.0;
        let (context, first) = self.env.reset(task, self.scene)?;
        if let Some(policy) = &mut self.policy {
            policy.reset(&context, &first);
        }
        let behaviour = match self.behaviour {
            Behaviour::Learned { scripted_share, .. } if rng.random_bool(scripted_share) => {
                Behaviour::Scripted
            }
            behaviour => behaviour,
        };
        let level = rng.random::<f64>();
        let (mut observations, mut actions, mut rewards) = (vec![first], Vec::new(), Vec::new());
        loop {
            let bounds = &observations[actions.len()].bounds;
            let chosen = match (behaviour, &self.policy) {
                (Behaviour::Scripted, _) => self.env.scripted_action()?,
                (Behaviour::Learned { epsilon, noise, .. }, Some(policy)) if !rng.random_bool(epsilon) => {
                    let mut decision = policy.act(&observations, rng.next_u64())?;
                    perturb(&mut decision.action, (level * noise) as f32, bounds, rng);
                    self.values.push(decision.value);
                    Some(decision.action)
                }
                _ => None,
            };
            // Replay must hold the action that was carried out.
            let mut action = chosen.unwrap_or_else(|| uniform(bounds, rng).collect());
            bounds.clip(&mut action);
            let step = self.env.step(&action)?;
            observations.push(step.observation);
            actions.push(action);
            rewards.push(step.reward);
            self.score += f64::from(step.score);
            if let Some(ending) = step.ending {
                return Ok(Episode {
                    task,
                    skill: self.env.tasks()[task].skill.clone(),
                    context,
                    observations,
                    actions,
                    rewards,
                    ending,
                    success: step.success,
                    scripted: matches!(behaviour, Behaviour::Scripted),
                });
            }
        }
    }
}

/// Calls `play` for each of `indices` on every free thread, and returns the results in order.
/// Once `stop` says so or one fails, no more are begun, and the results are those of the first indices.
pub fn play_many<T: Send>(
    make_env: &EnvFactory,
    behaviour: Behaviour,
    indices: Range<u64>,
    stop: &(dyn Fn() -> bool + Sync),
    play: impl Fn(&mut Worker, u64) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let next = AtomicU64::new(indices.start);
    let work = |_| {
        let (mut worker, mut results) = (None, Vec::new());
        while !stop() {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index >= indices.end {
                break;
            }
            // Made late: a thread that joins when all is done needs none.
            let result = match &mut worker {
                Some(worker) => play(worker, index),
                None => Worker::new(make_env, behaviour).and_then(|new| play(worker.insert(new), index)),
            };
            results.push((index, result.inspect_err(|_| next.store(indices.end, Ordering::Relaxed))));
        }
        results
    };
    let threads = match make_env() {
        Ok(env) => rayon::current_num_threads().min(env.copies()),
        Err(error) => return vec![Err(error)],
    };
    let mut results: Vec<_> = (0..threads).into_par_iter().flat_map_iter(work).collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
