//! The environment: episodes, rewards and observations.

use anyhow::{Context as _, Result, ensure};
use glam::Vec3;
use piqt_core::{Context, Ending, Env, ImageShape, Marker, Observation, Role, Seed, Spec, Step, Task};

use crate::arm;
use crate::config::{Marked, SimConfig};
use crate::control::{self, ACTION_DIM, STATE_DIM};
use crate::experiment::Experiment;
use crate::explorer::Explorer;
use crate::physics::{Item, Physics};
use crate::robot::{ROBOT, Tool};
use crate::scene::{Scene, TARGET};
use crate::view::View;

/// How far a picked object must rise.
const LIFT: f32 = 0.08;
/// The parts of an episode that have random streams of their own.
const SCENE_STREAM: u64 = 0;
const EXPLORER_STREAM: u64 = 1;

/// The simulated kitchen.
pub struct Sim {
    config: SimConfig,
    experiment: &'static Experiment,
    spec: Spec,
    episode: Option<Episode>,
}

struct Episode {
    base: Vec3,
    physics: Physics,
    view: View,
    explorer: Explorer,
    steps: usize,
    ended: bool,
}

impl Sim {
    pub fn new(experiment: &str, config: &SimConfig) -> Result<Self> {
        config.validate()?;
        let [height, width] = config.image;
        let image = ImageShape { height, width, channels: 3 };
        let spec = Spec { image, state_dim: STATE_DIM, action_dim: ACTION_DIM, marker_roles: 1 };
        Ok(Self { config: config.clone(), experiment: Experiment::named(experiment)?, spec, episode: None })
    }
}

impl Env for Sim {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn tasks(&self) -> &[Task] {
        &self.experiment.tasks
    }

    fn reset(&mut self, task: usize, seed: u64) -> Result<(Context, Observation)> {
        let count = self.tasks().len();
        ensure!(task < count, "there is no task {task}: this experiment has {count}");
        let stream = |part| Seed(seed).stream(Role::Simulation, part);
        let (target, distractors) = (self.experiment.targets[task], self.experiment.distractors(task));
        let Scene { objects, base, light } = Scene::draw(target, &distractors, &mut stream(SCENE_STREAM));
        let physics = Physics::new(&objects, Tool { position: base + ROBOT.home, yaw: 0.0 });
        let layers = self.episode.take().map(|last| last.view.into_layers()).unwrap_or_default();
        let view = View::new(self.config.image, base, light, &physics.items, layers);
        let centre = view.locate(match self.config.marked {
            Marked::Target => &physics.items[TARGET],
            Marked::Distractor => &physics.items[TARGET + 1],
        });
        let explorer = Explorer::new(self.config.explorer_noise, stream(EXPLORER_STREAM));
        let episode = self.episode.insert(Episode { base, physics, view, explorer, steps: 0, ended: false });
        Ok((Context { markers: vec![Marker { role: 0, x: centre.x, y: centre.y }] }, episode.observe()))
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        let episode = self.episode.as_mut().filter(|episode| !episode.ended);
        let episode = episode.context("no episode is running: reset the environment before a step")?;
        let mut action: [f32; ACTION_DIM] = action
            .try_into()
            .ok()
            .with_context(|| format!("an action has {ACTION_DIM} values, not {}", action.len()))?;
        ensure!(action.iter().all(|value| value.is_finite()), "the action {action:?} is not finite");

        let tool = episode.tool();
        control::bounds(tool).clip(&mut action);
        let (goal, close) = control::decode(tool, action);
        let sound = episode.physics.advance(arm::furthest_reachable(tool, goal).shifted(episode.base), close);
        episode.steps += 1;

        let success = sound && picked(&episode.physics.items);
        let ending = if !sound {
            Some(Ending::Diverged)
        } else if success {
            Some(Ending::Terminated)
        } else {
            (episode.steps >= self.config.max_steps).then_some(Ending::Truncated)
        };
        episode.ended = ending.is_some();
        Ok(Step { observation: episode.observe(), reward: f32::from(success), success, ending })
    }

    fn scripted_action(&mut self) -> Option<Vec<f32>> {
        let episode = self.episode.as_mut()?;
        let mut action = episode.explorer.act(&episode.physics);
        control::bounds(episode.tool()).clip(&mut action);
        Some(action.to_vec())
    }
}

impl Episode {
    /// The gripper's pose in the base frame.
    fn tool(&self) -> Tool {
        self.physics.tool().shifted(-self.base)
    }

    fn observe(&mut self) -> Observation {
        Observation {
            image: self.view.render(&self.physics),
            state: control::state(self.tool(), self.physics.opening(), self.physics.closing).to_vec(),
            bounds: control::bounds(self.tool()),
        }
    }
}

/// The target is held high enough, and nothing else is held or has come up with it.
fn picked(items: &[Item]) -> bool {
    items.iter().enumerate().all(|(index, item)| {
        let lifted = item.rise() >= LIFT;
        if index == TARGET { item.held && lifted } else { !item.held && !lifted }
    })
}

#[cfg(test)]
mod tests;
