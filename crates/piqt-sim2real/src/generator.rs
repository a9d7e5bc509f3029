//! A trained generator as a file, and as a wrapper that passes an environment's frames through it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::{Context, Env, ImageShape, Observation, Role, Seed, Spec, Step, Stream, Task, read_at_most};
use piqt_model::weights;
use piqt_train::tensor_file::{self, Format};
use serde::{Deserialize, Serialize};

use crate::frames::{Colours, download, noise, upload};
use crate::networks::{Maker, Painter};

const FORMAT: Format = Format { name: "piqt-generator", version: 1, max_mb: 64 };
const WEIGHTS: &str = "weights";

#[derive(Serialize, Deserialize)]
struct Info {
    /// The height and width that it was trained at.
    image: [usize; 2],
    step: u64,
}

/// From simulated frames to the real camera's. It runs on the CPU.
#[derive(Clone)]
pub struct Generator {
    painter: Arc<Painter>,
    size: [usize; 2],
    /// Its file.
    pub bytes: Arc<[u8]>,
}

impl Generator {
    pub(crate) fn new(image: [usize; 2], step: u64, weights: Vec<f32>) -> Result<Self> {
        let tensors = vec![(WEIGHTS.into(), vec![weights.len()], &weights[..])];
        Self::from_bytes(&tensor_file::encode(FORMAT, &Info { image, step }, tensors)?)
    }

    /// From a generator file's contents.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (Info { image, .. }, mut tensors) = tensor_file::decode(bytes, FORMAT)?;
        let mut painter =
            Painter::new(&mut Maker::new(image, None, &Device::flex())?, Colours::NEUTRAL, Colours::NEUTRAL);
        let [count] = weights::flatten(&painter).dims();
        let values = TensorData::new(tensors.take(WEIGHTS, count)?, [count]);
        weights::assign(&mut painter, &Tensor::from_data(values, &Device::flex()));
        Ok(Self { painter: painter.into(), size: image, bytes: bytes.into() })
    }

    /// From its file.
    pub fn load(path: &Path) -> Result<Self> {
        let load = || Self::from_bytes(&read_at_most(path, FORMAT.max_mb)?);
        load().with_context(|| format!("cannot load the generator {}", path.display()))
    }

    /// `rng` draws the sensor's noise.
    pub fn translate(&self, frame: &[u8], rng: &mut Stream) -> Result<Vec<u8>> {
        let frame = upload(&[frame], self.size, &Device::flex());
        download(self.painter.grain(noise(&frame, rng)) + self.painter.paint(frame))
    }
}

/// An environment whose frames pass through a generator.
pub struct Translated {
    env: Box<dyn Env>,
    generator: Generator,
    rng: Stream,
}

impl Translated {
    /// Fails if the generator serves another size of frame.
    pub fn new(env: Box<dyn Env>, generator: Generator) -> Result<Self> {
        let ([height, width], own) = (generator.size, env.spec().image);
        ensure!(
            own == ImageShape { height, width, channels: 3 },
            "the generator was trained on {height}×{width} frames, and env.image is {}×{}",
            own.height,
            own.width
        );
        Ok(Self { env, generator, rng: Seed(0).stream(Role::Grain, 0) })
    }

    fn seen(&mut self, observation: Observation) -> Result<Observation> {
        Ok(Observation { image: self.generator.translate(&observation.image, &mut self.rng)?, ..observation })
    }
}

impl Env for Translated {
    fn spec(&self) -> &Spec {
        self.env.spec()
    }

    fn tasks(&self) -> &[Task] {
        self.env.tasks()
    }

    fn reset(&mut self, task: usize, seed: u64) -> Result<(Context, Observation)> {
        self.rng = Seed(seed).stream(Role::Grain, 0);
        let (context, observation) = self.env.reset(task, seed)?;
        Ok((context, self.seen(observation)?))
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        let step = self.env.step(action)?;
        Ok(Step { observation: self.seen(step.observation)?, ..step })
    }

    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>> {
        self.env.scripted_action()
    }

    fn facts(&self) -> Vec<(&'static str, Vec<f32>)> {
        self.env.facts()
    }
}
