//! `piqt train`

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use piqt_bench::Workload;
use piqt_core::{Seed, Split, TaskSampler, in_range};
use piqt_data::Dataset;
use piqt_text::Sentences;
use piqt_train::{Behaviour, Config, Trainer};
use toml::{Table, Value};

use super::interrupted;
use super::play::summary;
use crate::args::TrainArgs;
use crate::log::Log;
use crate::place::{Keep, Place};
use crate::progress::{Budget, Progress};
use crate::run_folder::{self, RunFolder, load_policy};
use crate::{clip, config, device, supply};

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
                "with collect.ratio=0, or a dataset alone, the run never reaches --episodes {episodes}; use --steps or --minutes"
            );
            Budget::Episodes(episodes)
        }
        _ => Budget::Time(Duration::from_secs_f64(
            60.0 * in_range("--minutes", args.minutes.unwrap_or(config.run.minutes), 0.0..=1e7)?,
        )),
    };
    let sentences = Sentences::new(args.encoder.folder.as_deref())?;
    let place = Place::open(config.experiment.as_deref(), config.gym.as_deref(), &config.env, &sentences)?;
    let (place, experiment) =
        (place.as_ref(), place.as_ref().and_then(Place::world).map(|world| &*world.experiment));
    config.env = place.map_or(Ok(config.env), Place::settings)?;
    // A user's own experiment goes by the path of its copy, from the run's folder.
    let copy = match (&resumed, &config.experiment) {
        (Some(folder), Some(name)) => {
            Path::new(name).strip_prefix(&folder.path).ok().map(|path| path.to_string_lossy().into())
        }
        _ => experiment.and_then(|experiment| run_folder::copies(experiment).into_iter().next()),
    };
    config.experiment = copy.filter(|copy| piqt_sim::is_file(copy)).or(config.experiment);
    let init = args.init.as_deref().map(|path| load_policy(path).map(|policy| (path, policy))).transpose()?;
    let (stored, trained) =
        (resumed.as_ref().map(RunFolder::interface), init.as_ref().map(|(_, policy)| &policy.info.interface));
    let supply = supply::gather(&config, place, &sentences, stored.transpose()?, trained)?;
    let workload = Workload::new(&config.preset, config.clone(), &supply.interface.spec)?;
    let chosen = device::choose(args.device, || Ok(workload))?;
    let mut trainer = Trainer::new(config, supply, &chosen.device)?;
    if let Some((path, policy)) = init {
        trainer.start_from(&policy).with_context(|| format!("cannot start from {}", path.display()))?;
    }

    super::catch_interrupts()?;
    // The folder comes last, so that a mistake leaves nothing behind.
    let folder = match resumed {
        Some(folder) => trainer.restore(&folder.checkpoint()).map(|()| folder)?,
        None => {
            let folder = RunFolder::create(args.out.as_deref(), &trainer, experiment)?;
            folder.save(&mut trainer).map(|()| folder)?
        }
    };
    eprintln!("run: {}", folder.path.display());
    let mut log = Log::open(&folder.path, trainer.counters)?;
    let learned = learn(&mut trainer, place, &folder, &mut log, budget);
    // What was learned before an environment failed is sound. Weights that are not finite are refused.
    let saved = folder.save(&mut trainer);
    let kept = match saved {
        Ok(()) => format!("is saved at step {}", trainer.counters.step),
        Err(_) => "keeps its last good checkpoint".into(),
    };
    learned.and(saved).with_context(|| format!("training stopped, and {} {kept}", folder.path.display()))?;
    finish(&trainer, place, &folder, &mut log)
        .with_context(|| format!("{} {kept}, but was not evaluated", folder.path.display()))
}

fn configure(args: &TrainArgs) -> Result<Config> {
    let mut user = args.config.as_deref().map_or(Ok(Table::new()), config::read_file)?;
    let dataset =
        args.dataset.as_ref().map(|path| path.to_str().context("the dataset's path is not Unicode"));
    config::set(&mut user, "dataset", dataset.transpose()?);
    config::set(&mut user, "experiment", args.place.experiment.clone());
    config::set(&mut user, "gym", args.place.gym.clone());
    config::set(&mut user, "env.explorer", args.place.explorer.clone());
    config::set(&mut user, "data.demonstrations", args.demonstrations.then_some(true));
    config::set(&mut user, "preset", args.preset.clone());
    config::set(&mut user, "seed", args.seed);
    config::apply(&mut user, &args.set)?;
    let mut base = Table::new();
    let has_place = user.contains_key("experiment") || user.contains_key("gym");
    if let Some(Value::String(path)) = user.get_mut("dataset") {
        // The run can then be resumed from any folder.
        *path = std::path::absolute(&path).context("the dataset's path is empty")?.to_string_lossy().into();
        if !has_place {
            base = offline_settings(&Dataset::open(Path::new(path))?)?;
        }
    } else {
        ensure!(!args.demonstrations, "--demonstrations describes a --dataset, and there is none");
    }
    config::merge(&mut base, user);
    config::resolve(base)
}

/// Nothing is collected. If the dataset is from a built-in world, the policy is evaluated there.
fn offline_settings(dataset: &Dataset) -> Result<Table> {
    let mut table = Table::new();
    config::apply(&mut table, &["collect.ratio=0", "collect.scripted_episodes=0"])?;
    let Some(origin) = &dataset.about.origin else { return Ok(table) };
    if let Some(name) = origin["experiment"].as_str().filter(|name| piqt_sim::EXPERIMENTS.contains(name)) {
        let mut env = Table::try_from(&origin["env"]).context("the dataset's world has no settings")?;
        env.remove("image");
        table.extend([("experiment".into(), name.into()), ("env".into(), env.into())]);
    }
    Ok(table)
}

/// Runs rounds until the budget is spent.
fn learn(
    trainer: &mut Trainer,
    place: Option<&Place>,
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
            return Ok(());
        }
        let round = trainer.round(steps, episodes, &stop)?;
        log.add_round(&round);
        for &(number, task) in &round.diverged {
            let instruction =
                place.and_then(Place::world).map_or("", |world| &world.experiment.tasks[task].instruction);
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
                summary(evaluation, &trainer.interface, "train tasks")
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
}

/// The last log line, the success rate and the GIF.
fn finish(trainer: &Trainer, place: Option<&Place>, folder: &RunFolder, log: &mut Log) -> Result<()> {
    let (episodes, step) = (trainer.config.run.final_eval_episodes, trainer.counters.step);
    if place.is_some() && !interrupted() {
        eprintln!("saved at step {step}; evaluating on {episodes} episodes");
    }
    let evaluation = trainer.evaluate(Split::Train, episodes, &interrupted)?;
    evaluation.iter().for_each(|evaluation| log.add_evaluation(evaluation));
    log.write(trainer.counters)?;
    if evaluation.is_none() && interrupted() {
        eprintln!(
            "stopped and saved at step {step}; go on with `piqt train --resume {}`",
            folder.path.display()
        );
        return Ok(());
    }
    let mut lines = vec![format!("policy: {}", folder.policy().display())];
    if let Some((place, evaluation)) = place.zip(evaluation) {
        lines.insert(0, summary(&evaluation, &trainer.interface, "train tasks"));
        let (snapshot, gif) = (trainer.snapshot()?, folder.path.join("policy.gif"));
        let (behaviour, seed) =
            (Behaviour::greedy(&snapshot, trainer.acting_device()), Seed(trainer.config.seed));
        let tasks = TaskSampler::new(place.source(Keep::Nothing)?.tasks(), Split::Train)?;
        // A machine that cannot render has still trained a policy.
        match clip::record(place, &trainer.interface, behaviour, &tasks, episodes.min(6) as u64, seed, &gif) {
            Ok(shown) => lines.extend(shown.map(|_| format!("clip:   {}", gif.display()))),
            Err(error) => eprintln!("there is no clip: {error:#}"),
        }
    }
    crate::print(false, &(), lines.join("\n"))
}
