//! `piqt train`

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use piqt_bench::Workload;
use piqt_core::{Seed, Split, TaskSampler, in_range};
use piqt_train::{Behaviour, Config, Trainer};
use toml::Table;

use super::play::summary;
use crate::args::TrainArgs;
use crate::log::Log;
use crate::progress::{Budget, Progress};
use crate::run_folder::{self, RunFolder, load_policy};
use crate::world::{self, World};
use crate::{clip, config, device};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub fn train(args: TrainArgs) -> Result<()> {
    let (resumed, mut config) = match &args.resume {
        Some(path) => RunFolder::open(path).map(|(folder, config)| (Some(folder), config))?,
        None => (None, configure(&args)?),
    };
    let budget = match (args.steps, args.episodes) {
        (Some(steps), _) => Budget::Steps(steps),
        (_, Some(episodes)) => {
            let reachable = config.collect.ratio > 0.0 || episodes <= config.collect.scripted_episodes;
            ensure!(
                reachable,
                "with collect.ratio=0 the run never reaches --episodes {episodes}; use --steps or --minutes"
            );
            Budget::Episodes(episodes)
        }
        _ => Budget::Time(Duration::from_secs_f64(
            60.0 * in_range("--minutes", args.minutes.unwrap_or(config.run.minutes), 0.0..=1e7)?,
        )),
    };
    let world = World::new(&config.experiment, world::settings(&config.env)?, args.encoder.folder.as_ref())?;
    config.env = world::stored(&world.config)?;
    // A user's own experiment goes by the path of its copy, from the run's folder.
    let copy = match &resumed {
        Some(folder) => Path::new(&config.experiment)
            .strip_prefix(&folder.path)
            .ok()
            .map(|path| path.to_string_lossy().into()),
        None => run_folder::copies(&world.experiment).into_iter().next(),
    };
    config.experiment = copy.filter(|copy| piqt_sim::is_file(copy)).unwrap_or(config.experiment);
    let workload = Workload::new(&config.preset, config.clone(), &world.spec()?)?;
    let init = args.init.as_deref().map(|path| load_policy(path).map(|policy| (path, policy))).transpose()?;
    let chosen = device::choose(args.device, || Ok(workload))?;
    let mut trainer = Trainer::new(config, world.factory(), &chosen.device)?;
    if let Some((path, policy)) = init {
        trainer.start_from(&policy).with_context(|| format!("cannot start from {}", path.display()))?;
    }

    // The first Ctrl-C saves and stops. A second leaves at once, which the last checkpoint survives.
    ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    })?;
    // The folder comes last, so that a mistake leaves nothing behind.
    let folder = match resumed {
        Some(folder) => trainer.restore(&folder.checkpoint()).map(|()| folder)?,
        None => {
            let folder = RunFolder::create(args.out.as_deref(), &trainer.config, &world.experiment)?;
            folder.save(&mut trainer).map(|()| folder)?
        }
    };
    eprintln!("run: {}", folder.path.display());
    let mut log = Log::open(&folder.path, trainer.counters)?;
    learn(&mut trainer, &world, &folder, &mut log, budget).with_context(|| {
        format!("training stopped, and {} keeps its last good checkpoint", folder.path.display())
    })?;
    finish(&trainer, &world, &folder, &mut log)
}

fn configure(args: &TrainArgs) -> Result<Config> {
    let mut user = args.config.as_deref().map_or(Ok(Table::new()), config::read_file)?;
    user.extend(args.experiment.clone().map(|name| ("experiment".into(), name.into())));
    user.extend(args.preset.clone().map(|name| ("preset".into(), name.into())));
    user.extend(args.seed.map(|seed| ("seed".into(), seed.into())));
    config::apply(&mut user, &args.set)?;
    config::resolve(user)
}

/// Runs rounds until the budget is spent, and saves.
fn learn(
    trainer: &mut Trainer,
    world: &World,
    folder: &RunFolder,
    log: &mut Log,
    budget: Budget,
) -> Result<()> {
    let (started, from, run) = (Instant::now(), trainer.counters, trainer.config.run);
    let stop = || interrupted() || matches!(budget, Budget::Time(time) if started.elapsed() >= time);
    let mut progress = Progress::new(budget, from, started);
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
            break;
        }
        let round = trainer.round(steps, episodes, &stop)?;
        log.add_round(&round);
        for &(number, task) in &round.diverged {
            let instruction = &world.experiment.tasks[task].instruction;
            progress
                .say(&format!("the physics diverged in episode {number} ({instruction}), which is dropped"));
        }
        let due = trainer.counters.step.checked_div(run.eval_steps) > before.step.checked_div(run.eval_steps);
        let evaluation = if due { trainer.evaluate(Split::Train, run.eval_episodes, &stop)? } else { None };
        let now = from.seconds + started.elapsed().as_secs_f64();
        trainer.counters.seconds = now;
        progress.update(&round, trainer.counters);
        if let Some(evaluation) = &evaluation {
            log.add_evaluation(evaluation);
            progress.say(&format!(
                "step {}, without exploration, {}",
                trainer.counters.step,
                summary(evaluation, "train tasks")
            ));
        }
        if evaluation.is_some() || now - logged >= run.log_seconds {
            log.add("replay_mb", (trainer.replay.bytes() >> 20) as f64);
            log.write(trainer.counters)?;
            progress.print_if_hidden();
            logged = now;
        }
        if now - saved >= run.checkpoint_seconds {
            folder.save(trainer)?;
            saved = now;
        }
    }
    folder.save(trainer)
}

/// The last log line, the success rate and the GIF.
fn finish(trainer: &Trainer, world: &World, folder: &RunFolder, log: &mut Log) -> Result<()> {
    let episodes = trainer.config.run.final_eval_episodes;
    if !interrupted() {
        eprintln!("saved at step {}; evaluating on {episodes} episodes", trainer.counters.step);
    }
    let evaluation = trainer.evaluate(Split::Train, episodes, &interrupted)?;
    evaluation.iter().for_each(|evaluation| log.add_evaluation(evaluation));
    log.write(trainer.counters)?;
    let Some(evaluation) = evaluation else {
        eprintln!(
            "stopped and saved at step {}; go on with `piqt train --resume {}`",
            trainer.counters.step,
            folder.path.display()
        );
        return Ok(());
    };
    let (snapshot, gif) = (trainer.snapshot()?, folder.path.join("policy.gif"));
    let (behaviour, tasks) = (
        Behaviour::greedy(&snapshot, trainer.acting_device()),
        TaskSampler::new(&world.experiment.tasks, Split::Train)?,
    );
    clip::record(world, behaviour, &tasks, episodes.min(6) as u64, Seed(trainer.config.seed), &gif)?;
    let text = format!(
        "{}\npolicy: {}\nclip:   {}",
        summary(&evaluation, "train tasks"),
        folder.policy().display(),
        gif.display()
    );
    crate::print(false, &(), text)
}
