//! An episode in its owner's units, as a dataset holds it.

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

use super::adapted::{Embed, Verdict};
use super::fields::Fields;
use super::interface::Interface;
use crate::{Ending, Episode};

/// An episode in the environment's own terms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What the task is called, whether or not the policy is told so.
    pub task: String,
    /// The task's kind, by which batches are balanced.
    pub skill: String,
    /// One more than the actions, or as many if the last one was not logged.
    pub observations: Vec<Fields>,
    /// Flat, in the environment's units.
    pub actions: Vec<Vec<f32>>,
    /// One an action, like `successes`.
    pub rewards: Option<Vec<f32>>,
    /// `None` if the environment does not say.
    pub successes: Option<Vec<bool>>,
    /// Whether the task ended. If not, time ran out.
    pub terminated: bool,
}

impl Record {
    /// How many actions were taken.
    pub fn steps(&self) -> usize {
        self.actions.len()
    }

    /// Refuses one whose parts do not agree.
    pub fn validate(&self) -> Result<()> {
        let steps = self.steps();
        let counts = [self.rewards.as_ref().map(Vec::len), self.successes.as_ref().map(Vec::len)];
        ensure!(
            (steps..=steps + 1).contains(&self.observations.len()),
            "it has {steps} actions and {} observations",
            self.observations.len()
        );
        ensure!(
            counts.iter().flatten().all(|&count| count == steps),
            "its rewards and its {steps} actions differ in number"
        );
        Ok(())
    }

    /// Makes it a success that ends with its last action.
    pub fn declare_success(&mut self) {
        let successes = Vec::from_iter((1..=self.steps()).map(|step| step == self.steps()));
        (self.rewards, self.successes, self.terminated) = (None, Some(successes), true);
    }

    /// Whether its last step has a success flag or, if there are none, a sparse reward of at least 1.
    pub fn ends_won(&self) -> bool {
        let Some(last) = self.steps().checked_sub(1) else { return false };
        let prize = self.reward(last);
        let is_sparse = || (0..last).all(|step| [0.0, prize].contains(&self.reward(step)));
        self.success(last).unwrap_or_else(|| prize >= 1.0 && is_sparse())
    }

    /// Sees that an observation follows each action. After a termination or a win its value does not matter,
    /// so a copy will do. Else the last action goes, since what it led to is not known.
    pub fn complete(&mut self) {
        let Some(last) = self.observations.last().filter(|_| self.observations.len() == self.steps()) else {
            return;
        };
        if self.terminated || self.ends_won() {
            self.observations.push(last.clone());
        } else {
            self.actions.pop();
            self.rewards.as_mut().map(Vec::pop);
            self.successes.as_mut().map(Vec::pop);
        }
    }

    /// The reward of a step: its success, if no rewards were logged.
    pub fn reward(&self, step: usize) -> f32 {
        self.rewards
            .as_ref()
            .map_or_else(|| f32::from(self.success(step) == Some(true)), |rewards| rewards[step])
    }

    /// The success flag after a step, if there are flags.
    pub fn success(&self, step: usize) -> Option<bool> {
        Some(self.successes.as_ref()?[step])
    }

    /// What training reads, or `None` if it has no whole step.
    pub fn into_episode(
        mut self,
        interface: &Interface,
        discount: f32,
        embed: &Embed,
    ) -> Result<Option<Episode>> {
        self.complete();
        if self.steps() == 0 {
            return Ok(None);
        }
        let (mut verdict, mut rewards, mut actions) = (Verdict::default(), Vec::new(), Vec::new());
        let at = |step| move || format!("at step {step}");
        for (step, action) in self.actions.iter().enumerate() {
            let (reward, success) = (self.reward(step), self.success(step));
            let terminated = self.terminated && step + 1 == self.steps();
            rewards
                .push(interface.rewards.map(reward, success, terminated, discount).with_context(at(step))?);
            actions.push(interface.scale_in(action).context("the action is wrong").with_context(at(step))?);
            verdict.add(interface.rewards, reward, success);
        }
        let observe = |(step, fields)| interface.observe(fields, step).with_context(at(step));
        Ok(Some(Episode {
            task: 0,
            context: interface.context(&self.observations[0], embed)?,
            observations: self.observations.iter().enumerate().map(observe).collect::<Result<_>>()?,
            actions,
            rewards,
            ending: if self.terminated { Ending::Terminated } else { Ending::Truncated },
            success: verdict.success(),
            scripted: true,
            skill: self.skill,
        }))
    }
}
