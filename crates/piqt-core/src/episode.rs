//! One attempt at a task, with each frame kept once.

use serde::{Deserialize, Serialize};

use crate::{Context, Ending, Observation, Task};

/// `T` actions and rewards, between `T + 1` observations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    /// An index into the environment's tasks.
    pub task: usize,
    /// The task's skill, by which replay balances its batches.
    pub skill: String,
    /// What tells the task, from the first step to the last.
    pub context: Context,
    /// The first is the reset's.
    pub observations: Vec<Observation>,
    /// As carried out, so within their bounds.
    pub actions: Vec<Vec<f32>>,
    /// What Q is learned from, as in [`Step`](crate::Step).
    pub rewards: Vec<f32>,
    /// It decides whether the last observation has a value.
    pub ending: Ending,
    /// Whether it ended with the task done.
    pub success: bool,
    /// Whether the explorer played it or a dataset holds it. If not, it is the policy's own.
    pub scripted: bool,
}

impl Episode {
    /// How many actions were taken.
    pub fn steps(&self) -> usize {
        self.actions.len()
    }

    /// The sentence that the policy heard, or else its task's instruction.
    pub fn caption<'a>(&'a self, tasks: &'a [Task]) -> &'a str {
        if self.context.sentence.is_empty() { &tasks[self.task].instruction } else { &self.context.sentence }
    }

    /// Whether nothing follows the outcome of action `step`.
    pub fn terminates_at(&self, step: usize) -> bool {
        step + 1 == self.steps() && self.ending == Ending::Terminated
    }

    /// The discounted reward that the episode went on to collect from `step`.
    pub fn return_from(&self, step: usize, discount: f32) -> f32 {
        self.rewards[step..].iter().rev().fold(0.0, |later, reward| reward + discount * later)
    }

    /// The memory that the episode holds.
    pub fn bytes(&self) -> usize {
        let observation = |o: &Observation| {
            size_of::<Observation>() + o.image.len() + 4 * (o.state.len() + 2 * o.bounds.low.len())
        };
        let action = |a: &Vec<f32>| size_of::<Vec<f32>>() + 4 * (a.len() + 1);
        size_of::<Self>()
            + 4 * self.context.embedding.len()
            + self.observations.iter().map(observation).sum::<usize>()
            + self.actions.iter().map(action).sum::<usize>()
    }
}
