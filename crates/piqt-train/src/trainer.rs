//! All of training's state in one value, advanced a round at a time.
//!
//! In a round the learner takes its steps on the replay as it stood, while collectors play with the
//! weights as they stood. Both share one pool of threads, and neither sees the other until the round
//! ends, so the outcome does not depend on timing.

use std::sync::Arc;

use anyhow::{Result, ensure};
use burn::tensor::Device;
use piqt_core::outside::Interface;
use piqt_core::{Ending, EnvFactory, Episode, Seed, Split};
use piqt_model::{Architecture, matrix, weights};
use piqt_replay::{Archive, Held, Limiter, Replay};
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::collector::Collector;
use crate::config::Config;
use crate::evaluation::{Evaluation, evaluate};
use crate::feed::{Feed, Logged};
use crate::learning::Learning;
use crate::losses::Losses;
use crate::policy::{PolicyInfo, Snapshot};
use crate::rollout::Behaviour;
use crate::round::{Open, Round, Span};
use crate::to_host;
use crate::updater::Updater;

/// Scripted episodes in one round, for each thread.
const SCRIPTED_ROUND: u64 = 32;

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// Gradient steps.
    pub step: u64,
    /// Actions in all the collected episodes.
    pub env_steps: u64,
    /// Collected ones, the explorer's included.
    pub episodes: u64,
    /// Wall time over every call of the run. Whoever holds the clock keeps it.
    pub seconds: f64,
}

/// Where episodes come from: an environment, a dataset or both.
pub struct Supply {
    /// How both are scaled.
    pub interface: Interface,
    /// `None` for a dataset alone.
    pub make_env: Option<Arc<EnvFactory>>,
    /// Any dataset.
    pub logged: Option<Arc<dyn Logged>>,
}

impl Supply {
    /// An environment alone, which speaks the network's terms.
    pub fn native(make_env: Arc<EnvFactory>) -> Result<Self> {
        Ok(Self { interface: Interface::native(make_env()?.spec()), make_env: Some(make_env), logged: None })
    }
}

pub(crate) fn empty_replay(config: &Config, first: u64) -> Replay {
    let mut replay = Replay::new(config.replay.memory_mb << 20, first);
    replay.own_examples = config.replay.own_examples;
    replay
}

/// All of a run's state.
pub struct Trainer {
    /// Every setting, resolved.
    pub config: Config,
    /// How far it has come.
    pub counters: Counters,
    /// The networks and the optimiser.
    pub learning: Learning,
    /// The collected episodes.
    pub replay: Replay,
    /// Those of any dataset.
    pub feed: Option<Feed>,
    /// How observations, actions and rewards are scaled.
    pub interface: Interface,
    /// The networks' layers and sizes.
    pub architecture: Architecture,
    /// It keeps collection in step with learning.
    pub limiter: Limiter,
    /// The episodes that are already on disk.
    pub archive: Archive,
    pub(crate) open: Option<Open>,
    collector: Option<Collector>,
    acting_device: Device,
}

impl Trainer {
    /// A run at step 0.
    pub fn new(config: Config, supply: Supply, device: &Device) -> Result<Self> {
        config.validate()?;
        let (Supply { interface, make_env, logged }, seed) = (supply, Seed(config.seed));
        let architecture = Architecture::new(&config.model, &interface.spec)?;
        let small = PolicyInfo::new(&config, &interface, 0).acts_best_on_cpu()?;
        Ok(Self {
            counters: Counters::default(),
            learning: Learning::new(&architecture, &config, device),
            replay: empty_replay(&config, 0),
            feed: logged.map(|logged| Feed::new(logged, config.data, seed)),
            interface,
            limiter: Limiter::default(),
            archive: Archive::default(),
            open: None,
            collector: make_env.map(|make_env| Collector::new(make_env, seed)).transpose()?,
            acting_device: if small { Device::flex() } else { device.clone() },
            architecture,
            config,
        })
    }

    /// Starts the online and lagged networks from a trained policy.
    pub fn start_from(&mut self, policy: &Snapshot) -> Result<()> {
        ensure!(
            policy.info.model == self.config.model && policy.info.interface.spec == self.architecture.spec,
            "the policy has another model or observation size than this run; pass its run's config.toml as --config"
        );
        let weights = matrix(policy.weights.clone(), 1, &self.learning.updater.first.device()).flatten(0, 1);
        weights::assign(&mut self.learning.learner.agent.q, &weights);
        self.learning.updater = Updater::new(&self.architecture, &self.config, weights);
        Ok(())
    }

    /// The policy as it is now: the first lagged network.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let info = PolicyInfo::new(&self.config, &self.interface, self.counters.step);
        Ok(Snapshot { info, weights: to_host(self.learning.updater.first.weights())? })
    }

    /// Where collectors and evaluations run the policy.
    pub fn acting_device(&self) -> &Device {
        &self.acting_device
    }

    /// Runs a round, or as much of it as `steps` gradient steps, `episodes` episodes and `stop` allow. The next call goes on with it.
    pub fn round(&mut self, steps: u64, episodes: u64, stop: &(impl Fn() -> bool + Sync)) -> Result<Round> {
        let (first, collect) = (self.counters.episodes, self.config.collect);
        if let Some(feed) = self.feed.as_mut().filter(|feed| feed.is_filling()) {
            let blocks = feed.read(feed.due(0))?;
            blocks.iter().flatten().for_each(|episode| self.limiter.record(episode.steps(), false));
            feed.store(blocks, 0);
            return Ok(Round { scripted: true, ..Round::default() });
        }
        // A paused round ends first, even if the settings now ask for more of the explorer's episodes.
        let is_early = first < collect.scripted_episodes && self.open.is_none();
        if let Some(collector) = self.collector.as_ref().filter(|_| is_early) {
            let count = (collect.scripted_episodes - first)
                .min(episodes)
                .min(SCRIPTED_ROUND * rayon::current_num_threads() as u64);
            let episodes = collector.collect(Behaviour::Scripted, first..first + count, stop);
            return self.keep_episodes(episodes);
        }
        match &self.feed {
            Some(feed) => {
                ensure!(!feed.replay.numbers().is_empty(), "no episode of the dataset has a whole step")
            }
            None => ensure!(
                !self.replay.numbers().is_empty(),
                "there is nothing to learn from: the simulation diverged in each of the first {first} episodes, or the run kept no replay"
            ),
        }

        if self.open.is_none() {
            let (step, count) =
                (self.counters.step, self.limiter.request(collect.ratio * collect.round_steps as f64));
            let count = if self.collector.is_some() { count as u64 } else { 0 };
            let span = Span { steps: step..step + collect.round_steps, episodes: first..first + count };
            self.open = Some(Open { span, acting: self.snapshot()?, fresh: Vec::new() });
        }
        self.learn_and_collect(steps, episodes, stop)
    }

    fn learn_and_collect(
        &mut self,
        steps: u64,
        episodes: u64,
        stop: &(impl Fn() -> bool + Sync),
    ) -> Result<Round> {
        let Open { span, acting, .. } = self.open.as_ref().expect("a round has begun");
        let (span, Counters { step, episodes: first, .. }) = (span.clone(), self.counters);
        let end = span.steps.end.min(step.saturating_add(steps));
        let numbers = first..span.episodes_by(end).clamp(first, first.saturating_add(episodes));
        let (config, replay, preprocessor) = (&self.config, &self.replay, &self.architecture.preprocessor);
        let behaviour = Behaviour::exploring(acting, &self.acting_device, config.collect);
        let (feed, collector) = (self.feed.as_ref(), self.collector.as_ref());
        let sample = |rng: &mut _| {
            let drawn = replay.sample_beside(feed.map(|feed| &feed.replay), config.shares(), rng);
            Batch::new(&drawn, preprocessor, config, rng)
        };
        let (losses, (episodes, blocks)) = rayon::join(
            || self.learning.run(end - step, step > span.steps.start, &sample, stop),
            || {
                let episodes = collector.map(|collector| collector.collect(behaviour, numbers, stop));
                let blocks =
                    feed.filter(|_| end == span.steps.end).map(|feed| feed.read(feed.due(span.length())));
                (episodes.unwrap_or_default(), blocks.transpose())
            },
        );
        let losses = self.count_steps(losses)?;
        let round = self.keep_episodes(episodes)?;
        let (blocks, now) = (blocks?, self.counters);
        if let Some(open) =
            self.open.take_if(|_| [now.step, now.episodes] == [span.steps.end, span.episodes.end])
        {
            open.fresh.into_iter().for_each(|episode| self.replay.push(episode));
            if let Some((feed, blocks)) = self.feed.as_mut().zip(blocks) {
                feed.store(blocks, span.length());
            }
        }
        Ok(Round { losses, ..round })
    }

    /// Brings the counters up to the learner, and reads its last losses.
    pub fn count_steps(&mut self, losses: Option<Losses>) -> Result<Vec<(String, f64)>> {
        self.counters.step = self.learning.learner.step;
        let losses = losses.map(Losses::read).transpose()?.unwrap_or_default();
        let finite = losses.iter().all(|(_, value)| value.is_finite());
        ensure!(finite, "the loss is not finite at step {}; lower learner.learning_rate", self.counters.step);
        Ok(losses)
    }

    /// Counts an episode of `round`, whose return was `score`.
    pub fn count_episode(&mut self, episode: &impl Held, score: f64, round: &mut Round) {
        self.counters.episodes += 1;
        self.counters.env_steps += episode.steps() as u64;
        self.limiter.record(episode.steps(), !round.scripted);
        round.episodes += 1;
        if episode.is_scripted() == round.scripted {
            round.successes.push(episode.is_success());
            round.returns.push(score);
        }
    }

    /// Counts episodes and keeps those that are fit to learn from, as far as the first failure.
    fn keep_episodes(&mut self, episodes: Vec<Result<(Episode, f64)>>) -> Result<Round> {
        let mut round = Round { scripted: self.open.is_none(), ..Round::default() };
        for played in episodes {
            let (episode, score) = played?;
            self.count_episode(&episode, score, &mut round);
            match &mut self.open {
                _ if episode.ending == Ending::Diverged => {
                    round.diverged.push((self.counters.episodes, episode.task))
                }
                Some(open) => open.fresh.push(episode),
                None => self.replay.push(episode),
            }
        }
        Ok(round)
    }

    /// Evaluates the policy as it is now, without exploration. `None` if there is no environment, or `stop`
    /// cut it short.
    pub fn evaluate(
        &self,
        split: Split,
        episodes: usize,
        stop: &(dyn Fn() -> bool + Sync),
    ) -> Result<Option<Evaluation>> {
        let Some(collector) = &self.collector else { return Ok(None) };
        let snapshot = self.snapshot()?;
        let behaviour = Behaviour::greedy(&snapshot, &self.acting_device);
        evaluate(&*collector.make_env, behaviour, split, episodes, Seed(self.config.seed), stop)
    }
}
