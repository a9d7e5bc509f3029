//! The interface between a world and training.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::outside::Record;
use crate::{Context, Observation, Spec, Task};

/// Why an episode stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The task is over, so nothing follows the last observation.
    Terminated,
    /// Time ran out. The last observation still has a value, and targets bootstrap from it.
    Truncated,
    /// The simulation broke down. The episode counts as a failure and is never learned from.
    Diverged,
}

/// The outcome of one action.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// What is seen after the action.
    pub observation: Observation,
    /// What Q is learned from. Its discounted sum lies between 0 and 1.
    pub reward: f32,
    /// The reward in the environment's own units.
    pub score: f32,
    /// Whether the task is done. The last step's is the episode's.
    pub success: bool,
    /// `None` while the episode goes on.
    pub ending: Option<Ending>,
}

/// A world with tasks in it.
pub trait Env: Send {
    /// The sizes of its observations and actions.
    fn spec(&self) -> &Spec;

    /// Every task, held-out ones included.
    fn tasks(&self) -> &[Task];

    /// Starts an episode of `tasks()[task]`. The seed alone decides the scene, whatever ran before.
    fn reset(&mut self, task: usize, seed: u64) -> Result<(Context, Observation)>;

    /// Applies an action, after clipping it to the last observation's bounds.
    fn step(&mut self, action: &[f32]) -> Result<Step>;

    /// What this world's noisy scripted explorer would do now, if it has one.
    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>> {
        Ok(None)
    }

    /// What is true now that the policy is not told, by name. Only probes of a trained network read it.
    fn facts(&self) -> Vec<(&'static str, Vec<f32>)> {
        Vec::new()
    }

    /// The most copies of it that may play at once.
    fn copies(&self) -> usize {
        usize::MAX
    }

    /// Whether anything could mark the last episode as a success.
    fn tells_success(&self) -> bool {
        true
    }

    /// The last episode in the environment's own units, if it was asked to keep that.
    fn take_record(&mut self) -> Option<Record> {
        None
    }
}

/// Makes an environment for each worker that needs one.
pub type EnvFactory = dyn Fn() -> Result<Box<dyn Env>> + Send + Sync;
