//! A world and its tasks, as loaded from an experiment's files.

use std::path::PathBuf;
use std::sync::Arc;

use piqt_core::{Split, Task};
use serde::Deserialize;

use crate::config::Control;
use crate::goal::Goal;
use crate::object::Object;
use crate::robot::Robot;
use crate::scene::Stage;

/// What tells the policy its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Told {
    /// Markers on the first frame.
    Image,
    /// A sentence alone.
    Language,
}

/// A world's stage, robot, objects and tasks, loaded and checked.
pub struct Experiment {
    /// In the order that `Env::reset` indexes them.
    pub tasks: Vec<Task>,
    /// The control mode that it has unless `env.control` says otherwise.
    pub control: Control,
    /// The user's own files that it was read from, the main one first, with their contents.
    pub files: Vec<(PathBuf, Arc<[u8]>)>,
    /// Every object, by name.
    pub(crate) objects: Vec<(String, Arc<Object>)>,
    pub(crate) told: Told,
    pub(crate) robot: Robot,
    pub(crate) stage: Stage,
    /// One a task.
    pub(crate) briefs: Vec<Brief>,
}

/// What the simulator knows of a task.
pub(crate) struct Brief {
    pub goal: Goal,
    /// The target, then any landmark.
    pub objects: Vec<Arc<Object>>,
    /// The name of a place's zone.
    pub zone: Option<String>,
    /// What may stand beside them. Tasks of one split share it.
    pub pool: Arc<[Arc<Object>]>,
    pub max_steps: usize,
    /// The standard deviation of the explorer's noise in its noisiest episodes.
    pub explorer_noise: f32,
    /// The ways to say it in training, and those kept from training.
    pub wordings: [Vec<String>; 2],
}

impl Brief {
    pub fn wordings(&self, split: Split) -> &[String] {
        &self.wordings[usize::from(split == Split::HeldOut)]
    }
}

impl Experiment {
    /// How many objects it defines.
    pub fn kinds(&self) -> usize {
        self.objects.len()
    }

    pub(crate) fn kind(&self, object: &Arc<Object>) -> usize {
        self.objects.iter().position(|(_, own)| Arc::ptr_eq(own, object)).expect("it is one of its objects")
    }

    /// The names of a task's target, and of any landmark or zone.
    pub fn names(&self, task: usize) -> impl Iterator<Item = &str> {
        let Brief { objects, zone, .. } = &self.briefs[task];
        objects.iter().map(|object| self.objects[self.kind(object)].0.as_str()).chain(zone.as_deref())
    }

    /// The sentences of a split that can tell a task, or none if markers do.
    pub fn sentences(&self, task: usize, split: Split) -> &[String] {
        self.briefs[task].wordings(split)
    }

    /// Every sentence that an episode can start with.
    pub fn all_sentences(&self) -> impl Iterator<Item = &str> {
        let of_task = move |task| {
            [Split::Train, Split::HeldOut].into_iter().flat_map(move |split| self.sentences(task, split))
        };
        (0..self.tasks.len()).flat_map(of_task).map(String::as_str)
    }
}
