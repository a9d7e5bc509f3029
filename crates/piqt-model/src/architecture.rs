//! A model's configuration resolved against an environment: every layer with its sizes, checked,
//! before any memory is taken for weights.

use anyhow::{Context, Result, bail, ensure};
use piqt_core::{Spec, in_range};
use piqt_kernels::{Conv, Map, Op};

use crate::config::{CebForm, LayerConfig, ModelConfig, Norm};
use crate::inputs::Preprocessor;

const MAX_WIDTH: usize = 16_384;
const MAX_LAYERS: usize = 256;
const MAX_WEIGHTS: usize = 500_000_000;
/// The most values in one feature map.
const MAX_MAP: usize = 1 << 25;

/// An op, then a norm, then ReLU; each may be absent.
#[derive(Clone, Copy, Debug)]
pub struct Planned {
    /// The map that it reads.
    pub input: Map,
    /// `None` for a norm alone.
    pub op: Option<Op>,
    /// Of the op's output.
    pub norm: Norm,
    /// Whether ReLU comes last.
    pub relu: bool,
}

/// Layers in a row.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What the first layer reads.
    pub input: Map,
    /// None at all passes the input on.
    pub layers: Vec<Planned>,
    /// What the last layer gives.
    pub output: Map,
}

#[derive(Clone, Debug)]
pub struct Language {
    pub tower: Plan,
    /// From the tower's output to the context tower's gates, or without those to the merge.
    pub outlet: Plan,
}

/// Every part's layers and sizes, worked out from the settings and the observations.
#[derive(Clone, Debug)]
pub struct Architecture {
    /// The settings that it came from.
    pub config: ModelConfig,
    /// The observations and actions that it is for.
    pub spec: Spec,
    /// From observations to the towers' images.
    pub preprocessor: Preprocessor,
    /// Any image tower, then any context tower and any close-up tower.
    pub towers: Vec<Plan>,
    /// As configured, or always if there is no image.
    pub state_in_neck: bool,
    /// Present if a sentence tells the task.
    pub language: Option<Language>,
    /// From the towers' joined outputs to the merge.
    pub neck: Plan,
    /// From an action and the state to what is added at the merge.
    pub action: Plan,
    /// From the merge to the representation.
    pub head: Plan,
    /// From the representation to the logit.
    pub q: Plan,
    /// CEB's forward encoder.
    pub past: Plan,
    /// CEB's backward encoder.
    pub future: Plan,
    /// From the merge to the state's coming changes, if any are foreseen.
    pub foresight: Option<Plan>,
}

impl Architecture {
    /// Refuses layers that do not fit their inputs, or that pass a limit.
    pub fn new(config: &ModelConfig, spec: &Spec) -> Result<Self> {
        in_range("model.shift", config.shift, 0..=256)?;
        in_range("model.frames", config.frames, 1..=16)?;
        in_range("model.marker_size", config.marker_size, 0.001..=1.0)?;
        in_range("model.closeup_size", config.closeup_size, 0.0..=1.0)?;
        in_range("model.ceb_dim", config.ceb_dim, 2..=1024)?;
        in_range("model.batch_norm_decay", config.batch_norm_decay, 0.0..=1.0)?;
        in_range("model.norm_epsilon", config.norm_epsilon, 1e-12..=1.0)?;
        in_range("the environment's action size", spec.action_dim, 1..=64)?;
        in_range("the length of model.closeups", config.closeups.len(), 0..=2)?;
        let preprocessor = Preprocessor::new(config, spec)?;
        let image = preprocessor.image().map(|input| Plan::new("image_tower", input, &config.image_tower));
        let mut towers = Vec::from_iter(image.transpose()?);
        let mut joined = towers.first().map_or(Map::vector(0), |tower| tower.output);
        let state_in_neck = config.state_in_neck || towers.is_empty();
        for (key, input, layers) in [
            ("context_tower", preprocessor.context(), &config.context_tower),
            ("closeup_tower", preprocessor.closeup(), &config.closeup_tower),
        ] {
            let Some(input) = input else { continue };
            let tower = Plan::new(key, input, layers)?;
            let Map { height, width, channels } = tower.output;
            ensure!(
                (height, width) == (joined.height, joined.width),
                "model.image_tower ends at {}×{} and model.{key} at {height}×{width}; they must end at one size",
                joined.height,
                joined.width
            );
            joined.channels += channels;
            towers.push(tower);
        }
        let sentence = (spec.embedding_dim > 0)
            .then(|| Plan::new("sentence_tower", Map::vector(spec.embedding_dim), &config.sentence_tower))
            .transpose()?;
        let gate = preprocessor.gated.then_some(config.sentence_gate);
        let vectors = preprocessor.marker_values()
            + preprocessor.past_values()
            + if state_in_neck { spec.state_dim } else { 0 }
            + gate.and(sentence.as_ref()).map_or(0, |tower| tower.output.channels);
        let neck = Plan::new("neck", Map { channels: joined.channels + vectors, ..joined }, &config.neck)?;
        let head = Plan::new("head", neck.output, &config.head)?;
        let mlp = |key, input, hidden: &[usize], output| {
            let dense =
                |width| LayerConfig { dense: Some(width), norm: Some(config.mlp_norm), ..Default::default() };
            let last = LayerConfig { norm: None, relu: Some(false), ..dense(output) };
            Plan::new(key, input, &hidden.iter().copied().map(dense).chain([last]).collect::<Vec<_>>())
        };
        let language = |tower: Plan| {
            let steered = match gate {
                None => neck.output,
                Some(layers) => {
                    towers[1].after(in_range("model.sentence_gate", layers, 1..=towers[1].layers.len())?)
                }
            };
            anyhow::Ok(Language {
                outlet: mlp("sentence_tower", tower.output, &[], steered.channels)?,
                tower,
            })
        };
        let foreseen = config.foresight_steps.len() * spec.state_dim;
        let (given, shared) = (Map::vector(spec.state_dim + spec.action_dim), head.output.values());
        let (past, future) = match config.ceb_form {
            CebForm::Paper => (shared, shared + 1),
            CebForm::Camera => {
                ensure!(!towers.is_empty(), "there is no camera, so set model.ceb_form=paper");
                let indices = &config.ceb_state;
                ensure!(
                    !indices.is_empty() && indices.iter().all(|&index| index < spec.state_dim),
                    "model.ceb_state is {indices:?}, but must list indices into the state, which has {} values",
                    spec.state_dim
                );
                (joined.values(), indices.len())
            }
        };
        let architecture = Self {
            language: sentence.map(language).transpose()?,
            action: mlp("action_mlp", given, &config.action_mlp, neck.output.channels)?,
            q: mlp("q_mlp", head.output, &config.q_mlp, 1)?,
            past: mlp("ceb_mlp", Map::vector(past), &config.ceb_mlp, config.ceb_dim)?,
            future: mlp("ceb_mlp", Map::vector(future), &config.ceb_mlp, config.ceb_dim)?,
            foresight: (foreseen > 0)
                .then(|| mlp("foresight_steps", neck.output, &[], foreseen))
                .transpose()?,
            config: config.clone(),
            spec: spec.clone(),
            preprocessor,
            towers,
            state_in_neck,
            neck,
            head,
        };
        let weights: usize = architecture.plans().map(Plan::weights).sum();
        ensure!(
            weights <= MAX_WEIGHTS,
            "the model has {weights} weights, over the limit of {MAX_WEIGHTS}; narrow its layers"
        );
        Ok(architecture)
    }

    /// What runs once a state.
    fn encoder(&self) -> impl Iterator<Item = &Plan> {
        let language = self.language.iter().flat_map(|language| [&language.tower, &language.outlet]);
        self.towers.iter().chain(language).chain([&self.neck])
    }

    /// Those of all its parts.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.encoder()
            .chain([&self.action, &self.head, &self.q, &self.past, &self.future])
            .chain(&self.foresight)
    }

    /// The multiply-adds of encoding one state and scoring `candidates` actions in it.
    pub fn multiply_adds(&self, candidates: usize) -> usize {
        let once: usize = self.encoder().map(Plan::multiply_adds).sum();
        once + candidates * [&self.action, &self.head, &self.q].map(Plan::multiply_adds).iter().sum::<usize>()
    }
}

impl Plan {
    /// `key` names the layers in an error.
    pub fn new(key: &str, input: Map, configs: &[LayerConfig]) -> Result<Self> {
        in_range(&format!("the length of model.{key}"), configs.len(), 0..=MAX_LAYERS)?;
        let mut plan = Self { input, layers: Vec::new(), output: input };
        for (index, config) in configs.iter().enumerate() {
            plan.push(config).with_context(|| format!("model.{key}[{index}]"))?;
        }
        Ok(plan)
    }

    fn push(&mut self, config: &LayerConfig) -> Result<()> {
        let (input, LayerConfig { kernel, stride, pad, norm, relu, .. }) = (self.output, *config);
        let window = |key, size| in_range(key, size, 1..=1024);
        let op = match (config.conv, config.dense, config.pool, config.soft_argmax) {
            (Some(channels), None, None, None) => {
                let kernel = window("kernel", kernel.context("a conv needs a `kernel`")?)?;
                let (stride, pad) = (
                    window("stride", stride.unwrap_or(1))?,
                    in_range("pad", pad.unwrap_or(0), 0..=kernel - 1)?,
                );
                Some(Op::Conv(Conv {
                    channels: in_range("conv", channels, 1..=MAX_WIDTH)?,
                    kernel: [kernel; 2],
                    stride,
                    pad,
                }))
            }
            (None, Some(width), None, None) => {
                Some(Op::Conv(Conv::dense(input, in_range("the width", width, 1..=MAX_WIDTH)?)))
            }
            (None, None, Some(size), None) => {
                let size = window("pool", size)?;
                Some(Op::Pool { size, stride: in_range("stride", stride.unwrap_or(size), 1..=size)? })
            }
            (None, None, None, Some(values)) => {
                Some(Op::SoftArgmax { peak: in_range("soft_argmax", values, 2..=3)? == 3 })
            }
            (None, None, None, None) => None,
            _ => bail!("a layer takes only one of `conv`, `dense`, `pool` and `soft_argmax`"),
        };
        ensure!(config.conv.is_some() || kernel.or(pad).is_none(), "only a conv takes `kernel` and `pad`");
        ensure!(
            config.conv.or(config.pool).is_some() || stride.is_none(),
            "only a conv and a pool take `stride`"
        );
        let activates = matches!(op, None | Some(Op::Conv(_)));
        ensure!(
            activates || norm.is_none() && relu.is_none(),
            "put `norm` and `relu` in a layer of their own after this one"
        );
        if let Some(op) = op {
            self.output = op.try_output(input).with_context(|| {
                format!(
                    "its window is larger than its {}×{} input; use a smaller one or a larger env.image",
                    input.height, input.width
                )
            })?;
        }
        ensure!(
            self.output.values() <= MAX_MAP,
            "its output has {} values, over the limit of {MAX_MAP}",
            self.output.values()
        );
        self.layers.push(Planned {
            input,
            op,
            norm: norm.unwrap_or(Norm::None),
            relu: relu.unwrap_or(activates),
        });
        Ok(())
    }

    /// The map that comes out of this many layers.
    fn after(&self, layers: usize) -> Map {
        self.layers.get(layers).map_or(self.output, |layer| layer.input)
    }

    fn weights(&self) -> usize {
        let of = |layer: &Planned| {
            if let Some(Op::Conv(conv)) = layer.op { conv.fan_in(layer.input) * conv.channels } else { 0 }
        };
        self.layers.iter().map(of).sum()
    }

    fn multiply_adds(&self) -> usize {
        self.layers.iter().filter_map(|layer| Some(layer.op?.multiply_adds(layer.input))).sum()
    }
}
