//! Sentences and their embeddings: those that ship, and any others as they are met.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};

use anyhow::{Result, ensure};
use piqt_core::EMBEDDING_DIM;
use piqt_core::outside::Embed;
use piqt_pretrained::Lazy;
use safetensors::SafeTensors;

use crate::command::{self, Reading, Tagger};
use crate::encoder::Encoder;
use crate::table;

/// A tensor a sentence, named by it.
const SHIPPED: &[u8] = piqt_assets::SENTENCES;
/// Later sentences are embedded each time, so that a server's memory has a bound.
const MAX_KEPT: usize = 50_000;
const MAX_BYTES: usize = 16 << 10;

/// Embeds sentences: the built-in ones from a table, and any others with the encoder.
pub struct Sentences {
    known: RwLock<HashMap<String, Vec<f32>>>,
    folder: Option<PathBuf>,
    encoder: Lazy<Encoder>,
    tagger: Lazy<Tagger>,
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
            encoder: Lazy::default(),
            tagger: Lazy::default(),
        }))
    }

    fn encoder(&self) -> Result<Arc<Encoder>> {
        self.encoder.get(|| Encoder::open(self.folder.as_deref()))
    }

    /// What a command asks of a policy that `can` do some skills, or as the inner error its refusal.
    pub fn read(&self, command: &str, can: &dyn Fn(&str) -> bool) -> Result<Result<Reading>> {
        ensure!(command.len() <= MAX_BYTES, "the command is over the limit of {MAX_BYTES} bytes");
        Ok(command::read(&*self.encoder()?, &*self.tagger.get(Tagger::shipped)?, command, can))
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
            let made = self.encoder()?.embed(&Vec::from_iter(new.iter().map(|&index| sentences[index])))?;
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

    /// The same as a function.
    pub fn embedder(self: &Arc<Self>) -> Arc<Embed> {
        let sentences = self.clone();
        Arc::new(move |sentence| Ok(sentences.embed(&[sentence])?.remove(0)))
    }

    /// A safetensors file like the one that ships, with each sentence embedded anew.
    pub fn table(sentences: &[&str], encoder: &Encoder) -> Result<Vec<u8>> {
        table::write("piqt-sentences", &sentences.iter().copied().zip(encoder.embed(sentences)?).collect())
    }
}
