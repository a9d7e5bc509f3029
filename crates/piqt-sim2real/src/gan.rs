//! Training: first the detector, then two painters against two critics.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::module::Module;
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::{Role, Seed, Stream};
use piqt_model::weights;
use piqt_train::tensor_file::{self, Format};
use piqt_train::to_host;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use crate::config::{DetectorConfig, GanConfig};
use crate::detector::Detector;
use crate::frames::{Colours, Frame, download, noise, upload};
use crate::generator::Generator;
use crate::networks::{Critic, Maker, Painter};
use crate::trained::Trained;

const FORMAT: Format = Format { name: "piqt-sim2real", version: 1, max_mb: 2048 };
const DETECTOR_BATCH: usize = 16;
const DETECTOR_RATE: f64 = 4e-3;
/// The generator that is kept is a mean over about this many steps, since a GAN never settles.
const AVERAGED: u64 = 500;

/// One for each direction, named by where it leads.
#[derive(Module, Debug)]
struct Painters {
    real: Painter,
    sim: Painter,
}

#[derive(Module, Debug)]
struct Critics {
    real: Critic,
    sim: Critic,
}

/// How far training has come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    /// The detector's gradient steps.
    pub detector_step: u64,
    /// The generators' gradient steps.
    pub step: u64,
    /// Wall time over every call.
    pub seconds: f64,
}

/// One step's losses.
pub struct Losses {
    /// How far the generators are from fooling the critics.
    pub adversarial: f32,
    /// How far a frame is from itself after both translations.
    pub cycle: f32,
    /// How much translation changes what the detector finds.
    pub consistency: f32,
    /// How poorly the critics tell translations from real frames.
    pub critics: f32,
}

/// All of RetinaGAN's training state.
pub struct Gan {
    /// Whoever holds the clock keeps their `seconds`.
    pub counters: Counters,
    config: (GanConfig, DetectorConfig),
    size: [usize; 2],
    seed: Seed,
    device: Device,
    detector: Trained<Detector>,
    painters: Trained<Painters>,
    critics: Trained<Critics>,
    /// Of the weights of the painter that leads to real images.
    average: Tensor<1>,
}

impl Gan {
    /// For frames of this height and width, from a world with `kinds` of object. The images set its first colours.
    pub fn new(
        (gan, detector): (GanConfig, DetectorConfig),
        size: [usize; 2],
        kinds: usize,
        (frames, photos): (&[Frame], &[Vec<u8>]),
        seed: Seed,
        device: &Device,
    ) -> Result<Self> {
        let mut rng = seed.stream(Role::Weights, 0);
        let maker = &mut Maker::new(size, Some(&mut rng), &device.clone().autodiff())?;
        let (sim, real) = (Colours::of(frames.iter().map(|frame| &frame.image)), Colours::of(photos.iter()));
        let painters = Painters { real: Painter::new(maker, sim, real), sim: Painter::new(maker, real, sim) };
        let critics = Critics { real: Critic::new(maker), sim: Critic::new(maker) };
        Ok(Self {
            average: weights::flatten(&painters.real),
            painters: Trained::new(painters, gan.learning_rate, gan.decay_steps, 0.5),
            critics: Trained::new(critics, gan.learning_rate, gan.decay_steps, 0.5),
            detector: Trained::new(
                Detector::new(maker, kinds),
                DETECTOR_RATE,
                detector.steps.div_ceil(3),
                0.9,
            ),
            counters: Counters::default(),
            config: (gan, detector),
            size,
            seed,
            device: device.clone(),
        })
    }

    /// Whether the detector is used, and has steps left to take.
    pub fn needs_detector(&self) -> bool {
        self.config.1.weight > 0.0 && self.counters.detector_step < self.config.1.steps
    }

    /// How many frames the detector draws in all.
    pub fn detector_frames(&self) -> usize {
        DETECTOR_BATCH * self.config.1.steps as usize
    }

    /// One step of the detector, and its loss. It has to see photos too, so `frames` should vary in look.
    pub fn teach_detector(&mut self, frames: &[Frame]) -> Result<f32> {
        let taken = self.counters.detector_step;
        let frames = draw(frames, DETECTOR_BATCH, &mut self.seed.stream(Role::Learning, !taken));
        let (images, sights): (Vec<_>, Vec<_>) =
            frames.iter().map(|frame| (&frame.image[..], &frame.sights[..])).unzip();
        let detector = &self.detector.network;
        let seen = detector.see(upload(&images, self.size, &self.device));
        let loss = seen.loss(detector.target(&sights, self.size, &self.device));
        let [value] = finite([&loss])?;
        self.detector.descend(loss, taken);
        self.counters.detector_step += 1;
        Ok(value)
    }

    /// One step of the painters and one of the critics.
    pub fn step(&mut self, frames: &[Frame], photos: &[Vec<u8>]) -> Result<Losses> {
        let ((gan, DetectorConfig { weight, .. }), taken) = (self.config, self.counters.step);
        let rng = &mut self.seed.stream(Role::Learning, taken);
        let frames = Vec::from_iter(draw(frames, gan.batch, rng).iter().map(|frame| &frame.image[..]));
        let photos = Vec::from_iter(draw(photos, gan.batch, rng).iter().map(|photo| &photo[..]));
        let [sim, real] = [frames, photos].map(|images| upload(&images, self.size, &self.device));

        let (painters, critics) = (&self.painters.network, &self.critics.frozen);
        let (painted, grain) = (painters.real.paint(sim.clone()), painters.real.grain(noise(&sim, rng)));
        let (as_real, as_sim) = (painted.clone() + grain.clone(), painters.sim.paint(real.clone()));
        // Only the critic sets the grain: every other loss would be lower without any.
        let noisy = painted + grain.without_autodiff();
        let ways = [
            [sim.clone(), noisy.clone(), painters.sim.paint(noisy)],
            [real.clone(), as_sim.clone(), painters.real.paint(as_sim.clone())],
        ];
        let adversarial = critics.real.loss(as_real.clone(), 1.0) + critics.sim.loss(as_sim.clone(), 1.0);
        let both = |loss: &dyn Fn([Tensor<4>; 3]) -> Tensor<1>| loss(ways[0].clone()) + loss(ways[1].clone());
        let cycle = both(&|[original, _, cycled]| (cycled - original).abs().mean());
        let consistency = if weight > 0.0 { both(&|way| self.consistency(way)) } else { cycle.zeros_like() };

        let judged = |critic: &Critic, genuine, painted: Tensor<4>| {
            (critic.loss(genuine, 1.0) + critic.loss(painted.without_autodiff(), 0.0)) * 0.5
        };
        let critics = &self.critics.network;
        let judgement = judged(&critics.real, real, as_real) + judged(&critics.sim, sim, as_sim);
        let values = finite([&adversarial, &cycle, &consistency, &judgement])?;
        self.painters.descend(adversarial + cycle * gan.cycle_weight + consistency * weight, taken);
        self.critics.descend(judgement, taken);

        let (newest, span) = (weights::flatten(&self.painters.frozen.real), AVERAGED.min(1 + taken / 10));
        self.average = (newest - self.average.clone()) / span as f32 + self.average.clone();
        self.counters.step += 1;
        let [adversarial, cycle, consistency, critics] = values;
        Ok(Losses { adversarial, cycle, consistency, critics })
    }

    /// How differently the frozen detector sees some images, their translations, and those translated back.
    fn consistency(&self, way: [Tensor<4>; 3]) -> Tensor<1> {
        let [original, translated, cycled] = way.map(|images| self.detector.frozen.see(images));
        let (first, second) = (original.as_target(), translated.as_target());
        translated.loss(first.clone()) + (cycled.clone().loss(first) + cycled.loss(second)) * 0.5
    }

    /// The generator towards the photos, as it is now.
    pub fn generator(&self) -> Result<Generator> {
        Generator::new(self.size, self.counters.step, to_host(self.average.clone())?)
    }

    /// A photo as the simulator might have drawn it.
    pub fn as_simulated(&self, photo: &[u8]) -> Result<Vec<u8>> {
        download(self.painters.frozen.sim.paint(upload(&[photo], self.size, &self.device)))
    }

    fn state(&mut self) -> impl Iterator<Item = (String, &mut Tensor<1>)> {
        let all = self.detector.state().chain(self.painters.state()).chain(self.critics.state());
        let names = ["detector", "painters", "critics"]
            .into_iter()
            .flat_map(|part| ["weights", "moment.0", "moment.1"].map(|kind| format!("{part}.{kind}")));
        names.zip(all).chain([("average".into(), &mut self.average)])
    }

    /// Writes all that a resume needs.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        let state = self.state().map(|(name, tensor)| Ok((name, to_host(tensor.clone())?)));
        let state = state.collect::<Result<Vec<_>>>()?;
        ensure!(
            state.iter().flat_map(|part| &part.1).all(|value| value.is_finite()),
            "the weights are not finite"
        );
        let tensors = state.iter().map(|(name, values)| (name.clone(), vec![values.len()], &values[..]));
        tensor_file::write(path, FORMAT, &self.counters, tensors.collect())
    }

    /// Takes on what `save` wrote.
    pub fn restore(&mut self, path: &Path) -> Result<()> {
        let mut restore = || {
            let (counters, mut tensors) = tensor_file::read(path, FORMAT)?;
            for (name, tensor) in self.state() {
                let values = TensorData::new(tensors.take(&name, tensor.dims()[0])?, tensor.shape());
                *tensor = Tensor::from_data(values, &tensor.device());
            }
            anyhow::Ok(counters)
        };
        self.counters = restore().with_context(|| format!("cannot resume from {}", path.display()))?;
        self.detector.assign();
        self.painters.assign();
        self.critics.assign();
        Ok(())
    }
}

fn draw<'a, T>(all: &'a [T], count: usize, rng: &mut Stream) -> Vec<&'a T> {
    (0..count).map(|_| all.choose(rng).expect("there are images")).collect()
}

fn finite<const N: usize>(losses: [&Tensor<1>; N]) -> Result<[f32; N]> {
    let values = to_host(Tensor::cat(losses.map(|loss| loss.clone().without_autodiff()).into(), 0))?;
    ensure!(values.iter().all(|value| value.is_finite()), "a loss is not finite; lower gan.learning_rate");
    Ok(std::array::from_fn(|index| values[index]))
}
