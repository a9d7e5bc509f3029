//! The experiments, and the tasks and objects that each one uses.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use piqt_core::{Split, Task};
use serde::Deserialize;

use crate::objects::{self, Object};

pub const EXPERIMENTS: &[&str] = &["saycan-pick"];

/// The tasks of an experiment, in the order that `Env::reset` indexes them.
pub fn tasks(experiment: &str) -> Result<Vec<Task>> {
    Ok(Experiment::named(experiment)?.tasks.clone())
}

pub struct Experiment {
    pub tasks: Vec<Task>,
    /// The object that each task is about.
    pub targets: Vec<&'static Object>,
}

#[derive(Deserialize)]
struct Row {
    instruction: String,
    skill: String,
    object: String,
    split: Split,
}

impl Experiment {
    pub fn named(name: &str) -> Result<&'static Self> {
        static PICK: LazyLock<Experiment> = LazyLock::new(|| Experiment::of_skill("pick"));
        match name {
            "saycan-pick" => Ok(&PICK),
            _ => bail!("there is no experiment `{name}`; choose from: {}", EXPERIMENTS.join(", ")),
        }
    }

    fn of_skill(skill: &str) -> Self {
        let (tasks, targets) =
            csv::Reader::from_reader(&include_bytes!("../../../assets/saycan_tasks.csv")[..])
                .deserialize::<Row>()
                .map(|row| row.expect("the built-in task list is valid"))
                .filter(|row| row.skill == skill)
                .map(|Row { instruction, skill, object, split }| {
                    (Task { instruction, skill, split }, objects::named(&object))
                })
                .unzip();
        Self { tasks, targets }
    }

    /// What may stand beside a task's target. Training never shows a held-out object.
    pub fn distractors(&self, task: usize) -> Vec<&'static Object> {
        let held_out = self.tasks[task].split == Split::HeldOut;
        (0..self.tasks.len())
            .filter(|&other| other != task && (held_out || self.tasks[other].split == Split::Train))
            .map(|other| self.targets[other])
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pick_has_twelve_training_tasks_and_five_held_out() {
        let tasks = tasks("saycan-pick").unwrap();
        let count = |split| tasks.iter().filter(|task| task.split == split).count();
        assert_eq!((count(Split::Train), count(Split::HeldOut)), (12, 5));
    }

    #[test]
    fn an_unknown_experiment_lists_the_known_ones() {
        assert!(tasks("pick").unwrap_err().to_string().contains("saycan-pick"));
    }
}
