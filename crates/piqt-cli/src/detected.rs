//! A world whose markers come from a command and the detector, and the count of how that went.

use std::fmt;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use piqt_core::outside::Picture;
use piqt_core::{Context, Ending, Env, Marker, Observation, Spec, Step, Task};
use piqt_sim::{Sim, SimConfig};
use serde::Serialize;

use crate::clip::enlarged;
use crate::commander::Commander;
use crate::world::World;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Count {
    pub episodes: usize,
    pub successes: usize,
}

/// Finished episodes, by what became of their commands.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    /// Each marker is inside its object's true box.
    pub found: Count,
    pub wrong: Count,
    /// These two are failures, in which the arm never moves.
    pub missed: Count,
    pub refused: Count,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { found, wrong, missed, refused } = self;
        write!(
            f,
            "the detector found the objects in {} episodes, of which {} succeeded; it marked wrong ones in {} and missed one in {}; {} commands were refused",
            found.episodes, found.successes, wrong.episodes, missed.episodes, refused.episodes
        )
    }
}

pub struct Chain {
    pub commander: Arc<Commander>,
    pub tally: Mutex<Tally>,
}

pub struct Detected {
    env: Sim,
    /// The same scenes before a camera of the detector's size. A real camera has more pixels than the policy uses.
    large: Sim,
    chain: Arc<Chain>,
    said: Option<String>,
    verdict: fn(&mut Tally) -> &mut Count,
    /// The first observation of an episode that cannot start.
    stuck: Option<Observation>,
}

impl Detected {
    pub fn new(env: Sim, world: &World, chain: Arc<Chain>) -> Result<Self> {
        let image = enlarged(world.config.image, chain.commander.detector()?.side().min(2048));
        let large = Sim::new(world.experiment.clone(), &SimConfig { image, ..world.config.clone() })?;
        Ok(Self {
            env,
            large,
            chain,
            said: world.said.clone(),
            verdict: |tally| &mut tally.found,
            stuck: None,
        })
    }

    /// The markers, or why there are none.
    fn mark(&mut self, task: usize, seed: u64) -> Result<Result<Vec<Marker>, String>> {
        let (command, commander) =
            (self.said.as_ref().unwrap_or(&self.env.tasks()[task].instruction), &self.chain.commander);
        self.verdict = |tally| &mut tally.refused;
        let Ok(reading) = commander.read(command)? else { return Ok(Err("the command was refused".into())) };
        let (truth, first) = self.large.reset(task, seed)?;
        let found = commander.find(
            &reading,
            &Picture { shape: self.large.spec().image, bytes: first.image.into() },
            first.gripper,
        )?;
        let is_on = |((marker, true_one), [left, top, right, bottom]): ((&Marker, &Marker), [f32; 4])| {
            marker.role == true_one.role
                && (left..=right).contains(&marker.x)
                && (top..=bottom).contains(&marker.y)
        };
        self.verdict = match &found {
            Ok(markers) if markers.iter().zip(&truth.markers).zip(self.large.marked_edges()?).all(is_on) => {
                |tally| &mut tally.found
            }
            Ok(_) => |tally| &mut tally.wrong,
            Err(_) => |tally| &mut tally.missed,
        };
        Ok(found.map_err(|error| error.to_string()))
    }
}

impl Env for Detected {
    fn spec(&self) -> &Spec {
        self.env.spec()
    }

    fn tasks(&self) -> &[Task] {
        self.env.tasks()
    }

    /// The context's sentence is only a caption: no policy that reads markers hears one.
    fn reset(&mut self, task: usize, seed: u64) -> Result<(Context, Observation)> {
        let (context, first) = self.env.reset(task, seed)?;
        let marked = self.mark(task, seed).context("the detector failed")?;
        self.stuck = marked.is_err().then(|| first.clone());
        let (markers, sentence) = marked
            .map_or_else(|why| (Vec::new(), why), |markers| (markers, self.said.clone().unwrap_or_default()));
        Ok((Context { markers, sentence, ..context }, first))
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        let failure = |observation| {
            Ok(Step { observation, reward: 0.0, score: 0.0, success: false, ending: Some(Ending::Truncated) })
        };
        let step = self.stuck.take().map_or_else(|| self.env.step(action), failure)?;
        if step.ending.is_some() {
            let mut tally = self.chain.tally.lock().expect("no holder panics");
            let Count { episodes, successes } = (self.verdict)(&mut tally);
            (*episodes, *successes) = (*episodes + 1, *successes + usize::from(step.success));
        }
        Ok(step)
    }

    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>> {
        self.env.scripted_action()
    }
}
