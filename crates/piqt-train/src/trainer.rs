//! All of training's state in one value, advanced a round at a time.
//!
//! In a round the learner takes its steps on the replay as it stood, while collectors play with the
//! weights as they stood. Both share one pool of threads, and neither sees the other until the round
//! ends, so the outcome does not depend on timing.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use burn::tensor::Device;
use piqt_core::{Ending, EnvFactory, Episode, Seed, Split};
use piqt_model::{Architecture, matrix, weights};
use piqt_replay::{Limiter, Replay};
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::collector::Collector;
use crate::config::Config;
use crate::evaluation::{Evaluation, evaluate};
use crate::learner::Losses;
use crate::learning::Learning;
use crate::policy::{PolicyInfo, Snapshot};
use crate::rollout::Behaviour;
use crate::to_host;
use crate::updater::Updater;

/// Scripted episodes in one round, for each thread.
const SCRIPTED_ROUND: u64 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// Gradient steps.
    pub step: u64,
    pub env_steps: u64,
    pub episodes: u64,
    /// Wall time over every call of the run. Whoever holds the clock keeps it.
    pub seconds: f64,
}

/// What happened in a round.
#[derive(Default)]
pub struct Round {
    /// Whether learning has yet to start, so that the explorer played alone.
    pub scripted: bool,
    /// Whether each of the explorer's episodes succeeded, or once learning has started each of the policy's.
    pub successes: Vec<bool>,
    pub episodes: usize,
    /// The number and task of each episode that was dropped because the simulation broke down.
    pub diverged: Vec<(u64, usize)>,
    pub losses: Vec<(&'static str, f64)>,
}

pub struct Trainer {
    pub config: Config,
    pub counters: Counters,
    pub learning: Learning,
    pub replay: Replay,
    pub(crate) architecture: Architecture,
    pub(crate) limiter: Limiter,
    /// The episodes that are already on disk, by file.
    pub(crate) saved: Vec<Range<u64>>,
    collector: Collector,
    acting_device: Device,
}

impl Trainer {
    pub fn new(config: Config, make_env: Arc<EnvFactory>, device: &Device) -> Result<Self> {
        config.validate()?;
        let architecture = Architecture::new(&config.model, make_env()?.spec())?;
        let small = PolicyInfo::new(&config, &architecture.spec, 0).acts_best_on_cpu()?;
        Ok(Self {
            counters: Counters::default(),
            learning: Learning::new(&architecture, &config, device),
            replay: Replay::new(config.replay.memory_mb << 20, 0),
            limiter: Limiter::default(),
            saved: Vec::new(),
            collector: Collector::new(make_env, Seed(config.seed))?,
            acting_device: if small { Device::flex() } else { device.clone() },
            architecture,
            config,
        })
    }

    /// Starts the online and lagged networks from a trained policy.
    pub fn start_from(&mut self, policy: &Snapshot) -> Result<()> {
        ensure!(
            policy.info.model == self.config.model && policy.info.spec == self.architecture.spec,
            "the policy has another model or observation size than this run; pass its run's config.toml as --config"
        );
        let weights = matrix(policy.weights.clone(), 1, &self.learning.updater.first.device()).flatten(0, 1);
        weights::assign(&mut self.learning.learner.agent.q, &weights);
        self.learning.updater = Updater::new(&self.architecture, &self.config, weights);
        Ok(())
    }

    /// The policy as it is now: the first lagged network.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let info = PolicyInfo::new(&self.config, &self.architecture.spec, self.counters.step);
        Ok(Snapshot { info, weights: to_host(self.learning.updater.first.weights())? })
    }

    pub fn acting_device(&self) -> &Device {
        &self.acting_device
    }

    /// Runs a round of at most `steps` gradient steps and `episodes` episodes, or less if `stop` says so.
    pub fn round(&mut self, steps: u64, episodes: u64, stop: &(impl Fn() -> bool + Sync)) -> Result<Round> {
        let (first, collect) = (self.counters.episodes, self.config.collect);
        if first < collect.scripted_episodes {
            let count = (collect.scripted_episodes - first)
                .min(episodes)
                .min(SCRIPTED_ROUND * rayon::current_num_threads() as u64);
            let episodes = self.collector.collect(Behaviour::Scripted, first..first + count, stop)?;
            return Ok(self.store(episodes, true));
        }
        ensure!(
            !self.replay.numbers().is_empty(),
            "the simulation diverged in every one of the first {first} episodes"
        );

        let steps = steps.min(collect.round_steps);
        let count = episodes.min(self.limiter.request(collect.ratio * steps as f64) as u64);
        let snapshot = self.snapshot()?;
        let behaviour = Behaviour::Learned {
            snapshot: &snapshot,
            device: &self.acting_device,
            epsilon: collect.epsilon,
            noise: collect.noise,
            scripted_share: collect.scripted_share,
        };
        let (config, replay, preprocessor) = (&self.config, &self.replay, &self.architecture.preprocessor);
        let sample = |rng: &mut _| {
            let sample = replay.sample(config.learner.rows(), config.replay.success_share, rng);
            Batch::new(&sample, preprocessor, config, rng)
        };
        let (losses, episodes) = rayon::join(
            || self.learning.run(steps, &sample, stop).map(Losses::read).transpose(),
            || self.collector.collect(behaviour, first..first + count, stop),
        );
        self.counters.step = self.learning.learner.step;
        let losses = losses?.unwrap_or_default();
        let finite = losses.iter().all(|(_, value)| value.is_finite());
        ensure!(finite, "the loss is not finite at step {}; lower learner.learning_rate", self.counters.step);
        Ok(Round { losses, ..self.store(episodes?, false) })
    }

    fn store(&mut self, episodes: Vec<Episode>, scripted: bool) -> Round {
        let mut round = Round { scripted, episodes: episodes.len(), ..Round::default() };
        for episode in episodes {
            self.counters.episodes += 1;
            self.counters.env_steps += episode.steps() as u64;
            self.limiter.record(episode.steps(), !scripted);
            round.successes.extend((episode.scripted == scripted).then_some(episode.success));
            if episode.ending == Ending::Diverged {
                round.diverged.push((self.counters.episodes, episode.task));
            } else {
                self.replay.push(episode);
            }
        }
        round
    }

    /// Evaluates the policy as it is now, without exploration. `None` if `stop` cut it short.
    pub fn evaluate(
        &self,
        split: Split,
        episodes: usize,
        stop: &(dyn Fn() -> bool + Sync),
    ) -> Result<Option<Evaluation>> {
        let snapshot = self.snapshot()?;
        let behaviour = Behaviour::greedy(&snapshot, &self.acting_device);
        evaluate(&*self.collector.make_env, behaviour, split, episodes, Seed(self.config.seed), stop)
    }
}
