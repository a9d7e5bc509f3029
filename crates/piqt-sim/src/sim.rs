//! The environment: episodes, rewards and observations.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use glam::{Vec2, Vec3};
use piqt_core::{
    Bounds, Context, Ending, Env, ImageShape, Marker, Observation, Role, Seed, Sight, Spec, Step, Task,
};
use rand::seq::IndexedRandom;

use crate::config::{Control, Marked, SimConfig};
use crate::control::{self, ACTION_DIM, Action, STATE_DIM};
use crate::experiment::{Brief, Experiment, Told};
use crate::explorer::Explorer;
use crate::goal::{self, ROLES, TARGET};
use crate::look::Appearance;
use crate::motion::{TICK_SECONDS, TICKS};
use crate::robot::Robot;
use crate::scene::Scene;
use crate::solid::Solid;
use crate::view::View;

/// The parts of an episode that have random streams of their own.
const SCENE_STREAM: u64 = 0;
const EXPLORER_STREAM: u64 = 1;
const WORDING_STREAM: u64 = 2;
const LOOK_STREAM: u64 = 3;

/// One copy of an experiment's world.
pub struct Sim {
    config: SimConfig,
    experiment: Arc<Experiment>,
    spec: Spec,
    episode: Option<Episode>,
}

struct Episode {
    task: usize,
    scene: Scene,
    view: View,
    explorer: Explorer,
    previous: Action,
    steps: usize,
    ended: bool,
}

impl Sim {
    /// A task that is told by language has its sentence in its context, but no embedding of it.
    pub fn new(experiment: Arc<Experiment>, config: &SimConfig) -> Result<Self> {
        config.validate()?;
        let [height, width] = config.image;
        let (markers, marker_roles) = if experiment.told == Told::Image { (2, ROLES) } else { (0, 0) };
        let spec = Spec {
            image: ImageShape { height, width, channels: 3 },
            state_dim: STATE_DIM,
            action_dim: ACTION_DIM,
            markers,
            marker_roles,
            embedding_dim: 0,
            locates_gripper: true,
        };
        Ok(Self { config: config.clone(), experiment, spec, episode: None })
    }

    /// A [step](Env::step) that draws no frame, and so is faster. Only success terminates an episode.
    pub fn advance(&mut self, action: &[f32]) -> Result<Option<Ending>> {
        let episode = self.episode.as_mut().filter(|episode| !episode.ended);
        let episode = episode.context("no episode is running: reset the environment before a step")?;
        let mut action: Action = action
            .try_into()
            .ok()
            .with_context(|| format!("an action has {ACTION_DIM} values, not {}", action.len()))?;
        ensure!(action.iter().all(|value| value.is_finite()), "the action {action:?} is not finite");

        let (robot, brief) = (&self.experiment.robot, &self.experiment.briefs[episode.task]);
        episode.bounds(robot).clip(&mut action);
        let control = self.config.control.unwrap_or(self.experiment.control);
        let latency = if control == Control::Blocking { 0.0 } else { self.config.latency };
        let sound = episode.act(robot, action, control, (latency / TICK_SECONDS).round() as usize);

        let ending = if !sound {
            Some(Ending::Diverged)
        } else if brief.goal.is_met(&episode.scene.physics.items) {
            Some(Ending::Terminated)
        } else {
            (episode.steps >= self.config.max_steps.unwrap_or(brief.max_steps)).then_some(Ending::Truncated)
        };
        episode.ended = ending.is_some();
        Ok(ending)
    }

    /// What is seen now.
    pub fn observe(&mut self) -> Result<Observation> {
        Ok(self.episode.as_mut().context("no episode has begun")?.observe(&self.experiment.robot))
    }

    /// Each marker's role, and the box whose centre it is on.
    fn marked(&self, brief: &Brief, scene: &Scene, view: &View) -> Result<Vec<(goal::Role, [Vec2; 2])>> {
        let items = &scene.physics.items;
        let marked = match self.config.marked {
            Marked::Target => &items[TARGET],
            Marked::Distractor => items
                .get(brief.objects.len())
                .context("env.marked is `distractor`, but the scene has none")?,
        };
        let target = (brief.goal.role(), view.bounds(marked.parts().map(|part| part.solid)));
        let destination =
            brief.goal.destination(items).map(|solids| (goal::Role::Destination, view.bounds(solids)));
        Ok([target].into_iter().chain(destination).collect())
    }

    /// The edges of the things that the markers stand for, as in a [`Sight`]. A detector is judged by them.
    pub fn marked_edges(&self) -> Result<Vec<[f32; 4]>> {
        let Episode { task, scene, view, .. } = self.episode.as_ref().context("no episode has begun")?;
        let marked = self.marked(&self.experiment.briefs[*task], scene, view)?;
        Ok(marked.into_iter().map(|(_, corners)| edges(corners)).collect())
    }

    /// The objects that show in the last frame, and the gripper. A detector learns from them.
    pub fn sights(&self) -> Vec<Sight> {
        let Some(Episode { scene: Scene { physics, .. }, view, .. }) = &self.episode else {
            return Vec::new();
        };
        let objects = physics.items.iter().filter(|item| view.shows(&item.main_body())).map(|item| Sight {
            kind: Some(self.experiment.kind(&item.object)),
            edges: edges(view.bounds(item.parts().map(|part| part.solid))),
        });
        let gripper = edges(view.bounds(physics.gripper_parts().map(|part| part.solid)));
        objects.chain([Sight { kind: None, edges: gripper }]).collect()
    }
}

fn edges([low, high]: [Vec2; 2]) -> [f32; 4] {
    [low.x, low.y, high.x, high.y]
}

impl Env for Sim {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn tasks(&self) -> &[Task] {
        &self.experiment.tasks
    }

    fn reset(&mut self, task: usize, seed: u64) -> Result<(Context, Observation)> {
        let Experiment { tasks, briefs, stage, robot, told, .. } = &*self.experiment;
        ensure!(task < tasks.len(), "there is no task {task}: this experiment has {}", tasks.len());
        let (brief, instruction) = (&briefs[task], &tasks[task].instruction);
        let stream = |part| Seed(seed).stream(Role::Simulation, part);
        let scene = stage.draw(&tasks[task], brief, robot, &mut stream(SCENE_STREAM))?;
        let layers = self.episode.take().map(|last| last.view.into_layers()).unwrap_or_default();
        let look = Appearance::new(&self.config, robot.camera, &scene, &mut stream(LOOK_STREAM));
        let view = View::new(self.config.image, &self.experiment, &scene, look, layers);

        let mut context = Context::default();
        if *told == Told::Image {
            let marker = |(role, [low, high]): (goal::Role, [Vec2; 2])| {
                let Vec2 { x, y } = low.midpoint(high);
                Marker { role: role as usize, x, y }
            };
            context.markers = self.marked(brief, &scene, &view)?.into_iter().map(marker).collect();
        } else {
            let sentence = brief.wordings(self.config.wordings).choose(&mut stream(WORDING_STREAM));
            context.sentence =
                sentence.with_context(|| format!("`{instruction}` has no held_out_wordings"))?.clone();
        }
        let explorer =
            Explorer::new(self.config.explorer_noise * brief.explorer_noise, stream(EXPLORER_STREAM));
        let episode =
            Episode { task, scene, view, explorer, previous: Action::default(), steps: 0, ended: false };
        Ok((context, self.episode.insert(episode).observe(robot)))
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        let ending = self.advance(action)?;
        let success = ending == Some(Ending::Terminated);
        let reward = f32::from(success);
        Ok(Step { observation: self.observe()?, reward, score: reward, success, ending })
    }

    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>> {
        let (episode, robot) =
            (self.episode.as_mut().context("no episode has begun")?, &self.experiment.robot);
        let mut action =
            episode.explorer.act(&self.experiment.briefs[episode.task].goal, &episode.scene, robot);
        episode.bounds(robot).clip(&mut action);
        Ok(Some(action.to_vec()))
    }

    fn facts(&self) -> Vec<(&'static str, Vec<f32>)> {
        let Some(Episode { scene: Scene { physics, base, .. }, .. }) = &self.episode else {
            return Vec::new();
        };
        let (target, space) = (&physics.items[TARGET], &self.experiment.robot.workspace);
        // The few targets that fall off the surface would otherwise be all the variance.
        let position = (target.centre() - *base).clamp(space.low, space.high);
        vec![
            ("target_position", position.to_array().into()),
            ("target_from_gripper", (position + *base - physics.tool().position).to_array().into()),
            ("target_heading", target.heading().unwrap_or_default().to_array().into()),
            ("target_tilt", vec![target.tilt()]),
            ("held", vec![target.held.into()]),
        ]
    }
}

impl Episode {
    /// Runs the last action through the latency, then this one, from wherever that leaves the gripper,
    /// until the next observation. False if the simulation broke down.
    fn act(&mut self, robot: &Robot, action: Action, control: Control, latency: usize) -> bool {
        let Scene { physics, base, .. } = &mut self.scene;
        (self.previous, self.steps) = (action, self.steps + 1);
        if !physics.run(latency) {
            return false;
        }
        let tool = physics.tool().shifted(-*base);
        let (goal, close) = control::decode(tool, action);
        let goal = robot.arm.furthest_reachable(tool, robot.workspace.nearest(goal));
        physics.motion = physics.motion.then(physics.tool(), goal.shifted(*base), close, control);
        physics.run(TICKS - latency)
    }

    fn bounds(&self, robot: &Robot) -> Bounds {
        control::bounds(&robot.workspace, self.scene.physics.expected_tool().shifted(-self.scene.base))
    }

    fn observe(&mut self, robot: &Robot) -> Observation {
        let Scene { physics, base, .. } = &self.scene;
        let goal = if physics.motion.is_running() { physics.motion.to } else { physics.tool() };
        let [tool, goal] = [physics.tool(), goal].map(|tool| tool.shifted(-*base));
        Observation {
            image: self.view.render(robot, &self.scene, self.steps as u64 + 1),
            state: control::state(robot, tool, physics.opening(), self.previous, goal),
            gripper: Some(self.view.locate([Solid::cuboid(Vec3::ZERO, physics.tool().position)]).into()),
            bounds: self.bounds(robot),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
