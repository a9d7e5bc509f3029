//! Environments small enough to be learned in seconds.

use std::sync::Arc;

use anyhow::Result;
use burn::tensor::Device;
use piqt_core::{
    Bounds, Context, Ending, Env, ImageShape, Marker, Observation, Spec, Split, Square, Step, Task,
};
use piqt_train::{Config, Round, Trainer};
use rand::RngExt;

use crate::support::stream;

const IMAGE: ImageShape = ImageShape { height: 16, width: 24, channels: 3 };

pub trait Game: Default + Send + 'static {
    const ACTIONS: usize;
    const MARKERS: usize;
    const MAX_STEPS: usize;
    /// The size of a sentence's embedding.
    const WORDS: usize = 0;

    fn start(&mut self, seed: u64) -> Context;
    /// Whether the action won.
    fn play(&mut self, action: &[f32]) -> bool;
    /// The centre of each dot in the picture, from 0 to 1 across and down.
    fn dots(&self) -> Vec<[f32; 2]>;

    /// Whether the simulation has broken down.
    fn is_broken(&self) -> bool {
        false
    }

    fn observe(&self) -> Observation {
        let mut image = vec![0; IMAGE.bytes()];
        for [x, y] in self.dots() {
            let square = Square { x: x * IMAGE.width as f32, y: y * IMAGE.height as f32, side: 3.0 };
            for (row, column, covered) in square.pixels(IMAGE.height, IMAGE.width) {
                image[3 * (row * IMAGE.width + column)..][..3].fill((255.0 * covered) as u8);
            }
        }
        // The state says nothing, so all must be learned from pixels.
        Observation { image, state: vec![0.0], gripper: None, bounds: Bounds::full(Self::ACTIONS) }
    }
}

/// A positive action moves one cell on, any other stays. Leaving the last cell wins.
#[derive(Default)]
pub struct Corridor(pub usize);

impl Corridor {
    pub const CELLS: usize = 3;
}

impl Game for Corridor {
    const ACTIONS: usize = 1;
    const MARKERS: usize = 0;
    /// Short enough that many episodes run out of time, whose values must not count that as failure.
    const MAX_STEPS: usize = 2;

    fn start(&mut self, seed: u64) -> Context {
        self.0 = stream(seed).random_range(0..Self::CELLS);
        Context::default()
    }

    fn play(&mut self, action: &[f32]) -> bool {
        self.0 += usize::from(action[0] > 0.0);
        self.0 == Self::CELLS
    }

    fn dots(&self) -> Vec<[f32; 2]> {
        vec![[0.15 + 0.2 * self.0 as f32, 0.5]]
    }
}

/// Point at the marked one of two dots, in one try.
#[derive(Default)]
pub struct Pointing([[f32; 2]; 2]);

impl Game for Pointing {
    const ACTIONS: usize = 2;
    const MARKERS: usize = 1;
    const MAX_STEPS: usize = 1;

    fn start(&mut self, seed: u64) -> Context {
        let mut rng = stream(seed);
        self.0 = [(); 2].map(|()| [(); 2].map(|()| rng.random_range(0.1..0.9)));
        Context { markers: vec![Marker { role: 0, x: self.0[0][0], y: self.0[0][1] }], ..Context::default() }
    }

    fn play(&mut self, action: &[f32]) -> bool {
        action.iter().zip(self.0[0]).all(|(value, goal)| (value / 2.0 + 0.5 - goal).abs() < 0.15)
    }

    fn dots(&self) -> Vec<[f32; 2]> {
        self.0.into()
    }
}

/// Point at the left or the right dot, as a one-hot sentence says.
#[derive(Default)]
pub struct Naming(Pointing);

impl Game for Naming {
    const ACTIONS: usize = 2;
    const MARKERS: usize = 0;
    const MAX_STEPS: usize = 1;
    const WORDS: usize = 2;

    fn start(&mut self, seed: u64) -> Context {
        let mut rng = stream(seed);
        let right = rng.random_bool(0.5);
        self.0.0 = [right, !right].map(|right| [if right { 0.8 } else { 0.2 }, rng.random_range(0.1..0.9)]);
        Context { embedding: vec![f32::from(right), f32::from(!right)], ..Context::default() }
    }

    fn play(&mut self, action: &[f32]) -> bool {
        self.0.play(action)
    }

    fn dots(&self) -> Vec<[f32; 2]> {
        self.0.dots()
    }
}

/// A corridor whose simulation breaks down in the middle cell.
#[derive(Default)]
pub struct Brittle(Corridor);

impl Game for Brittle {
    const ACTIONS: usize = 1;
    const MARKERS: usize = 0;
    const MAX_STEPS: usize = 2;

    fn start(&mut self, seed: u64) -> Context {
        self.0.start(seed)
    }

    fn play(&mut self, action: &[f32]) -> bool {
        self.0.play(action)
    }

    fn dots(&self) -> Vec<[f32; 2]> {
        self.0.dots()
    }

    fn is_broken(&self) -> bool {
        self.0.0 == 1
    }
}

struct World<G> {
    game: G,
    steps: usize,
    spec: Spec,
    tasks: [Task; 1],
}

impl<G: Game> Env for World<G> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn reset(&mut self, _: usize, seed: u64) -> Result<(Context, Observation)> {
        self.steps = 0;
        Ok((self.game.start(seed), self.game.observe()))
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        self.steps += 1;
        let success = self.game.play(action);
        let ending = if self.game.is_broken() {
            Some(Ending::Diverged)
        } else if success {
            Some(Ending::Terminated)
        } else {
            (self.steps == G::MAX_STEPS).then_some(Ending::Truncated)
        };
        let reward = f32::from(success);
        Ok(Step { observation: self.game.observe(), reward, score: reward, success, ending })
    }
}

pub fn trainer<G: Game>(mut config: Config) -> Trainer {
    // As for any outside environment.
    (config.model.ceb_form, config.ceb.weight) = (piqt_model::CebForm::Paper, 0.001);
    let make = || {
        let spec = Spec {
            image: IMAGE,
            state_dim: 1,
            action_dim: G::ACTIONS,
            markers: G::MARKERS,
            marker_roles: G::MARKERS,
            embedding_dim: G::WORDS,
            locates_gripper: false,
        };
        let tasks = [Task { instruction: "win".into(), skill: "play".into(), split: Split::Train }];
        Ok(Box::new(World { game: G::default(), steps: 0, spec, tasks }) as Box<dyn Env>)
    };
    Trainer::new(config, piqt_train::Supply::native(Arc::new(make)).unwrap(), &Device::flex()).unwrap()
}

/// Trains up to gradient step `step`, and returns the last round.
pub fn train_to(trainer: &mut Trainer, step: u64) -> Round {
    loop {
        let round = trainer.round(step - trainer.counters.step, u64::MAX, &|| false).unwrap();
        if trainer.counters.step == step {
            return round;
        }
    }
}
