//! A transformer's layers, for inference on the CPU.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use burn::tensor::module::{layer_norm, linear};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::in_range;
use piqt_kernels::{Block, Gelu, Parameters, Style};
use rayon::prelude::*;
use serde::Deserialize;

use crate::Weights;

/// What is needed of a model's `config.json`.
#[derive(Deserialize)]
pub struct Sizes {
    /// The values in a token.
    pub hidden_size: usize,
    layer_norm_eps: f32,
    hidden_act: String,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
}

/// It decides the tensors' names, and where the norms are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// Norms come after each sum.
    Bert,
    /// Norms come before each branch.
    Clip,
}

impl Family {
    /// In the order of [`Block::parts`].
    fn names(self) -> [&'static str; 8] {
        match self {
            Self::Bert => [
                "attention.self.query",
                "attention.self.key",
                "attention.self.value",
                "attention.output.dense",
                "attention.output.LayerNorm",
                "intermediate.dense",
                "output.dense",
                "output.LayerNorm",
            ],
            Self::Clip => [
                "self_attn.q_proj",
                "self_attn.k_proj",
                "self_attn.v_proj",
                "self_attn.out_proj",
                "layer_norm1",
                "mlp.fc1",
                "mlp.fc2",
                "layer_norm2",
            ],
        }
    }
}

/// A stack of attention blocks.
pub struct Transformer {
    /// What its blocks share.
    pub style: Style,
    /// From first to last.
    pub blocks: Vec<Block>,
}

impl Transformer {
    /// Block `n`'s tensors are under `prefix.n`.
    pub fn load(file: &Weights, prefix: &str, family: Family, sizes: &Sizes) -> Result<Self> {
        let Sizes { hidden_size: width, intermediate_size: inner, num_attention_heads: heads, .. } = *sizes;
        ensure!(
            width > 0 && width.is_multiple_of(heads),
            "its {heads} heads do not divide its width, {width}"
        );
        let gelu = match sizes.hidden_act.as_str() {
            "gelu" => Gelu::Exact,
            "quick_gelu" => Gelu::Quick,
            other => bail!("its activation is `{other}`, not a GELU"),
        };
        let block = |index| {
            let [query, key, value, mix, mix_norm, up, down, down_norm] =
                family.names().map(|part| format!("{prefix}.{index}.{part}"));
            let parts = [
                file.dense(&query, width, width)?,
                file.dense(&key, width, width)?,
                file.dense(&value, width, width)?,
                file.dense(&mix, width, width)?,
                file.norm(&mix_norm, width)?,
                file.dense(&up, width, inner)?,
                file.dense(&down, inner, width)?,
                file.norm(&down_norm, width)?,
            ];
            Ok(Block { parts })
        };
        let layers = in_range("num_hidden_layers", sizes.num_hidden_layers, 1..=1000)?;
        Ok(Self {
            style: Style { heads, norm_first: family == Family::Clip, gelu, epsilon: sizes.layer_norm_eps },
            blocks: (0..layers).into_par_iter().map(block).collect::<Result<_>>()?,
        })
    }

    /// As [`Style::transform`], through every block.
    pub fn forward(&self, x: Tensor<2>, sees: &[Range<usize>]) -> Tensor<2> {
        self.style.transform(&self.blocks, x, sees)
    }
}

/// A vector for each token, and one for each place in a sentence.
pub struct Vocabulary {
    words: Vec<f32>,
    positions: Vec<f32>,
    width: usize,
    /// The most tokens in a sentence.
    pub length: usize,
}

impl Vocabulary {
    /// Each table comes with its number of rows.
    pub fn load(
        file: &Weights,
        words: (&str, usize),
        positions: (&str, usize),
        width: usize,
    ) -> Result<Self> {
        let table = |(name, rows)| file.values(name, [rows, width]);
        Ok(Self { words: table(words)?, positions: table(positions)?, width, length: positions.1 })
    }

    /// The sentences end to end as `[tokens, width]`, and where each lies.
    pub fn look_up(&self, sentences: &[Vec<u32>]) -> Result<(Tensor<2>, Vec<Range<usize>>)> {
        let (mut values, mut spans, width) = (Vec::new(), Vec::new(), self.width);
        for sentence in sentences {
            let start = values.len() / width;
            for (&token, position) in sentence.iter().zip(self.positions.chunks(width)) {
                let word = self.words.chunks_exact(width).nth(token as usize);
                let word = word.context("the tokenizer has words that the model lacks")?;
                values.extend(word.iter().zip(position).map(|(word, position)| word + position));
            }
            spans.push(start..values.len() / width);
        }
        let shape = [values.len() / width, width];
        Ok((Tensor::from_data(TensorData::new(values, shape), &Device::flex()), spans))
    }
}

/// A dense layer whose weight is `[outputs, inputs]`.
pub fn dense(Parameters { weight, bias }: &Parameters, x: Tensor<2>) -> Tensor<2> {
    linear(x, weight.clone().transpose(), Some(bias.clone()))
}

/// Layer norm over each row.
pub fn norm(Parameters { weight, bias }: &Parameters, x: Tensor<2>, epsilon: f32) -> Tensor<2> {
    layer_norm(x, weight.clone().flatten(0, 1), Some(bias.clone()), epsilon.into())
}

/// A model's output, which must be finite.
pub fn to_host(tensor: Tensor<2>) -> Result<Vec<f32>> {
    let values: Vec<f32> = tensor.try_into_vec_as().map_err(|error| anyhow!("{error}"))?;
    ensure!(values.iter().all(|value| value.is_finite()), "the model's weights are damaged");
    Ok(values)
}
