//! A folder with a model's files, as `transformers` saves one.

use std::path::Path;

use anyhow::{Context, Result};
use piqt_core::read_at_most;
use serde::de::DeserializeOwned;

use crate::Weights;

const MAX_TEXT_MB: u64 = 64;

pub struct Folder<'a>(pub(crate) &'a Path);

impl Folder<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).is_file()
    }

    pub fn text(&self, name: &str) -> Result<String> {
        let read = || anyhow::Ok(String::from_utf8(read_at_most(&self.0.join(name), MAX_TEXT_MB)?)?);
        read().with_context(|| format!("cannot read its {name}"))
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_str(&self.text(name)?).with_context(|| format!("its {name} is wrong"))
    }

    pub fn weights(&self) -> Result<Weights> {
        Weights::open(self.0.join("model.safetensors")).context("cannot read its model.safetensors")
    }
}
