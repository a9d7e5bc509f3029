//! CLIP's text tower: from phrases to the queries that boxes are scored against.

use anyhow::{Context, Result};
use burn::tensor::Tensor;
use piqt_kernels::Parameters;
use piqt_pretrained::{Family, Folder, Sizes, Transformer, Vocabulary, Weights, norm, tokens};
use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

const WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+";
const ENDS: [&str; 2] = ["<|startoftext|>", "<|endoftext|>"];

#[derive(Deserialize)]
pub struct Config {
    #[serde(flatten)]
    pub sizes: Sizes,
    max_position_embeddings: usize,
    vocab_size: usize,
}

pub struct Phrases {
    vocabulary: Vocabulary,
    tower: Transformer,
    norm: Parameters,
    projection: Tensor<2>,
}

/// The hub has the tokenizer in its two old files, and `transformers` 5 saves it as one.
pub fn tokenizer(folder: &Folder) -> Result<Tokenizer> {
    let (vocab, merges): (Value, Value) = if folder.has("tokenizer.json") {
        let model = &folder.json::<Value>("tokenizer.json")?["model"];
        (model["vocab"].clone(), model["merges"].clone())
    } else {
        (folder.json("vocab.json")?, folder.text("merges.txt")?.lines().skip(1).collect())
    };
    let end = |token| vocab.get(token).map(|id| json!([token, id])).context("its tokenizer is not CLIP's");
    let mut described = json!({
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
            {"type": "Split", "pattern": {"Regex": WORDS}, "behavior": "Removed", "invert": true},
            {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
        ]},
        "post_processor": {
            "type": "RobertaProcessing", "cls": end(ENDS[0])?, "sep": end(ENDS[1])?,
            "trim_offsets": false, "add_prefix_space": false,
        },
        "model": {"type": "BPE", "unk_token": ENDS[1], "continuing_subword_prefix": "", "end_of_word_suffix": "</w>"},
    });
    (described["model"]["vocab"], described["model"]["merges"]) = (vocab, merges);
    piqt_pretrained::tokenizer(&described)
}

impl Phrases {
    pub fn load(file: &Weights, config: &Config) -> Result<Self> {
        let width = config.sizes.hidden_size;
        let words = ("owlvit.text_model.embeddings.token_embedding.weight", config.vocab_size);
        let positions =
            ("owlvit.text_model.embeddings.position_embedding.weight", config.max_position_embeddings);
        Ok(Self {
            vocabulary: Vocabulary::load(file, words, positions, width)?,
            tower: Transformer::load(file, "owlvit.text_model.encoder.layers", Family::Clip, &config.sizes)?,
            norm: file.norm("owlvit.text_model.final_layer_norm", width)?,
            projection: file.matrix("owlvit.text_projection.weight", [width, width])?,
        })
    }

    /// `[phrases, width]`, of any length.
    pub fn queries(&self, tokenizer: &Tokenizer, phrases: &[&str]) -> Result<Tensor<2>> {
        let tokens = phrases.iter().map(|phrase| tokens(tokenizer, phrase, self.vocabulary.length));
        let (x, spans) = self.vocabulary.look_up(&tokens.collect::<Result<Vec<_>>>()?)?;
        let earlier = spans.iter().flat_map(|span| span.clone().map(|token| span.start..token + 1));
        let x = self.tower.forward(x, &Vec::from_iter(earlier));
        let ends = spans.iter().map(|span| x.clone().narrow(0, span.end - 1, 1));
        let ends = norm(&self.norm, Tensor::cat(ends.collect(), 0), self.tower.style.epsilon);
        Ok(ends.matmul(self.projection.clone().transpose()))
    }
}
