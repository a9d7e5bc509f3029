//! An environment whose sentences come with their embeddings.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use piqt_core::{Context, Env, Observation, Spec, Step, Task};

use crate::sentences::{EMBEDDING_DIM, Sentences};

pub struct Embedded<E> {
    env: E,
    spec: Spec,
    sentences: Arc<Sentences>,
    said: Option<String>,
}

impl<E: Env> Embedded<E> {
    /// The policy hears `said`, if there is one, in place of each episode's own sentence.
    pub fn new(env: E, sentences: Arc<Sentences>, said: Option<String>) -> Self {
        Self { spec: Spec { embedding_dim: EMBEDDING_DIM, ..env.spec().clone() }, env, sentences, said }
    }
}

impl<E: Env> Env for Embedded<E> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn tasks(&self) -> &[Task] {
        self.env.tasks()
    }

    fn reset(&mut self, task: usize, seed: u64) -> Result<(Context, Observation)> {
        let (context, observation) = self.env.reset(task, seed)?;
        let sentence = self.said.clone().unwrap_or(context.sentence);
        let embedding =
            self.sentences.get(&sentence).with_context(|| format!("`{sentence}` has no embedding"))?;
        Ok((Context { embedding: embedding.to_vec(), sentence, ..context }, observation))
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        self.env.step(action)
    }

    fn scripted_action(&mut self) -> Option<Vec<f32>> {
        self.env.scripted_action()
    }
}
