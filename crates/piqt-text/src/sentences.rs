//! A table of sentences and their embeddings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::encoder::Encoder;

pub const EMBEDDING_DIM: usize = 384;
/// A tensor a sentence, named by it.
const SHIPPED: &[u8] = include_bytes!("../../../assets/sentences.safetensors");

#[derive(Clone, Default)]
pub struct Sentences(BTreeMap<String, Vec<f32>>);

impl Sentences {
    /// Embeds each sentence. The encoder, from `folder` or else the hub, is opened only for those that do not ship.
    pub fn embed<'a>(sentences: impl IntoIterator<Item = &'a str>, folder: Option<&Path>) -> Result<Self> {
        let mut missing: BTreeSet<_> = sentences.into_iter().collect();
        let mut table = Self::default();
        for (sentence, view) in SafeTensors::deserialize(SHIPPED)?.iter() {
            if missing.remove(sentence) {
                table.0.insert(sentence.into(), bytemuck::pod_collect_to_vec(view.data()));
            }
        }
        if !missing.is_empty() {
            table.0.extend(Self::encode(missing, &Encoder::open(folder)?)?.0);
        }
        ensure!(
            table.0.values().all(|embedding| embedding.len() == EMBEDDING_DIM),
            "the sentence encoder is not all-MiniLM-L6-v2"
        );
        Ok(table)
    }

    /// Embeds each sentence anew.
    pub fn encode<'a>(sentences: impl IntoIterator<Item = &'a str>, encoder: &Encoder) -> Result<Self> {
        let sentences: Vec<_> = sentences.into_iter().collect();
        Ok(Self(
            sentences.iter().map(|&sentence| sentence.to_owned()).zip(encoder.embed(&sentences)?).collect(),
        ))
    }

    pub fn get(&self, sentence: &str) -> Option<&[f32]> {
        self.0.get(sentence).map(Vec::as_slice)
    }

    /// The cosine of the angle between two of its sentences.
    pub fn likeness(&self, one: &str, other: &str) -> f32 {
        self.0[one].iter().zip(&self.0[other]).map(|(a, b)| a * b).sum()
    }

    /// As a safetensors file, like the one that ships.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let views = self.0.iter().map(|(sentence, values)| {
            Ok((sentence, TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))?))
        });
        let metadata =
            [("format", "piqt-sentences"), ("version", "1")].map(|(key, value)| (key.into(), value.into()));
        Ok(safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata.into()))?)
    }
}
