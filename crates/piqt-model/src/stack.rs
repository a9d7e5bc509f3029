//! Layers in a row, with their weights.

use burn::module::{Module, ModuleMapper, Param, ParamId};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::Stream;
use piqt_kernels::{Input, Kernels, Layer, Op, Parameters, moments};
use rand::RngExt;

use crate::architecture::{Plan, Planned};
use crate::config::Norm;

/// How a forward pass runs.
pub struct Pass {
    kernels: Kernels,
    /// In training, what each batch norm saw, in the order that they ran.
    observed: Option<Vec<(ParamId, Tensor<1>)>>,
}

impl Pass {
    /// Batch norm uses the batch's own statistics.
    pub fn training(kernels: Kernels) -> Self {
        Self { kernels, observed: Some(Vec::new()) }
    }

    /// Batch norm uses its running statistics.
    pub fn inference(kernels: Kernels) -> Self {
        Self { kernels, observed: None }
    }

    /// Moves each running statistic towards the first batch that it saw in this pass. Statistics are
    /// plain values that change only here, so a copy of a network never shares them.
    pub fn update_statistics(self, module: &mut impl Module, decay: f64) {
        struct Update(Vec<(ParamId, Tensor<1>)>, f64);
        impl ModuleMapper for Update {
            fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
                match self.0.iter().find(|(id, _)| *id == param.id) {
                    Some((_, seen)) => {
                        param.map(|old| seen.clone().reshape(old.shape()) * (1.0 - self.1) + old * self.1)
                    }
                    None => param,
                }
            }
        }
        if let Some(observed) = self.observed.filter(|observed| !observed.is_empty()) {
            *module = module.clone().map(&mut Update(observed, decay));
        }
    }
}

#[derive(Module, Debug)]
struct Weights {
    weight: Param<Tensor<2>>,
    bias: Param<Tensor<1>>,
}

impl Weights {
    fn new(weight: Vec<f32>, channels: usize, device: &Device) -> Self {
        let shape = [weight.len() / channels, channels];
        let weight = Param::from_tensor(Tensor::from_data(TensorData::new(weight, shape), device));
        Self { weight, bias: Param::from_tensor(Tensor::zeros([channels], device)) }
    }

    fn values(&self) -> Parameters {
        Parameters { weight: self.weight.val(), bias: self.bias.val() }
    }
}

#[derive(Module, Debug)]
struct Statistics {
    mean: Param<Tensor<1>>,
    variance: Param<Tensor<1>>,
}

#[derive(Module, Debug)]
struct Block {
    conv: Option<Weights>,
    norm: Option<Weights>,
    running: Option<Statistics>,
    #[module(skip)]
    planned: Planned,
    epsilon: f32,
}

impl Block {
    fn new(planned: Planned, epsilon: f32, rng: Option<&mut Stream>, device: &Device) -> Self {
        let channels = planned.op.map_or(planned.input, |op| op.output(planned.input)).channels;
        let conv = if let Some(Op::Conv(conv)) = planned.op {
            let mut weight = vec![0.0; conv.fan_in(planned.input) * channels];
            if let Some(rng) = rng {
                let bound = (conv.fan_in(planned.input) as f32).sqrt().recip();
                weight.fill_with(|| rng.random_range(-bound..bound));
            }
            Some(Weights::new(weight, channels, device))
        } else {
            None
        };
        let norm = (planned.norm != Norm::None).then(|| Weights::new(vec![1.0; channels], channels, device));
        let constant =
            |value: f32| Param::initialized(ParamId::new(), Tensor::full([channels], value, device));
        let running = (planned.norm == Norm::Batch)
            .then(|| Statistics { mean: constant(0.0), variance: constant(1.0) });
        Self { conv, norm, running, planned, epsilon }
    }

    fn op_layer(&self, relu: bool) -> Option<Layer> {
        Some(Layer { op: self.planned.op?, parameters: self.conv.as_ref().map(Weights::values), relu })
    }

    /// Batch norm with these statistics, as an affine map.
    fn affine(&self, norm: &Weights, mean: Tensor<1>, variance: Tensor<1>) -> Parameters {
        let weight = norm.weight.val() / (variance + self.epsilon).sqrt().unsqueeze();
        Parameters { bias: norm.bias.val() - mean * weight.clone().squeeze_dim(0), weight }
    }

    /// The block with its statistics fixed, and folded into its convolution if it has one.
    fn layers(&self, device: &Device) -> Vec<Layer> {
        let relu = self.planned.relu;
        let after = |op, parameters| Layer { op, parameters: Some(parameters), relu };
        match (&self.norm, &self.running, self.op_layer(relu)) {
            (None, _, Some(layer)) => vec![layer],
            (None, _, None) => {
                let channels = self.planned.input.channels;
                let (weight, bias) = (Tensor::ones([1, channels], device), Tensor::zeros([channels], device));
                vec![after(Op::Affine, Parameters { weight, bias })]
            }
            (Some(norm), None, _) => {
                let norm = after(Op::LayerNorm { epsilon: self.epsilon }, norm.values());
                self.op_layer(false).into_iter().chain([norm]).collect()
            }
            (Some(norm), Some(running), layer) => {
                let affine = self.affine(norm, running.mean.val(), running.variance.val());
                let Some(Layer { op, parameters: Some(conv), .. }) = layer else {
                    return vec![after(Op::Affine, affine)];
                };
                let bias = conv.bias * affine.weight.clone().squeeze_dim(0) + affine.bias;
                vec![after(op, Parameters { weight: conv.weight * affine.weight, bias })]
            }
        }
    }

    fn forward(&self, x: Input, pass: &mut Pass) -> Tensor<4> {
        let (Some(norm), Some(running), Some(observed)) = (&self.norm, &self.running, &mut pass.observed)
        else {
            let layers = self.layers(&x.device());
            return x.through(&layers, pass.kernels);
        };
        let x = x.through(self.op_layer(false).as_slice(), pass.kernels);
        let (mean, variance) = moments(x.clone(), pass.kernels);
        observed.push((running.mean.id, mean.clone().without_autodiff()));
        observed.push((running.variance.id, variance.clone().without_autodiff()));
        let parameters = Some(self.affine(norm, mean, variance));
        Layer { op: Op::Affine, parameters, relu: self.planned.relu }.forward(x, pass.kernels)
    }
}

/// Layers in a row.
#[derive(Module, Debug)]
pub struct Stack {
    blocks: Vec<Block>,
}

impl Stack {
    /// Weights come from `rng`, or without one are zero, to be overwritten.
    pub fn new(plan: &Plan, norm_epsilon: f64, mut rng: Option<&mut Stream>, device: &Device) -> Self {
        let mut layers = plan.layers.clone();
        for i in 1..layers.len() {
            // A max pool and a ReLU commute, and after the pool there is less to do.
            if let Some(Op::Pool { .. }) = layers[i].op {
                layers[i].relu = std::mem::take(&mut layers[i - 1].relu);
            }
        }
        let block = |planned| Block::new(planned, norm_epsilon as f32, rng.as_deref_mut(), device);
        Self { blocks: layers.into_iter().map(block).collect() }
    }

    /// # Shapes
    /// - `x`, output: `[batch, height, width, channels]`
    pub fn forward(&self, x: Input, pass: &mut Pass) -> Tensor<4> {
        forward(&self.blocks, x, pass)
    }

    /// As `forward`, with each channel scaled by its gate after this many layers.
    ///
    /// # Shapes
    /// - `gates`: `[batch, 1, 1, channels]`
    pub fn forward_gated(&self, x: Input, layers: usize, gates: Tensor<4>, pass: &mut Pass) -> Tensor<4> {
        let (before, after) = self.blocks.split_at(layers);
        forward(after, Input::Maps(forward(before, x, pass) * gates), pass)
    }

    /// # Shapes
    /// - `x`, output: `[batch, width]`
    pub fn forward_rows(&self, x: Tensor<2>, pass: &mut Pass) -> Tensor<2> {
        let [batch, width] = x.dims();
        self.forward(Input::Maps(x.reshape([batch, 1, 1, width])), pass).flatten(1, 3)
    }

    /// What an inference pass runs.
    pub(crate) fn layers(&self, device: &Device) -> Vec<Layer> {
        layers(&self.blocks, device)
    }

    /// The same, in two parts: the first `blocks` as configured, and the rest.
    pub(crate) fn split_layers(&self, blocks: usize, device: &Device) -> [Vec<Layer>; 2] {
        <[_; 2]>::from(self.blocks.split_at(blocks.min(self.blocks.len()))).map(|part| layers(part, device))
    }
}

fn layers(blocks: &[Block], device: &Device) -> Vec<Layer> {
    blocks.iter().flat_map(|block| block.layers(device)).collect()
}

fn forward(blocks: &[Block], x: Input, pass: &mut Pass) -> Tensor<4> {
    if pass.observed.is_none() {
        let layers = layers(blocks, &x.device());
        return x.through(&layers, pass.kernels);
    }
    let last = blocks.iter().fold(x, |x, block| Input::Maps(block.forward(x, pass)));
    last.through(&[], pass.kernels)
}
