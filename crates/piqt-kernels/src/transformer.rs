//! A transformer's blocks as one op on the CPU backend's tensors.

use std::ops::Range;

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::Tensor;

use crate::cpu;
use crate::layers::Parameters;
use crate::layers::host::{floats, tensor};

/// The activation of a block's MLP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gelu {
    /// `x · Φ(x)`
    Exact,
    /// `x · sigmoid(1.702 x)`
    Quick,
}

/// What all of a transformer's blocks share.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// Of attention. They divide the width.
    pub heads: usize,
    /// Whether each norm comes before its branch, as in CLIP, or after the sum, as in BERT.
    pub norm_first: bool,
    /// The MLP's activation.
    pub gelu: Gelu,
    /// Of the layer norms.
    pub epsilon: f32,
}

/// Attention, then an MLP.
#[derive(Clone, Debug)]
pub struct Block {
    /// The queries', keys' and values' dense layers, that which mixes the heads, and attention's norm;
    /// then the MLP's two layers and its norm. A dense layer's weight is `[outputs, inputs]`.
    pub parts: [Parameters; 8],
}

impl Style {
    /// Runs `blocks` in a row. Each token attends to the range of tokens that it `sees`, so sequences
    /// of any lengths can lie end to end.
    ///
    /// # Shapes
    /// - `x`, output: `[tokens, width]`
    pub fn transform(self, blocks: &[Block], x: Tensor<2>, sees: &[Range<usize>]) -> Tensor<2> {
        let shape @ [tokens, width] = x.dims();
        assert!(sees.len() == tokens && sees.iter().all(|seen| !seen.is_empty() && seen.end <= tokens));
        assert!(width.is_multiple_of(self.heads));
        let pair = |part: &Parameters| [on_host(part.weight.clone()), on_host(part.bias.clone())];
        let held = Vec::from_iter(blocks.iter().map(|block| block.parts.each_ref().map(pair)));
        let values =
            Vec::from_iter(held.iter().map(|parts| parts.each_ref().map(|pair| pair.each_ref().map(floats))));
        let slices = values.iter().map(|parts| parts.each_ref().map(|[weight, bias]| [&**weight, &**bias]));
        let y = cpu::transform(&Vec::from_iter(slices), self, &floats(&on_host(x)), sees);
        Tensor::from_primitive::<Flex>(tensor(y, shape))
    }
}

fn on_host<const D: usize>(tensor: Tensor<D>) -> FlexTensor {
    tensor.try_into_primitive::<Flex>().expect("transformers run on the CPU")
}
