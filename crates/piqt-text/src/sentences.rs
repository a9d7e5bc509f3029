//! Sentences and their embeddings: those that ship, and any others as they are met.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, RwLock};

use anyhow::{Result, ensure};
use piqt_core::EMBEDDING_DIM;
use piqt_core::outside::Embed;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::encoder::Encoder;

/// A tensor a sentence, named by it.
const SHIPPED: &[u8] = include_bytes!("../../../assets/sentences.safetensors");
/// Later sentences are embedded each time, so that a server's memory has a bound.
const MAX_KEPT: usize = 50_000;
const MAX_BYTES: usize = 16 << 10;

pub struct Sentences {
    known: RwLock<HashMap<String, Vec<f32>>>,
    folder: Option<PathBuf>,
    encoder: OnceLock<Encoder>,
}

impl Sentences {
    /// The encoder, from `folder` or else the hub, is opened only for a sentence that does not ship.
    pub fn new(folder: Option<&Path>) -> Result<Arc<Self>> {
        let shipped = SafeTensors::deserialize(SHIPPED)?;
        let known = shipped
            .iter()
            .map(|(sentence, view)| (sentence.into(), bytemuck::pod_collect_to_vec(view.data())));
        Ok(Arc::new(Self {
            known: RwLock::new(known.collect()),
            folder: folder.map(Into::into),
            encoder: OnceLock::new(),
        }))
    }

    /// Embeds those that are new, together, and returns every embedding.
    pub fn embed(&self, sentences: &[&str]) -> Result<Vec<Vec<f32>>> {
        let known = self.known.read().expect("no holder panics");
        let mut embeddings: Vec<_> = sentences.iter().map(|&sentence| known.get(sentence).cloned()).collect();
        drop(known);
        let new: Vec<_> = (0..sentences.len()).filter(|&index| embeddings[index].is_none()).collect();
        if !new.is_empty() {
            ensure!(
                sentences.iter().all(|sentence| sentence.len() <= MAX_BYTES),
                "a sentence is over the limit of {MAX_BYTES} bytes"
            );
            if self.encoder.get().is_none() {
                self.encoder.set(Encoder::open(self.folder.as_deref())?).ok();
            }
            let made =
                self.encoder.wait().embed(&Vec::from_iter(new.iter().map(|&index| sentences[index])))?;
            let mut known = self.known.write().expect("no holder panics");
            for (index, embedding) in new.into_iter().zip(made) {
                ensure!(embedding.len() == EMBEDDING_DIM, "the sentence encoder is not all-MiniLM-L6-v2");
                if known.len() < MAX_KEPT {
                    known.insert(sentences[index].into(), embedding.clone());
                }
                embeddings[index] = Some(embedding);
            }
        }
        Ok(embeddings.into_iter().flatten().collect())
    }

    pub fn embedder(self: &Arc<Self>) -> Arc<Embed> {
        let sentences = self.clone();
        Arc::new(move |sentence| Ok(sentences.embed(&[sentence])?.remove(0)))
    }

    /// A safetensors file like the one that ships, with each sentence embedded anew.
    pub fn table(sentences: &[&str], encoder: &Encoder) -> Result<Vec<u8>> {
        let embeddings = encoder.embed(sentences)?;
        let views = sentences.iter().zip(&embeddings).map(|(sentence, values)| {
            Ok((sentence, TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))?))
        });
        let metadata =
            [("format", "piqt-sentences"), ("version", "1")].map(|(key, value)| (key.into(), value.into()));
        Ok(safetensors::serialize(views.collect::<Result<HashMap<_, _>>>()?, Some(metadata.into()))?)
    }
}
