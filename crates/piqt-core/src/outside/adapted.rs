//! An environment in its own units, and the [`Env`] that an interface makes of it.

use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::fields::Fields;
use super::interface::Interface;
use super::record::Record;
use super::rewards::Rewards;
use super::space::Space;
use crate::{Bounds, Context, Ending, Env, Observation, Spec, Step, Task};

/// From a sentence to its embedding.
pub type Embed = dyn Fn(&str) -> Result<Vec<f32>> + Send + Sync;

/// What follows an action.
pub struct Outcome {
    /// The next observation.
    pub fields: Fields,
    /// In the environment's own units.
    pub reward: f32,
    /// `None` if the environment does not say.
    pub success: Option<bool>,
    /// `None` while the episode goes on.
    pub ending: Option<Ending>,
}

/// [`Env`], in named arrays and the environment's own units.
pub trait Source: Send {
    /// The names and shapes of its arrays.
    fn space(&self) -> &Space;

    /// Every task, held-out ones included.
    fn tasks(&self) -> &[Task];

    /// Starts an episode. A seed always gives the same one.
    fn reset(&mut self, task: usize, seed: u64) -> Result<Fields>;

    /// `action` is in the source's own units.
    fn step(&mut self, action: &[f32]) -> Result<Outcome>;

    /// What its explorer would do now, if it has one.
    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>>;

    /// As [`Env::copies`].
    fn copies(&self) -> usize {
        usize::MAX
    }
}

/// Whether an episode has succeeded: by its last flag, or without flags by any of its rewards.
#[derive(Default)]
pub(super) struct Verdict {
    flag: Option<bool>,
    rewarded: bool,
}

impl Verdict {
    pub fn add(&mut self, rewards: Rewards, reward: f32, success: Option<bool>) {
        self.flag = success.or(self.flag);
        self.rewarded |= rewards.is_success(reward);
    }

    pub fn success(&self) -> bool {
        self.flag.unwrap_or(self.rewarded)
    }
}

impl Record {
    /// An episode that has only its first observation.
    pub fn start(task: &Task, fields: Fields) -> Self {
        Self {
            task: task.instruction.clone(),
            skill: task.skill.clone(),
            observations: vec![fields],
            ..Self::default()
        }
    }

    /// Adds a step.
    pub fn push(&mut self, action: Vec<f32>, outcome: Outcome) {
        // Some environments give the flag only at the end.
        if outcome.success.is_some() || self.successes.is_some() {
            let flags = self.successes.get_or_insert_with(|| vec![false; self.actions.len()]);
            flags.push(outcome.success.or(flags.last().copied()).unwrap_or(false));
        }
        self.actions.push(action);
        self.rewards.get_or_insert_default().push(outcome.reward);
        self.observations.push(outcome.fields);
        self.terminated = outcome.ending == Some(Ending::Terminated);
    }
}

/// A [`Source`] in the network's terms.
pub struct Adapted {
    source: Box<dyn Source>,
    interface: Arc<Interface>,
    embed: Arc<Embed>,
    discount: f32,
    /// Of the running episode.
    steps: usize,
    safe: Bounds,
    verdict: Verdict,
    record: Option<Record>,
}

impl Adapted {
    /// `discount` scales dense rewards.
    pub fn new(source: Box<dyn Source>, interface: Arc<Interface>, embed: Arc<Embed>, discount: f32) -> Self {
        let safe = interface.action.clone();
        Self { source, interface, embed, discount, steps: 0, safe, verdict: Verdict::default(), record: None }
    }

    /// Keeps each episode as the source gave it, for [`Env::take_record`].
    pub fn recording(self) -> Self {
        Self { record: Some(Record::default()), ..self }
    }

    fn observe(&mut self, fields: &Fields) -> Result<Observation> {
        self.safe = self.interface.safe(fields)?;
        // A policy from other data may have met actions that this environment does not take.
        if let Some(own) = &self.source.space().action {
            own.clip(&mut self.safe.low);
            own.clip(&mut self.safe.high);
        }
        let observation = self.interface.observe(fields, self.steps);
        observation.with_context(|| format!("the observation at step {} cannot be used", self.steps))
    }
}

impl Env for Adapted {
    fn spec(&self) -> &Spec {
        &self.interface.spec
    }

    fn tasks(&self) -> &[Task] {
        self.source.tasks()
    }

    fn reset(&mut self, task: usize, seed: u64) -> Result<(Context, Observation)> {
        let fields = self.source.reset(task, seed)?;
        (self.steps, self.verdict) = (0, Verdict::default());
        let first = (self.interface.context(&fields, &*self.embed)?, self.observe(&fields)?);
        if let Some(record) = &mut self.record {
            *record = Record::start(&self.source.tasks()[task], fields);
        }
        Ok(first)
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        let (action, rewards) = (self.interface.scale_out(action, &self.safe), self.interface.rewards);
        let outcome = self.source.step(&action)?;
        let Outcome { reward, success, ending, .. } = outcome;
        self.steps += 1;
        self.verdict.add(rewards, reward, success);
        let step = Step {
            observation: self.observe(&outcome.fields)?,
            reward: rewards.map(reward, success, ending == Some(Ending::Terminated), self.discount)?,
            score: reward,
            success: self.verdict.success(),
            ending,
        };
        if let Some(record) = &mut self.record {
            record.push(action, outcome);
        }
        Ok(step)
    }

    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>> {
        let action = self.source.scripted_action()?.map(|action| self.interface.scale_in(&action));
        action.transpose().context("the explorer's action is wrong")
    }

    fn copies(&self) -> usize {
        self.source.copies()
    }

    fn tells_success(&self) -> bool {
        self.verdict.flag.is_some() || matches!(self.interface.rewards, Rewards::Sparse(_))
    }

    fn take_record(&mut self) -> Option<Record> {
        self.record.as_mut().map(std::mem::take)
    }
}
