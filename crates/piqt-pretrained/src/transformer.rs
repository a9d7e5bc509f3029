//! BERT's layers, for inference on the CPU.

use anyhow::{Context, Result, ensure};
use burn::tensor::activation::{gelu, softmax};
use burn::tensor::{Device, Tensor, TensorData};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

/// What is needed of a model's `config.json`.
#[derive(Deserialize)]
pub struct Sizes {
    pub hidden_size: usize,
    pub max_position_embeddings: usize,
    model_type: String,
    hidden_act: String,
    intermediate_size: usize,
    layer_norm_eps: f32,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    type_vocab_size: usize,
    vocab_size: usize,
}

/// A dense layer's or a norm's.
struct Weights {
    weight: Tensor<2>,
    bias: Tensor<2>,
}

struct Block {
    query: Weights,
    key: Weights,
    value: Weights,
    mix: Weights,
    mix_norm: Weights,
    up: Weights,
    down: Weights,
    down_norm: Weights,
}

pub struct Bert {
    pub sizes: Sizes,
    words: Vec<f32>,
    /// With the first segment's vector added.
    positions: Tensor<2>,
    norm: Weights,
    blocks: Vec<Block>,
}

impl Weights {
    fn dense(&self, x: Tensor<2>) -> Tensor<2> {
        x.matmul(self.weight.clone().transpose()) + self.bias.clone()
    }

    fn norm(&self, x: Tensor<2>, epsilon: f32) -> Tensor<2> {
        let centred = x.clone() - x.mean_dim(1);
        let spread = (centred.clone().square().mean_dim(1) + epsilon).sqrt();
        centred / spread * self.weight.clone() + self.bias.clone()
    }
}

impl Bert {
    pub fn new(sizes: Sizes, file: &SafeTensors) -> Result<Self> {
        let Sizes { hidden_size: width, intermediate_size: inner, num_attention_heads: heads, .. } = sizes;
        ensure!(
            sizes.model_type == "bert"
                && sizes.hidden_act == "gelu"
                && width > 0
                && width.is_multiple_of(heads),
            "it is not a BERT model with GELU"
        );
        let values = |name: &str, [rows, columns]: [usize; 2]| {
            let view = file.tensor(name).ok().with_context(|| format!("it has no tensor `{name}`"))?;
            let fits = view.dtype() == Dtype::F32 && Some(view.data().len() / 4) == rows.checked_mul(columns);
            ensure!(fits, "its tensor `{name}` is not {rows} × {columns} in f32");
            Ok(bytemuck::pod_collect_to_vec::<u8, f32>(view.data()))
        };
        let matrix = |name: &str, shape| {
            anyhow::Ok(Tensor::<2>::from_data(TensorData::new(values(name, shape)?, shape), &Device::flex()))
        };
        let weights = |name: &str, shape, outputs| {
            let (weight, bias) =
                (matrix(&format!("{name}.weight"), shape)?, matrix(&format!("{name}.bias"), [1, outputs])?);
            anyhow::Ok(Weights { weight, bias })
        };
        let block = |index| {
            let name = |part| format!("encoder.layer.{index}.{part}");
            let dense = |part, inputs, outputs| weights(&name(part), [outputs, inputs], outputs);
            Ok(Block {
                query: dense("attention.self.query", width, width)?,
                key: dense("attention.self.key", width, width)?,
                value: dense("attention.self.value", width, width)?,
                mix: dense("attention.output.dense", width, width)?,
                mix_norm: weights(&name("attention.output.LayerNorm"), [1, width], width)?,
                up: dense("intermediate.dense", width, inner)?,
                down: dense("output.dense", inner, width)?,
                down_norm: weights(&name("output.LayerNorm"), [1, width], width)?,
            })
        };
        let segments =
            matrix("embeddings.token_type_embeddings.weight", [sizes.type_vocab_size.max(1), width])?;
        Ok(Self {
            words: values("embeddings.word_embeddings.weight", [sizes.vocab_size, width])?,
            positions: matrix(
                "embeddings.position_embeddings.weight",
                [sizes.max_position_embeddings, width],
            )? + segments.narrow(0, 0, 1),
            norm: weights("embeddings.LayerNorm", [1, width], width)?,
            blocks: (0..sizes.num_hidden_layers).map(block).collect::<Result<_>>()?,
            sizes,
        })
    }

    /// Each token's vector, as `[sentences, tokens, width]`. The sentences have one length, so none needs a mask.
    pub fn forward(&self, sentences: &[&[u32]]) -> Result<Tensor<3>> {
        let Sizes { hidden_size: width, num_attention_heads: heads, layer_norm_eps: epsilon, .. } =
            self.sizes;
        let (count, length) = (sentences.len(), sentences[0].len());
        let mut words = Vec::with_capacity(count * length * width);
        for &token in sentences.iter().copied().flatten() {
            let word = self.words.chunks_exact(width).nth(token as usize);
            words.extend(word.context("the tokenizer has words that the model lacks")?);
        }
        let words =
            Tensor::<3>::from_data(TensorData::new::<f32, _>(words, [count, length, width]), &Device::flex());
        let mut x = self
            .norm
            .norm((words + self.positions.clone().narrow(0, 0, length).unsqueeze()).flatten(0, 1), epsilon);
        for block in &self.blocks {
            let [query, key, value] = [&block.query, &block.key, &block.value].map(|weights| {
                weights.dense(x.clone()).reshape([count, length, heads, width / heads]).swap_dims(1, 2)
            });
            let attention = softmax(query.matmul(key.transpose()) / ((width / heads) as f32).sqrt(), 3);
            let attended = attention.matmul(value).swap_dims(1, 2).reshape([count * length, width]);
            x = block.mix_norm.norm(block.mix.dense(attended) + x, epsilon);
            x = block.down_norm.norm(block.down.dense(gelu(block.up.dense(x.clone()))) + x, epsilon);
        }
        Ok(x.reshape([count, length, width]))
    }
}
