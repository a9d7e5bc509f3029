//! A policy that someone else drives, in their own units: what the server and Python use.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result};
use burn::tensor::Device;
use piqt_core::outside::{Embed, Fields, Ground, Grounded, Interface};
use piqt_core::{Observation, Role, Seed, Stream};
use rand::Rng;

use crate::policy::{Decision, Policy, Snapshot};

/// A policy that takes an environment's own observations, and answers in its units.
pub struct Pilot {
    /// How it reads observations and scales actions.
    pub interface: Interface,
    /// With it, a command can stand in for an episode's markers.
    pub ground: Option<Arc<Ground>>,
    /// What was made of this episode's command.
    pub grounded: Option<Grounded>,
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
    /// `seed` decides the search's candidates.
    pub fn new(snapshot: &Snapshot, device: &Device, embed: Arc<Embed>, seed: Seed) -> Result<Self> {
        Ok(Self {
            interface: snapshot.info.interface.clone(),
            ground: None,
            grounded: None,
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
        self.grounded = None;
        if let Some(seed) = seed {
            self.rng = seed.stream(Role::Acting, 0);
        }
    }

    /// A new instruction or command starts an episode too.
    pub fn act(&mut self, fields: &Fields) -> Result<Decision> {
        let sentence = self.interface.sentence(fields);
        let ground = self.ground.clone().filter(|_| self.interface.lacks_markers(fields));
        if let Some(sentence) = sentence.filter(|&sentence| sentence != self.sentence) {
            self.sentence = sentence.into();
            if ground.is_some() || self.interface.instruction.is_some() {
                self.reset(None);
            }
        }
        let observation = self.interface.observe(fields, self.steps)?;
        if self.steps == 0 {
            let mut fields = Cow::Borrowed(fields);
            if let Some(ground) = ground {
                let command =
                    sentence.context("an episode's first observation needs `markers` or a `command`")?;
                self.grounded = Some(self.interface.ground(fields.to_mut(), command, &*ground)?);
            }
            self.policy.reset(&self.interface.context(&fields, &*self.embed)?, &observation);
        }
        self.seen.drain(..self.seen.len().saturating_sub(self.frames - 1));
        self.seen.push(observation);
        self.steps += 1;
        let Decision { action, value } = self.policy.act(&self.seen, self.rng.next_u64())?;
        Ok(Decision { action: self.interface.scale_out(&action, &self.interface.safe(fields)?), value })
    }
}
