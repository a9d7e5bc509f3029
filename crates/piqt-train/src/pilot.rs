//! A policy that someone else drives, in their own units: what the server and Python use.

use std::sync::Arc;

use anyhow::Result;
use burn::tensor::Device;
use piqt_core::outside::{Embed, Fields, Interface};
use piqt_core::{Observation, Role, Seed, Stream};
use rand::Rng;

use crate::policy::{Decision, Policy, Snapshot};

pub struct Pilot {
    pub interface: Interface,
    policy: Policy,
    embed: Arc<Embed>,
    /// The episode's newest observations, as many as the network reads.
    seen: Vec<Observation>,
    frames: usize,
    steps: usize,
    sentence: String,
    rng: Stream,
}

impl Pilot {
    pub fn new(snapshot: &Snapshot, device: &Device, embed: Arc<Embed>, seed: Seed) -> Result<Self> {
        Ok(Self {
            interface: snapshot.info.interface.clone(),
            policy: Policy::new(snapshot, device)?,
            embed,
            seen: Vec::new(),
            frames: snapshot.info.model.frames,
            steps: 0,
            sentence: String::new(),
            rng: seed.stream(Role::Acting, 0),
        })
    }

    /// The next observation starts an episode. With a seed, the actions that follow can be repeated.
    pub fn reset(&mut self, seed: Option<Seed>) {
        self.steps = 0;
        self.seen.clear();
        if let Some(seed) = seed {
            self.rng = seed.stream(Role::Acting, 0);
        }
    }

    /// A new instruction starts an episode too.
    pub fn act(&mut self, fields: &Fields) -> Result<Decision> {
        if let Some(sentence) = self.interface.sentence(fields).filter(|&sentence| sentence != self.sentence)
        {
            self.sentence = sentence.into();
            self.reset(None);
        }
        let observation = self.interface.observe(fields, self.steps)?;
        if self.steps == 0 {
            self.policy.reset(&self.interface.context(fields, &*self.embed)?, &observation);
        }
        self.seen.drain(..self.seen.len().saturating_sub(self.frames - 1));
        self.seen.push(observation);
        self.steps += 1;
        let Decision { action, value } = self.policy.act(&self.seen, self.rng.next_u64())?;
        Ok(Decision { action: self.interface.scale_out(&action, &self.interface.safe(fields)?), value })
    }
}
