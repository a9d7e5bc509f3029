//! An environment whose sentences come with their embeddings.

use std::sync::Arc;

use anyhow::Result;
use piqt_core::outside::Embed;
use piqt_core::{Context, EMBEDDING_DIM, Env, Observation, Spec, Step, Task};

/// An environment whose sentences reach the policy as embeddings.
pub struct Embedded<E> {
    env: E,
    spec: Spec,
    embed: Arc<Embed>,
    said: Option<String>,
}

impl<E: Env> Embedded<E> {
    /// The policy hears `said`, if there is one, in place of each episode's own sentence.
    pub fn new(env: E, embed: Arc<Embed>, said: Option<String>) -> Self {
        Self { spec: Spec { embedding_dim: EMBEDDING_DIM, ..env.spec().clone() }, env, embed, said }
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
        Ok((Context { embedding: (self.embed)(&sentence)?, sentence, ..context }, observation))
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        self.env.step(action)
    }

    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>> {
        self.env.scripted_action()
    }

    fn facts(&self) -> Vec<(&'static str, Vec<f32>)> {
        self.env.facts()
    }
}
