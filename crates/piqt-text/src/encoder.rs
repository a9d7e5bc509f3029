//! The sentence encoder: tokens, BERT, the mean over tokens, unit length.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use safetensors::SafeTensors;
use tokenizers::{EncodeOptions, Override, Tokenizer};

use crate::hub;
use crate::transformer::Bert;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// Pinned, because the shipped embeddings and every trained policy depend on these weights.
const REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// The original drops whatever follows this many tokens.
const MAX_TOKENS: usize = 256;
/// About how many tokens pass through the model at once.
const BATCH_TOKENS: usize = 1024;

pub struct Encoder {
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Encoder {
    /// From a folder with the model's files, or else from the Hugging Face hub.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let folder = match folder {
            Some(folder) => folder.to_owned(),
            None => hub::download(MODEL, REVISION, &FILES).with_context(|| {
                format!("cannot download {MODEL}; pass --encoder FOLDER, with its {}", FILES.join(", "))
            })?,
        };
        let open = || {
            let [config, tokenizer, weights] = FILES
                .map(|name| fs::read(folder.join(name)).with_context(|| format!("cannot read its {name}")));
            let sizes = serde_json::from_slice(&config?).context("its config.json is wrong")?;
            let tokenizer = tokenizers::from_bytes(&tokenizer?)
                .map_err(|error| anyhow!("its tokenizer.json is wrong: {error}"))?;
            let weights = weights?;
            let bert = Bert::new(
                sizes,
                &SafeTensors::deserialize(&weights).context("its model.safetensors is damaged")?,
            )?;
            anyhow::Ok(Self { tokenizer, bert })
        };
        open().with_context(|| format!("cannot use the sentence encoder in {}", folder.display()))
    }

    /// One embedding a sentence, in order.
    pub fn embed(&self, sentences: &[&str]) -> Result<Vec<Vec<f32>>> {
        let tokens = sentences.iter().map(|sentence| self.tokens(sentence)).collect::<Result<Vec<_>>>()?;
        let mut order: Vec<_> = (0..sentences.len()).collect();
        order.sort_by_key(|&index| tokens[index].len());
        let mut embeddings = vec![Vec::new(); sentences.len()];
        let alike = order.chunk_by(|&a, &b| tokens[a].len() == tokens[b].len());
        for batch in alike.flat_map(|alike| alike.chunks(BATCH_TOKENS / tokens[alike[0]].len())) {
            let mean = self
                .bert
                .forward(&Vec::from_iter(batch.iter().map(|&index| &tokens[index][..])))?
                .mean_dim(1);
            let unit = mean.clone() / mean.square().sum_dim(2).sqrt();
            let values: Vec<f32> = unit.try_into_vec_as().map_err(|error| anyhow!("{error}"))?;
            ensure!(
                values.iter().all(|value| value.is_finite()),
                "the sentence encoder's weights are damaged"
            );
            for (&index, embedding) in batch.iter().zip(values.chunks(self.bert.sizes.hidden_size)) {
                embeddings[index] = embedding.to_vec();
            }
        }
        Ok(embeddings)
    }

    fn tokens(&self, sentence: &str) -> Result<Vec<u32>> {
        let mut options = EncodeOptions::default();
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        let encodings =
            self.tokenizer.encode(sentence, &options).wait().map_err(|error| anyhow!("{error}"))?;
        let tokens = encodings[0].ids().to_vec();
        let most = MAX_TOKENS.min(self.bert.sizes.max_position_embeddings);
        // Two of them only mark the start and the end.
        ensure!(tokens.len() > 2, "the sentence `{sentence}` has no words");
        ensure!(
            tokens.len() <= most,
            "the sentence `{sentence:.40}…` has {} tokens; shorten it to {most}",
            tokens.len()
        );
        Ok(tokens)
    }
}
