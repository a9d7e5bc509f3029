//! A run's settings. Each component receives its own section.

use anyhow::{Result, ensure};
use piqt_algo::Cem;
use piqt_core::in_range;
use piqt_model::ModelConfig;
use piqt_replay::{Outlook, Shares};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a run learns from. Flags of the same names set these too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The file's format version.
    pub version: u32,
    /// A built-in world's name, or an experiment's file.
    pub experiment: Option<String>,
    /// A Gymnasium environment as `MODULE:ID`, in place of an experiment.
    pub gym: Option<String>,
    /// A folder of logged episodes.
    pub dataset: Option<String>,
    /// A run or policy whose Q-network training starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init: Option<String>,
    /// `laptop`, `paper` or `debug`.
    pub preset: String,
    /// Decides every random draw.
    pub seed: u64,
    /// The environment's own table, whose keys are further down.
    pub env: serde_json::Value,
    /// The network.
    pub model: ModelConfig,
    /// The search that the policy acts with.
    pub cem: Cem,
    /// Bellman targets and the lagged networks.
    pub target: TargetConfig,
    /// The predictive-information loss.
    pub ceb: CebConfig,
    /// The loss that puts an example's action above others.
    pub ranking: RankingConfig,
    /// The loss that predicts how the arm's state is going to change.
    pub foresight: ForesightConfig,
    /// Batches and the optimiser.
    pub learner: LearnerConfig,
    /// The episodes that are learned from.
    pub replay: ReplayConfig,
    /// How a dataset is learned from.
    pub data: DataConfig,
    /// How episodes are played.
    pub collect: CollectConfig,
    /// Budgets, logs and checkpoints.
    pub run: RunConfig,
    /// Training through a generator.
    #[serde(default, skip_serializing_if = "Sim2realConfig::is_off")]
    pub sim2real: Sim2realConfig,
}

/// The `[sim2real]` section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sim2realConfig {
    /// The file or folder of a generator that the world's frames pass through; empty for none.
    pub generator: String,
}

impl Sim2realConfig {
    /// Whether there is no generator.
    pub fn is_off(&self) -> bool {
        self.generator.is_empty()
    }
}

/// The `[target]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetConfig {
    /// γ.
    pub discount: f64,
    /// The share of itself that the first lagged network keeps each step.
    pub polyak: f64,
    /// About how many steps the second lagged network is behind the first.
    pub lag: u64,
    /// Whether a target is at least the return that its episode really got.
    pub return_floor: bool,
    /// The search for the next action.
    pub cem: Cem,
}

/// The `[ceb]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CebConfig {
    /// Its weight; 0 gives plain QT-Opt.
    pub weight: f64,
    /// The weight of compression; 0 drops it.
    pub beta: f64,
    /// The forward encoder's concentration.
    pub kappa_e: f64,
    /// The backward encoder's concentration.
    pub kappa_b: f64,
    /// In the `camera` form, how many steps on the future is.
    pub horizon: usize,
}

/// The `[ranking]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RankingConfig {
    /// Its weight; 0 turns it off.
    pub weight: f64,
    /// The step by which the weight has halved, as 1 / (1 + step / this); 0 keeps it constant.
    pub fade_steps: u64,
    /// Actions ranked against the one taken: half uniform, half near it.
    pub rivals: usize,
    /// The near ones' standard deviation.
    pub spread: f64,
    /// The factor on the logits.
    pub sharpness: f64,
}

/// The `[foresight]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForesightConfig {
    /// Its weight; 0 turns it off.
    pub weight: f64,
}

/// How gradients move the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OptimizerKind {
    /// Adam.
    Adam,
    /// SGD with momentum.
    Sgd,
}

/// The `[learner]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LearnerConfig {
    /// Transitions in a gradient step.
    pub batch: usize,
    /// The most transitions in one pass. A larger batch must be a multiple of it, and is split.
    pub micro_batch: usize,
    /// What takes the step.
    pub optimizer: OptimizerKind,
    /// The rate at the first step.
    pub learning_rate: f64,
    /// The step by which the rate has halved, as 1 / (1 + step / this); 0 keeps it constant.
    pub decay_steps: u64,
    /// SGD's momentum, or Adam's β₁.
    pub momentum: f64,
    /// An L2 penalty on the matrices of convolutions and dense layers.
    pub weight_decay: f64,
}

/// The `[replay]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayConfig {
    /// The replay's budget. The oldest episodes make room.
    pub memory_mb: usize,
    /// The share of each batch that is drawn from examples alone: the explorer's and the dataset's successes.
    /// The ranking and foresight losses learn from these. Skills have equal shares of these rows, and of the
    /// rest.
    pub success_share: f64,
    /// Whether the policy's own successes are examples too.
    pub own_examples: bool,
}

/// The `[data]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DataConfig {
    /// Whether each of the dataset's episodes ends in success, whatever its rewards say.
    pub demonstrations: bool,
    /// The dataset's share of each batch, if episodes are collected too.
    pub share: f64,
    /// The most of it to hold, with images at the network's size. A larger dataset streams.
    pub memory_mb: usize,
    /// Steps that stream in for each gradient step, if it does not fit.
    pub ratio: f64,
}

/// The `[collect]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectConfig {
    /// The explorer's episodes, or without one random episodes, before learning starts.
    pub scripted_episodes: u64,
    /// The share of later episodes that the explorer plays.
    pub scripted_share: f64,
    /// Environment steps for each gradient step after that; zero learns from the first data alone.
    pub ratio: f64,
    /// Gradient steps in a round. Collectors get new weights once a round.
    pub round_steps: u64,
    /// The chance of a uniformly random action.
    pub epsilon: f64,
    /// The most Gaussian noise on actions; each episode draws its level from zero to this.
    pub noise: f64,
}

/// The `[run]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunConfig {
    /// The budget when the command line gives none.
    pub minutes: f64,
    /// The time between log lines.
    pub log_seconds: f64,
    /// The time between checkpoints.
    pub checkpoint_seconds: f64,
    /// Gradient steps between the evaluations that go in the log; zero for none.
    pub eval_steps: u64,
    /// The size of those evaluations.
    pub eval_episodes: usize,
    /// The size of the last evaluation.
    pub final_eval_episodes: usize,
}

impl LearnerConfig {
    /// How many passes a step takes.
    pub fn passes(&self) -> usize {
        self.batch.div_ceil(self.micro_batch)
    }

    /// Transitions in each pass.
    pub fn rows(&self) -> usize {
        self.batch.min(self.micro_batch)
    }
}

/// `1 / (1 + step / half_life)`, or 1 if `half_life` is zero.
pub(crate) fn decay(step: u64, half_life: u64) -> f64 {
    if half_life == 0 { 1.0 } else { 1.0 / (1.0 + step as f64 / half_life as f64) }
}

/// Refuses sizes out of range. `key` is the section's name.
pub fn validate_cem(key: &str, cem: &Cem) -> Result<()> {
    in_range(&format!("{key}.samples"), cem.samples, 1..=1024)?;
    in_range(&format!("{key}.elites"), cem.elites, 1..=cem.samples)?;
    in_range(&format!("{key}.iterations"), cem.iterations, 1..=16)?;
    in_range(&format!("{key}.initial_std"), cem.initial_std, 0.001..=10.0)?;
    Ok(())
}

impl Config {
    /// The format of `config.toml`.
    pub const VERSION: u32 = 1;

    /// The foresight loss's steps, then the predictive-information loss's.
    pub fn outlook(&self) -> Outlook {
        let steps = [&self.model.foresight_steps[..], &[self.ceb.horizon]].concat();
        Outlook { discount: self.target.discount as f32, steps }
    }

    /// Of one pass.
    pub fn shares(&self) -> Shares {
        Shares { rows: self.learner.rows(), examples: self.replay.success_share, logged: self.data.share }
    }

    /// Checks every section but `env` and `model`, which their owners check.
    pub fn validate(&self) -> Result<()> {
        macro_rules! ranges {
            ($($section:ident.$key:ident in $range:expr),* $(,)?) => {
                $(in_range(concat!(stringify!($section), ".", stringify!($key)), self.$section.$key, $range)?;)*
            };
        }
        validate_cem("cem", &self.cem)?;
        validate_cem("target.cem", &self.target.cem)?;
        ranges!(
            target.discount in 0.0..=1.0,
            target.polyak in 0.0..=0.999_999,
            target.lag in 1..=10_000_000,
            ceb.weight in 0.0..=1000.0,
            ceb.beta in 0.0..=1000.0,
            ceb.kappa_e in 0.001..=1e6,
            ceb.kappa_b in 0.001..=1e6,
            ceb.horizon in 1..=1_000_000,
            ranking.weight in 0.0..=1000.0,
            ranking.rivals in 1..=1024,
            ranking.spread in 0.0..=10.0,
            ranking.sharpness in 0.001..=1000.0,
            foresight.weight in 0.0..=1000.0,
            learner.batch in 2..=1 << 20,
            learner.micro_batch in 2..=1 << 14,
            learner.learning_rate in 0.0..=1e6,
            learner.momentum in 0.0..=0.9999,
            learner.weight_decay in 0.0..=1.0,
            replay.memory_mb in 1..=1 << 24,
            replay.success_share in 0.0..=1.0,
            data.share in 0.0..=1.0,
            data.memory_mb in 1..=1 << 24,
            data.ratio in 0.0..=10_000.0,
            collect.scripted_episodes in u64::from(self.dataset.is_none())..=100_000_000,
            collect.scripted_share in 0.0..=1.0,
            collect.ratio in 0.0..=10_000.0,
            collect.round_steps in 1..=100_000,
            collect.epsilon in 0.0..=1.0,
            collect.noise in 0.0..=10.0,
            run.minutes in 0.0..=1e7,
            run.log_seconds in 0.0..=1e7,
            run.checkpoint_seconds in 0.0..=1e7,
            run.eval_episodes in 1..=1_000_000,
            run.final_eval_episodes in 1..=1_000_000,
        );
        let LearnerConfig { batch, micro_batch, .. } = self.learner;
        ensure!(
            batch <= micro_batch || batch.is_multiple_of(micro_batch),
            "learner.batch ({batch}) must be a multiple of learner.micro_batch ({micro_batch}), or no larger than it"
        );
        ensure!(
            self.ranking.weight == 0.0 || self.replay.success_share > 0.0,
            "the ranking loss learns from replay.success_share of each batch, which is 0; raise it, or set ranking.weight=0"
        );
        Ok(())
    }
}
