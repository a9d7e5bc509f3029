//! What the tests of several modules need.

use std::sync::{Arc, LazyLock};

use piqt_core::{Role, Seed, Split, Stream};

use crate::Experiment;
use crate::load::EXPERIMENTS;
use crate::object::Object;
use crate::scene::Scene;

pub fn built_in(name: &str) -> &'static Arc<Experiment> {
    static ALL: LazyLock<Vec<Arc<Experiment>>> =
        LazyLock::new(|| EXPERIMENTS.iter().map(|name| Experiment::load(name).unwrap().into()).collect());
    &ALL[EXPERIMENTS.iter().position(|other| *other == name).unwrap()]
}

pub fn task(experiment: &Experiment, instruction: &str) -> usize {
    experiment.tasks.iter().position(|task| task.instruction == instruction).unwrap()
}

/// An object of the kitchen.
pub fn object(name: &str) -> Arc<Object> {
    let kitchen = built_in("saycan-pick");
    kitchen.briefs[task(kitchen, &format!("pick {name}"))].objects[0].clone()
}

pub fn stream(seed: u64) -> Stream {
    Seed(seed).stream(Role::Simulation, 0)
}

/// Scenes of each of a split's tasks in turn.
pub fn scenes(experiment: &Experiment, split: Split, count: usize) -> Vec<Scene> {
    let Experiment { tasks, briefs, stage, robot, .. } = experiment;
    let (tasks, mut rng) = (tasks.iter().zip(briefs).filter(|(task, _)| task.split == split), stream(0));
    tasks.cycle().take(count).map(|(task, brief)| stage.draw(task, brief, robot, &mut rng).unwrap()).collect()
}
