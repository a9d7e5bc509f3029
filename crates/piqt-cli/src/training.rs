//! A run that this process is training: how it starts or resumes, and its loop.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use piqt_bench::Workload;
use piqt_core::outside::Interface;
use piqt_kernels::is_cpu;
use piqt_text::Sentences;
use piqt_train::{Config, PolicyInfo, Trainer};

use crate::args::DeviceArg;
use crate::engine::Engine;
use crate::interrupt::interrupted;
use crate::log::Log;
use crate::measure::summary;
use crate::place::Place;
use crate::progress::{Budget, Progress};
use crate::run_folder::{self, RunFolder, load_policy};
use crate::sim2real::GENERATOR;
use crate::{device, supply, world};

/// What a run needs of the machine.
pub struct Means {
    pub device: DeviceArg,
    /// How many of that kind.
    pub devices: usize,
    pub sentences: Arc<Sentences>,
}

pub struct Training {
    pub trainer: Trainer,
    pub place: Option<Place>,
    pub folder: RunFolder,
    pub log: Log,
    pub engine: Box<dyn Engine>,
}

impl Means {
    /// `stored` and `trained` are as for [`supply::gather`].
    fn trainer(
        &self,
        config: Config,
        place: Option<&Place>,
        stored: Option<Interface>,
        trained: Option<&PolicyInfo>,
    ) -> Result<Trainer> {
        let supply = supply::gather(&config, place, &self.sentences, stored, trained)?;
        let workload = Workload::new(&config.preset, config.clone(), &supply.interface.spec)?;
        let (batch, devices) = (config.learner.batch, self.devices);
        ensure!(
            config.learner.passes() >= devices,
            "{devices} devices need a pass each; set learner.micro_batch to a divisor of learner.batch that is at most {}",
            batch / devices
        );
        let chosen = device::choose(self.device, || Ok(workload))?;
        let mut trainer = Trainer::new(config, supply, &chosen.device)?;
        trainer.learning.learner.helpers = chosen.others(devices - 1)?;
        Ok(trainer)
    }
}

impl Training {
    pub fn start(
        mut config: Config,
        out: Option<&Path>,
        means: &Means,
        mut engine: Box<dyn Engine>,
    ) -> Result<Self> {
        let generator = world::generator(&config.sim2real)?;
        if generator.is_some() {
            // It goes by its copy in the run's folder.
            config.sim2real.generator = GENERATOR.into();
        }
        let (experiment, gym) = (config.experiment.as_deref(), config.gym.as_deref());
        let place = Place::open(experiment, gym, &config.env, generator, &means.sentences)?;
        let experiment = place.as_ref().and_then(Place::world).map(|world| &*world.experiment);
        config.env = place.as_ref().map_or(Ok(config.env), Place::settings)?;
        // A user's own experiment goes by the path of its copy, from the run's folder.
        config.experiment =
            experiment.and_then(|own| run_folder::copies(own).into_iter().next()).or(config.experiment);
        let init = config.init.clone();
        let policy = init.as_ref().map(Path::new).map(load_policy).transpose()?;
        let mut trainer =
            means.trainer(config, place.as_ref(), None, policy.as_ref().map(|policy| &policy.info))?;
        if let Some((path, policy)) = init.zip(policy) {
            trainer.start_from(&policy).with_context(|| format!("cannot start from {path}"))?;
        }
        // The folder comes last, so that a mistake leaves nothing behind.
        let folder = RunFolder::create(out, &mut trainer, place.as_ref().and_then(Place::world))?;
        engine.begin(&mut trainer, place.as_ref(), &folder, false)?;
        Ok(Self { log: Log::open(&folder.path, trainer.counters)?, trainer, place, folder, engine })
    }

    pub fn resume(
        folder: RunFolder,
        config: Config,
        means: &Means,
        mut engine: Box<dyn Engine>,
    ) -> Result<Self> {
        let place = run_folder::place(&folder.path, &config, &means.sentences)?;
        let mut trainer =
            means.trainer(config, place.as_ref(), Some(run_folder::interface(&folder.path)?), None)?;
        engine.begin(&mut trainer, place.as_ref(), &folder, true)?;
        Ok(Self { log: Log::open(&folder.path, trainer.counters)?, trainer, place, folder, engine })
    }

    /// The command that goes on with `budget`, of which this call has taken so long.
    pub fn resumption(&self, budget: Budget, taken: Duration) -> String {
        format!(
            "`piqt {} --resume {} {}`",
            self.engine.command(),
            self.folder.path.display(),
            budget.rest(taken)
        )
    }

    /// Trains until the budget is spent or Ctrl-C is pressed, and saves the run. `shown` is whether progress is.
    pub fn learn(&mut self, budget: Budget, shown: bool) -> Result<()> {
        let started = Instant::now();
        // Burn reports some of a GPU's failures by panicking, perhaps half way through a step.
        let learned = catch_unwind(AssertUnwindSafe(|| self.rounds(budget, shown)));
        let device = self.trainer.learning.updater.first.device();
        let path = self.folder.path.display().to_string();
        if !is_cpu(&device) && !matches!(catch_unwind(AssertUnwindSafe(|| device.sync())), Ok(Ok(()))) {
            bail!(
                "the GPU stopped working, and {path} keeps its last checkpoint; go on with {}, and add `--device cpu` if the GPU does not come back",
                self.resumption(budget, started.elapsed())
            );
        }
        let learned = learned.unwrap_or_else(|panic| resume_unwind(panic));
        // What was learned before an environment failed is sound. Weights that are not finite are refused.
        let saved = self.engine.save(&mut self.trainer, &self.folder);
        let kept = match saved {
            Ok(()) => format!("is saved at step {}", self.trainer.counters.step),
            Err(_) => "keeps its last good checkpoint".into(),
        };
        learned.and(saved).with_context(|| format!("training stopped, and {path} {kept}"))
    }

    fn rounds(&mut self, budget: Budget, shown: bool) -> Result<()> {
        let Self { trainer, place, folder, log, engine } = self;
        let (started, from, run) = (Instant::now(), trainer.counters, trainer.config.run);
        let stop = || interrupted() || matches!(budget, Budget::Time(time) if started.elapsed() >= time);
        let mut progress = Progress::new(budget, from, started, shown);
        let (mut logged, mut saved) = (from.seconds, from.seconds);
        loop {
            let before = trainer.counters;
            let steps =
                if let Budget::Steps(steps) = budget { steps.saturating_sub(before.step) } else { u64::MAX };
            let episodes = if let Budget::Episodes(episodes) = budget {
                episodes.saturating_sub(before.episodes)
            } else {
                u64::MAX
            };
            if steps == 0 || episodes == 0 || stop() {
                return Ok(());
            }
            let round = engine.round(trainer, steps, episodes, &stop)?;
            log.add_round(&round);
            for &(number, task) in &round.diverged {
                let instruction = place
                    .as_ref()
                    .and_then(Place::world)
                    .map_or("", |world| &world.experiment.tasks[task].instruction);
                progress.say(&format!(
                    "the physics diverged in episode {number} ({instruction}), which is dropped"
                ));
            }
            let evaluation = engine.evaluation(trainer, before.step, &stop)?;
            let now = from.seconds + started.elapsed().as_secs_f64();
            trainer.counters.seconds = now;
            progress.update(&round, trainer.counters);
            if let Some((step, evaluation)) = &evaluation {
                log.add_evaluation(evaluation);
                progress.say(&format!(
                    "step {step}, without exploration, {}",
                    summary(evaluation, "train tasks")
                ));
            }
            if evaluation.is_some() || now - logged >= run.log_seconds {
                log.add("replay_mb", (engine.replay_bytes(trainer) >> 20) as f64);
                log.write(trainer.counters)?;
                progress.print_if_hidden();
                logged = now;
            }
            if now - saved >= run.checkpoint_seconds {
                engine.save(trainer, folder)?;
                saved = now;
            }
        }
    }
}
