//! From text to tokens.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use tokenizers::{EncodeOptions, Override, Tokenizer};

/// The library's tables are as long as the largest id.
const MAX_ID: u64 = 1 << 22;

/// The tokenizer that a `tokenizer.json` describes.
pub fn tokenizer(described: &Value) -> Result<Tokenizer> {
    let words = described["model"]["vocab"].as_object().into_iter().flat_map(|vocab| vocab.values());
    let added = described["added_tokens"].as_array().into_iter().flatten().map(|token| &token["id"]);
    let largest = words.chain(added).filter_map(Value::as_u64).max().unwrap_or_default();
    ensure!(largest <= MAX_ID, "its tokenizer has the id {largest}, which is over the limit of {MAX_ID}");
    tokenizers::from_str(&described.to_string()).map_err(|error| anyhow!("its tokenizer is wrong: {error}"))
}

/// A text's tokens with those that mark its ends, of which there may be `most` in all.
pub fn tokens(tokenizer: &Tokenizer, text: &str, most: usize) -> Result<Vec<u32>> {
    let mut options = EncodeOptions::default();
    (options.padding, options.truncation) = (Override::Off, Override::Off);
    let encodings = tokenizer.encode(text, &options).wait().map_err(|error| anyhow!("{error}"))?;
    let tokens = encodings[0].ids();
    ensure!(tokens.len() > 2, "`{text}` has no words");
    ensure!(tokens.len() <= most, "`{text:.40}…` has {} tokens; shorten it to {most}", tokens.len());
    Ok(tokens.to_vec())
}
