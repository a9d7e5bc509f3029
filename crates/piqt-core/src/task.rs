//! Tasks, their splits, and how one is drawn.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use rand::{Rng, RngExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether training may draw a task or a wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    /// Those that training draws.
    Train,
    /// Those that it never sees.
    HeldOut,
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Train => "train",
            Self::HeldOut => "held-out",
        })
    }
}

/// One thing that a policy can be told to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// Its name, such as `pick apple`.
    pub instruction: String,
    /// Its kind. Skills are drawn evenly, whatever their numbers of tasks.
    pub skill: String,
    /// Whether training may draw it.
    pub split: Split,
}

/// Draws a skill uniformly, then one of its tasks, so that a skill with few tasks is not drowned.
#[derive(Clone, Debug)]
pub struct TaskSampler {
    by_skill: Vec<Vec<usize>>,
}

impl TaskSampler {
    /// Fails if `split` has no task.
    pub fn new(tasks: &[Task], split: Split) -> Result<Self> {
        let mut by_skill = BTreeMap::<_, Vec<_>>::new();
        for (index, task) in tasks.iter().enumerate().filter(|(_, task)| task.split == split) {
            by_skill.entry(&task.skill).or_default().push(index);
        }
        ensure!(!by_skill.is_empty(), "this environment has no {split} tasks");
        Ok(Self { by_skill: by_skill.into_values().collect() })
    }

    /// Always draws the one task.
    pub fn only(task: usize) -> Self {
        Self { by_skill: vec![vec![task]] }
    }

    /// A task's index.
    pub fn draw(&self, rng: &mut impl Rng) -> usize {
        let tasks = &self.by_skill[rng.random_range(0..self.by_skill.len())];
        tasks[rng.random_range(0..tasks.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Role, Seed};

    #[test]
    fn skills_are_drawn_evenly_and_only_from_the_split() {
        let task = |skill: &str, split| Task { instruction: String::new(), skill: skill.into(), split };
        let mut tasks = vec![task("knock", Split::Train), task("knock", Split::HeldOut)];
        tasks.extend(vec![task("move", Split::Train); 9]);
        let sampler = TaskSampler::new(&tasks, Split::Train).unwrap();
        let mut rng = Seed(0).stream(Role::Collection, 0);
        let draws: Vec<_> = (0..2000).map(|_| sampler.draw(&mut rng)).collect();
        assert!(!draws.contains(&1));
        assert!((900..1100).contains(&draws.iter().filter(|&&task| task == 0).count()));
    }
}
