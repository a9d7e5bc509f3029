//! A folder with a model's files, as `transformers` saves one.

use std::path::Path;

use anyhow::{Context, Result};
use piqt_core::read_text;
use serde::de::DeserializeOwned;

use crate::Weights;

const MAX_TEXT_MB: u64 = 64;

/// A model's files, read by name and within limits.
pub struct Folder<'a>(pub(crate) &'a Path);

impl Folder<'_> {
    /// Whether that file is there.
    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).is_file()
    }

    /// A file's text.
    pub fn text(&self, name: &str) -> Result<String> {
        read_text(&self.0.join(name), MAX_TEXT_MB).with_context(|| format!("cannot read its {name}"))
    }

    /// A JSON file's contents.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_str(&self.text(name)?).with_context(|| format!("its {name} is wrong"))
    }

    /// Its `model.safetensors`.
    pub fn weights(&self) -> Result<Weights> {
        Weights::open(self.0.join("model.safetensors")).context("cannot read its model.safetensors")
    }
}
