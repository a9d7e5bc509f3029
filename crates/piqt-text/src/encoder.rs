//! The sentence encoder: tokens, BERT, the mean over tokens, unit length.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use burn::tensor::Tensor;
use piqt_kernels::Parameters;
use piqt_pretrained::{Family, Model, Sizes, Transformer, Vocabulary, norm, to_host, tokenizer, tokens};
use serde::Deserialize;
use tokenizers::Tokenizer;

const MODEL: Model = Model {
    name: "sentence-transformers/all-MiniLM-L6-v2",
    revision: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    files: &["config.json", "tokenizer.json", "model.safetensors"],
    flag: "--encoder",
};
/// The original drops whatever follows this many tokens.
const MAX_TOKENS: usize = 256;
/// How many sentences pass through the model at once.
pub(crate) const BATCH: usize = 128;

#[derive(Deserialize)]
struct Config {
    #[serde(flatten)]
    sizes: Sizes,
    model_type: String,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    vocab_size: usize,
}

/// The frozen sentence encoder.
pub struct Encoder {
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    /// The first segment's vector.
    segment: Tensor<2>,
    norm: Parameters,
    bert: Transformer,
}

impl Encoder {
    /// From a folder with the model's files, or else from the Hugging Face hub.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        MODEL.open(folder, |folder| {
            let config: Config = folder.json("config.json")?;
            ensure!(config.model_type == "bert", "it is not a BERT model");
            let tokenizer = tokenizer(&folder.json("tokenizer.json")?)?;
            let (file, width) = (folder.weights()?, config.sizes.hidden_size);
            let words = ("embeddings.word_embeddings.weight", config.vocab_size);
            let positions = ("embeddings.position_embeddings.weight", config.max_position_embeddings);
            let segments = [config.type_vocab_size, width];
            Ok(Self {
                tokenizer,
                vocabulary: Vocabulary::load(&file, words, positions, width)?,
                segment: file.matrix("embeddings.token_type_embeddings.weight", segments)?.narrow(0, 0, 1),
                norm: file.norm("embeddings.LayerNorm", width)?,
                bert: Transformer::load(&file, "encoder.layer", Family::Bert, &config.sizes)?,
            })
        })
    }

    /// One embedding a sentence, in order.
    pub fn embed(&self, sentences: &[&str]) -> Result<Vec<Vec<f32>>> {
        let tokens = sentences.iter().map(|sentence| self.tokens(sentence)).collect::<Result<Vec<_>>>()?;
        let mut embeddings = Vec::new();
        for batch in tokens.chunks(BATCH) {
            let ([last], spans) = self.after([usize::MAX], batch)?;
            for span in spans {
                let mean = last.clone().narrow(0, span.start, span.len()).mean_dim(0);
                embeddings.push(to_host(mean.clone() / mean.square().sum_dim(1).sqrt())?);
            }
        }
        Ok(embeddings)
    }

    pub(crate) fn tokens(&self, sentence: &str) -> Result<Vec<u32>> {
        tokens(&self.tokenizer, sentence, MAX_TOKENS.min(self.vocabulary.length))
    }

    /// The tokens' vectors after each of these rising numbers of blocks, and where each sentence lies.
    pub(crate) fn after<const N: usize>(
        &self,
        depths: [usize; N],
        sentences: &[Vec<u32>],
    ) -> Result<([Tensor<2>; N], Vec<Range<usize>>)> {
        let (Transformer { style, blocks }, (x, spans)) = (&self.bert, self.vocabulary.look_up(sentences)?);
        let sees = Vec::from_iter(spans.iter().flat_map(|span| vec![span.clone(); span.len()]));
        let (mut x, mut done) = (norm(&self.norm, x + self.segment.clone(), style.epsilon), 0);
        let states = depths.map(|depth| {
            let depth = depth.min(blocks.len());
            (x, done) = (style.transform(&blocks[done..depth], x.clone(), &sees), depth);
            x.clone()
        });
        Ok((states, spans))
    }
}
