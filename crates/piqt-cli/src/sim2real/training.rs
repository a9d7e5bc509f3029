//! `piqt sim2real train`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use piqt_bench::Workload;
use piqt_core::{Role, Seed, in_range, say, write_atomically};
use piqt_sim2real::{Frame, Gan, Generator, Losses, displacements, validate};
use piqt_text::Sentences;
use serde_json::json;

use super::frames::{self, Purpose};
use super::settings::{FILE, Settings};
use super::{GENERATOR, photos, sheet};
use crate::args::GanArgs;
use crate::interrupt::{self, interrupted};
use crate::world::World;
use crate::{config, device, folder, progress};

const STATE: &str = "state.safetensors";
const SHEET: &str = "sheet.png";
const MINUTES: f64 = 10.0;
/// The most of `--minutes` that the detector takes, so that a short call still leaves a generator.
const DETECTOR_SHARE: f64 = 0.3;
const SAVE_SECONDS: f64 = 60.0;
/// How many frames the generator learns from, the detector does, and the displacement is measured on.
const FRAMES: [usize; 3] = [3000, 8000, 200];

struct Training {
    gan: Gan,
    folder: PathBuf,
    world: World,
    seed: Seed,
    photos: Vec<Vec<u8>>,
    /// Frames that no gradient step sees.
    unseen: Vec<Frame>,
}

pub fn train(args: &GanArgs) -> Result<()> {
    let minutes = in_range("--minutes", args.minutes.unwrap_or(MINUTES), 0.0..=1e7)?;
    let settings = args.resume.as_deref().map_or_else(|| Settings::given(args), Settings::stored)?;
    let held = args.resume.as_deref().map(folder::lock).transpose()?;
    let sentences = Sentences::new(args.encoder.folder.as_deref())?;
    let (world, seed) =
        (World::new(&settings.experiment, settings.env.clone(), &sentences)?, Seed(settings.seed));
    let workload = || Workload::new("laptop", config::from_settings(&[])?, &world.spec()?);
    let (size, device) = (world.config.image, device::choose(args.device, workload)?.device);
    validate(settings.gan, settings.detector, size)?;
    let photos = photos::read(&settings.real, size)?;
    let (unseen, kinds) =
        (frames::gather(&world, seed, Purpose::Measuring, FRAMES[2])?, world.experiment.kinds());
    let mut gan =
        Gan::new((settings.gan, settings.detector), size, kinds, (&unseen, &photos), seed, &device)?;
    let (folder, _lock) = match args.resume.clone().zip(held) {
        Some((folder, lock)) => gan.restore(&folder.join(STATE)).map(|()| (folder, lock))?,
        None => folder::create(args.out.as_deref(), "sim2real", (FILE, &settings), |path| {
            gan.save(&path.join(STATE))
        })?,
    };
    interrupt::catch()?;
    say!("folder: {}", folder.display());
    let started = Instant::now();
    let mut training = Training { gan, folder, world, seed, photos, unseen };
    let done = |step| {
        args.steps.map_or(started.elapsed().as_secs_f64() / (60.0 * minutes), |all| step as f64 / all as f64)
    };
    training.learn(started, &done).with_context(|| {
        format!("training stopped, and {} keeps its last good state", training.folder.display())
    })?;
    training.report(args.json)
}

impl Training {
    /// `done` is the share of the budget that is spent by a step. It is NaN if there is no budget at all.
    fn learn(&mut self, started: Instant, done: &dyn Fn(u64) -> f64) -> Result<()> {
        let bar = progress::bar(true);
        let (before, mut saved) = (self.gan.counters.seconds, 0.0);
        let (mut labelled, mut plain) = (Vec::new(), Vec::new());
        while !interrupted() && done(self.gan.counters.step) < 1.0 {
            let is_detector = self.gan.needs_detector() && done(self.gan.counters.step) < DETECTOR_SHARE;
            let (frames, purpose, count) = match is_detector {
                true => (&mut labelled, Purpose::Detector, FRAMES[1].min(self.gan.detector_frames())),
                false => (&mut plain, Purpose::Generator, FRAMES[0]),
            };
            if frames.is_empty() {
                *frames = frames::gather(&self.world, self.seed, purpose, count)?;
            }
            bar.set_message(if is_detector {
                let loss = self.gan.teach_detector(frames)?;
                format!("the detector's step {}, loss {loss:.3}", self.gan.counters.detector_step)
            } else {
                let Losses { adversarial, cycle, consistency, critics } = self.gan.step(frames, &self.photos)?;
                let step = self.gan.counters.step;
                format!("step {step}, losses: adversarial {adversarial:.2}, cycle {cycle:.3}, consistency {consistency:.3}, critics {critics:.2}")
            });
            bar.set_position((progress::TICKS * done(self.gan.counters.step)) as u64);
            let seconds = started.elapsed().as_secs_f64();
            self.gan.counters.seconds = before + seconds;
            if seconds - saved >= SAVE_SECONDS {
                saved = self.save().map(|()| seconds)?;
                bar.is_hidden().then(|| say!("{}", bar.message()));
            }
        }
        self.save()
    }

    fn translated(&self, generator: &Generator, count: usize) -> Result<Vec<Vec<u8>>> {
        let rng = &mut self.seed.stream(Role::Grain, 0);
        self.unseen.iter().take(count).map(|frame| generator.translate(&frame.image, rng)).collect()
    }

    /// There is no generator until it has taken a step, so that nobody trains through an untrained one.
    fn save(&mut self) -> Result<()> {
        self.gan.save(&self.folder.join(STATE))?;
        if self.gan.counters.step == 0 {
            return Ok(());
        }
        let generator = self.gan.generator()?;
        write_atomically(&self.folder.join(GENERATOR), |out| Ok(out.write_all(&generator.bytes)?))?;
        let photos =
            Vec::from_iter(self.photos.iter().step_by(self.photos.len().div_ceil(sheet::COLUMNS)).cloned());
        let rows = [
            ("simulated", self.unseen.iter().take(sheet::COLUMNS).map(|frame| frame.image.clone()).collect()),
            ("the same, translated", self.translated(&generator, sheet::COLUMNS)?),
            ("photos", photos.clone()),
            (
                "the same, translated",
                photos.iter().map(|photo| self.gan.as_simulated(photo)).collect::<Result<_>>()?,
            ),
        ];
        sheet::write(rows, self.world.config.image, &self.folder.join(SHEET))
    }

    fn report(&self, json: bool) -> Result<()> {
        let (counters, folder) = (self.gan.counters, self.folder.display());
        if counters.step == 0 {
            let text = format!(
                "stopped before the generator's first step; go on with `piqt sim2real train --resume {folder}`"
            );
            return crate::print(json, &json!({"step": 0, "seconds": counters.seconds}), text);
        }
        let pairs = self.unseen.iter().zip(self.translated(&self.gan.generator()?, usize::MAX)?);
        let moved = Vec::from_iter(
            pairs.flat_map(|(frame, after)| displacements(frame, &after, self.world.config.image)),
        );
        let mean = moved.iter().sum::<f32>() / moved.len() as f32;
        let [generator, sheet] = [GENERATOR, SHEET].map(|name| self.folder.join(name).display().to_string());
        let text = format!(
            "step {}: objects move by {mean:.2} pixels on average\nsheet:     {sheet}\ngenerator: {generator}",
            counters.step
        );
        let value = json!({
            "step": counters.step, "seconds": counters.seconds, "displacement": mean, "generator": generator, "sheet": sheet,
        });
        crate::print(json, &value, text)
    }
}
