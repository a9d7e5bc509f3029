//! The network on the encoder's vectors: a dense layer, two convolutions along the words, and two heads.

use anyhow::{Context, Result, ensure};
use burn::tensor::activation::{log_softmax, relu};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::EMBEDDING_DIM;
use piqt_pretrained::to_host;
use safetensors::SafeTensors;

use super::{ROLES, SKILLS};
use crate::encoder::{BATCH, Encoder};

const SHIPPED: &[u8] = piqt_assets::TAGGER;
/// The encoder's blocks after which a word's vectors are taken: early ones say more of the word itself.
const DEPTHS: [usize; 2] = [2, 6];
pub const INPUTS: usize = DEPTHS.len() * EMBEDDING_DIM;
const WIDTH: usize = 64;
const WINDOW: usize = 5;
pub const CLASSES: usize = SKILLS.len() + 1;
/// Each layer's name, inputs and outputs. Its matrix has one more row, for the bias.
pub const LAYERS: [(&str, usize, usize); 5] = [
    ("words", INPUTS, WIDTH),
    ("first", WINDOW * WIDTH, WIDTH),
    ("second", WINDOW * WIDTH, WIDTH),
    ("roles", WIDTH, ROLES),
    ("skills", 2 * WIDTH, CLASSES),
];

/// `INPUTS` values for the start's token, for each word, and for the end's token.
pub struct Features(pub Vec<f32>);

impl Features {
    /// A word's vector is the mean of its tokens'.
    pub fn of(encoder: &Encoder, commands: &[Vec<String>]) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for commands in commands.chunks(BATCH) {
            let tokens = commands.iter().map(|words| encoder.tokens(&words.join(" ")));
            let (states, spans) = encoder.after(DEPTHS, &tokens.collect::<Result<Vec<_>>>()?)?;
            let states = Tensor::cat(states.into(), 1);
            ensure!(states.dims()[1] == INPUTS, "the sentence encoder is not all-MiniLM-L6-v2");
            let states = to_host(states)?;
            for (words, span) in commands.iter().zip(spans) {
                let (mut tokens, mut means) = (states.chunks(INPUTS).skip(span.start), Vec::new());
                let counts = words.iter().map(|word| Ok(encoder.tokens(word)?.len() - 2));
                for count in [vec![1], counts.collect::<Result<_>>()?, vec![1]].concat() {
                    let own = Vec::from_iter(tokens.by_ref().take(count));
                    let mean = |at: usize| own.iter().map(|token| token[at]).sum::<f32>() / count as f32;
                    means.extend((0..INPUTS).map(mean));
                }
                all.push(Self(means));
            }
        }
        Ok(all)
    }

    pub fn rows(&self) -> usize {
        self.0.len() / INPUTS
    }
}

/// Log-probabilities.
pub struct Odds {
    pub skills: Vec<f32>,
    /// One a word.
    pub roles: Vec<[f32; ROLES]>,
}

/// One matrix for each of [`LAYERS`].
pub struct Tagger(pub Vec<Tensor<2>>);

pub fn tensor<const D: usize>(values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), &Device::flex())
}

impl Tagger {
    pub fn shipped() -> Result<Self> {
        let file = SafeTensors::deserialize(SHIPPED).context("the reader of commands has not been fitted")?;
        let layer = |(name, inputs, outputs): (_, usize, _)| {
            Ok(tensor(bytemuck::pod_collect_to_vec(file.tensor(name)?.data()), [inputs + 1, outputs]))
        };
        LAYERS.into_iter().map(layer).collect::<Result<_>>().map(Self)
    }

    /// The log-probabilities of each command's skill, and of each row's role.
    ///
    /// # Shapes
    /// - `x`: `[commands, rows, INPUTS]`; `present`: `[commands, rows, 1]`, zero past a command's end
    /// - outputs: `[commands, CLASSES]` and `[commands × rows, ROLES]`
    pub fn forward(&self, x: Tensor<3>, present: Tensor<3>) -> [Tensor<2>; 2] {
        let [commands, rows, _] = x.dims();
        let dense = |layer: usize, x: Tensor<3>| {
            let (matrix, inputs) = (self.0[layer].clone(), LAYERS[layer].1);
            x.flatten::<2>(0, 1).matmul(matrix.clone().narrow(0, 0, inputs)) + matrix.narrow(0, inputs, 1)
        };
        let hidden = |layer, x| relu(dense(layer, x)).reshape([commands, rows, WIDTH]) * present.clone();
        let mut x = hidden(0, x);
        for layer in [1, 2] {
            let margin = Tensor::zeros([commands, WINDOW / 2, WIDTH], &Device::flex());
            let padded = Tensor::cat(vec![margin.clone(), x.clone(), margin], 1);
            let windows = (0..WINDOW).map(|start| padded.clone().narrow(1, start, rows));
            x = x + hidden(layer, Tensor::cat(windows.collect(), 2));
        }
        let pooled = vec![x.clone().max_dim(1), x.clone().sum_dim(1) / present.sum_dim(1)];
        [dense(4, Tensor::cat(pooled, 2)), dense(3, x)].map(|logits| log_softmax(logits, 1))
    }

    pub fn odds(&self, features: &Features) -> Result<Odds> {
        let rows = features.rows();
        let x = tensor(features.0.clone(), [1, rows, INPUTS]);
        let [skills, roles] = self.forward(x, tensor(vec![1.0; rows], [1, rows, 1])).map(to_host);
        Ok(Odds { skills: skills?, roles: roles?.as_chunks().0[1..rows - 1].to_vec() })
    }
}
