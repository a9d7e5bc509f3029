//! A transition with all that the losses read of its episode.

use piqt_core::{Context, Observation};
use serde::{Deserialize, Serialize};

use crate::buffer::Transition;

/// How the losses look ahead in an episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    /// Of the return, for each step.
    pub discount: f32,
    /// They read the state after each of these numbers of steps, or the last if the episode ends first.
    pub steps: Vec<usize>,
}

/// All that the losses read of one transition.
#[derive(Debug, PartialEq)]
pub struct Row<'a> {
    /// What tells the task.
    pub context: &'a Context,
    /// The episode's first observation.
    pub first: &'a Observation,
    /// At least as many observations as the network reads before the action, then the one after it.
    pub seen: &'a [Observation],
    /// As carried out.
    pub action: &'a [f32],
    /// For that action.
    pub reward: f32,
    /// False where the task ended.
    pub continues: bool,
    /// The discounted reward that the episode went on to collect.
    pub collected: f32,
    /// The state at each of the outlook's steps.
    pub later: Vec<&'a [f32]>,
}

impl<'a> Row<'a> {
    /// The observation that the action was chosen on.
    pub fn before(&self) -> &'a Observation {
        &self.seen[self.seen.len() - 2]
    }
}

impl<'a> Transition<'a> {
    /// What the losses read of it.
    pub fn row(self, outlook: &Outlook) -> Row<'a> {
        let Self { episode, step } = self;
        let later =
            |&ahead: &usize| &episode.observations[step + ahead.min(episode.steps() - step)].state[..];
        Row {
            context: &episode.context,
            first: &episode.observations[0],
            seen: &episode.observations[..=step + 1],
            action: &episode.actions[step],
            reward: episode.rewards[step],
            continues: !episode.terminates_at(step),
            collected: episode.return_from(step, outlook.discount),
            later: outlook.steps.iter().map(later).collect(),
        }
    }
}
