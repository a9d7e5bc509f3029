//! Turns the layers of a Q-function's head into a program and one buffer of weights.

use std::ops::Range;

use burn::backend::Dispatch;
use burn::tensor::{Tensor, TensorData};

use super::extension::FusedCem;
use super::program::{Merge, Program, Search, Stage};
use crate::cpu;
use crate::layers::{Layer, Parameters};
use crate::noise::Noise;
use crate::op::{Conv, Map, Op};

/// The best action found in each state.
pub struct Choice {
    /// `[batch, action_dim]`
    pub actions: Tensor<2>,
    /// `[batch]`
    pub logits: Tensor<1>,
}

/// Everything that a Q-function does once a candidate action, ready to search with.
pub struct Head {
    program: Program,
    weights: Tensor<1>,
}

impl Head {
    /// `action` takes the vector `[state, action]` to one value a channel of `features`, and ends in
    /// a linear layer. That is added to every cell, and `head` takes the sum to one logit.
    /// Packing runs on the layers' device and reads nothing back.
    pub fn new(
        features: Map,
        state_dim: usize,
        action_dim: usize,
        mut action: Vec<Layer>,
        mut head: Vec<Layer>,
    ) -> Self {
        let mut packer = Packer::default();
        let (mut map, mut class, mut relu) = (features, vec![0; features.cells()], false);
        let mut shared = None;
        if let Op::Conv(conv) = head[0].op {
            // conv(F + a) = conv(F) + conv(a): the image's part is needed once a state, and the
            // action's folds into the last layer that makes it.
            let first = head.remove(0);
            let (classes, response) = constant_response(conv, features, first.parameters().weight.clone());
            let last = action.last_mut().expect("the action has a layer");
            *last = followed_by(last, response);
            (map, class, relu) = (first.op.output(features), classes, first.relu);
            shared = packer.stages(features, vec![Layer { relu: false, ..first }]).pop();
        }
        let action = packer.stages(Map::vector(state_dim + action_dim), action);
        let head = packer.stages(map, head);
        let table = TensorData::new(class.iter().map(|&class| class as f32).collect(), [class.len()]);
        let table = packer.push(Tensor::from_data(table, &packer.pieces[0].device()));
        let merge = Merge { map, class, table, relu };
        let program = Program { features, state_dim, action_dim, shared, action, merge, head };
        Self { program, weights: Tensor::cat(packer.pieces, 0) }
    }

    /// Runs the cross-entropy method in every state.
    ///
    /// # Shapes
    /// - `features`: `[batch, height, width, channels]`
    /// - `state_and_bounds`: `[batch, state_dim + 2 * action_dim]`, the state and then the lowest
    ///   and the highest safe action
    pub fn search(
        &self,
        features: Tensor<4>,
        state_and_bounds: Tensor<2>,
        search: Search,
        noise: Noise,
    ) -> Choice {
        let (batch, Program { state_dim, action_dim, .. }) = (features.dims()[0], &self.program);
        assert_eq!(features.dims(), self.program.features.batch(batch));
        assert_eq!(state_and_bounds.dims(), [batch, state_dim + 2 * action_dim]);
        assert!((1..=search.samples).contains(&search.elites) && search.iterations > 0);
        let best = Tensor::<2>::from_dispatch(Dispatch::fused_cem(
            features.into_dispatch(),
            state_and_bounds.into_dispatch(),
            self.weights.clone().into_dispatch(),
            &self.program,
            search,
            noise,
        ));
        Choice {
            actions: best.clone().narrow(1, 0, *action_dim),
            logits: best.narrow(1, *action_dim, 1).reshape([batch]),
        }
    }

    /// The kernels that `search` runs: `simd-…` or `cubecl-…`.
    #[cfg_attr(not(feature = "gpu"), allow(unused_variables))]
    pub fn path(&self, search: Search) -> &'static str {
        #[cfg(feature = "gpu")]
        if let Ok(weights) = self.weights.clone().try_into_primitive::<burn::backend::Cube>() {
            return crate::gpu::path(&self.program, search, &weights);
        }
        cpu::instruction_set()
    }

    /// The multiply-adds of a search in one state, counting every convolution as direct.
    pub fn multiply_adds(&self, search: Search) -> usize {
        let shared = self.program.shared.as_ref().map_or(0, |stage| stage.op.multiply_adds(stage.input));
        shared + self.program.multiply_adds() * search.samples * search.iterations
    }
}

/// What `conv` makes of a map that holds one vector in every cell. Output cells whose windows
/// meet the padding alike form a class; this returns each cell's class, and the matrix
/// `[input channel, class × output channel]`.
fn constant_response(conv: Conv, input: Map, weight: Tensor<2>) -> (Vec<usize>, Tensor<2>) {
    let output = Op::Conv(conv).output(input);
    let inside = |cell: usize, kernel: usize, size: usize| {
        let start = cell * conv.stride;
        conv.pad.saturating_sub(start)..kernel.min((size + conv.pad).saturating_sub(start))
    };
    let [tall, wide] = conv.kernel;
    let mut windows: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    let class = (0..output.cells()).map(|cell| {
        let window =
            (inside(cell / output.width, tall, input.height), inside(cell % output.width, wide, input.width));
        windows.iter().position(|known| *known == window).unwrap_or_else(|| {
            windows.push(window);
            windows.len() - 1
        })
    });
    let class = class.collect();
    let (classes, taps) = (windows.len(), tall * wide);
    let counted = windows.iter().flat_map(|(rows, columns)| {
        (0..taps).map(move |tap| f32::from(rows.contains(&(tap / wide)) && columns.contains(&(tap % wide))))
    });
    let counted =
        Tensor::<2>::from_data(TensorData::new(counted.collect(), [classes, taps]), &weight.device());
    let sums = counted.matmul(weight.reshape([taps, input.channels * conv.channels]));
    let by_input = sums.reshape([classes, input.channels, conv.channels]).swap_dims(0, 1);
    (class, by_input.reshape([input.channels, classes * conv.channels]))
}

/// The linear layer that is `layer` and then a product with `matrix`.
fn followed_by(layer: &Layer, matrix: Tensor<2>) -> Layer {
    let (Op::Conv(conv), false) = (layer.op, layer.relu) else {
        panic!("the action's last layer must be linear")
    };
    let (Parameters { weight, bias }, channels) = (layer.parameters().clone(), matrix.dims()[1]);
    let bias = bias.unsqueeze::<2>().matmul(matrix.clone()).reshape([channels]);
    let parameters = Parameters { weight: weight.matmul(matrix), bias };
    Layer { op: Op::Conv(Conv { channels, ..conv }), parameters: Some(parameters), relu: false }
}

#[derive(Default)]
struct Packer {
    pieces: Vec<Tensor<1>>,
    len: usize,
}

impl Packer {
    fn stages(&mut self, mut input: Map, layers: Vec<Layer>) -> Vec<Stage> {
        let stage = |Layer { op, parameters, relu }| {
            let (weight, bias) =
                parameters.map_or((0, 0), |p| (self.push(p.weight.flatten(0, 1)), self.push(p.bias)));
            let stage = Stage { op, relu, input, output: op.output(input), weight, bias };
            input = stage.output;
            stage
        };
        layers.into_iter().map(stage).collect()
    }

    /// Appends `values`, padded to whole cache lines, and returns where they start.
    fn push(&mut self, values: Tensor<1>) -> usize {
        let (start, [len], device) = (self.len, values.dims(), values.device());
        self.len += len.next_multiple_of(16);
        self.pieces.push(values);
        if self.len > start + len {
            self.pieces.push(Tensor::zeros([self.len - start - len], &device));
        }
        start
    }
}
