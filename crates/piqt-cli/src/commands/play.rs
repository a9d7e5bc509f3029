//! `piqt eval` and `piqt watch`

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use piqt_core::{Split, TaskSampler, say, write_atomically};
use piqt_train::evaluate;

use crate::args::{DetectorArg, EvalArgs, PlayerArgs, Targets, TargetsArgs, WatchArgs};
use crate::clip::{self, Clip};
use crate::commander::Commander;
use crate::measure::summary;
use crate::place::Keep;
use crate::player::Player;
use crate::world::World;

/// A phrase that is less like an object's name than this does not mean it.
const LEAST_LIKENESS: f32 = 0.3;
/// The simulator's plain shapes score far lower than the things in a photo do.
const SIMULATED_THRESHOLD: f32 = 0.02;

fn player(args: PlayerArgs, targets: TargetsArgs, said: Option<&str>) -> Result<(Player, Arc<Commander>)> {
    ensure!(
        args.run.is_some() || args.policy.is_some(),
        "name a RUN, or pass --policy scripted or --policy random"
    );
    let mut player = Player::new(args, said)?;
    let trained =
        player.learned.as_ref().map_or(&player.experiment, |(snapshot, _)| &snapshot.info.experiment);
    let DetectorArg { folder, threshold } = targets.detector;
    let threshold = threshold.or(Some(SIMULATED_THRESHOLD));
    let commander = Commander::new(player.place.sentences().clone(), trained.clone(), folder, threshold)?;
    if targets.targets == Targets::Detector {
        player.place.detect(commander.clone())?;
    }
    Ok((player, commander))
}

/// The cosine between the embeddings of `text` and of each of `others`.
fn likeness(world: &World, text: &str, others: &[&str]) -> Result<Vec<f32>> {
    let (said, others) = (world.sentences.embed(&[text])?.remove(0), world.sentences.embed(others)?);
    Ok(others.iter().map(|other| other.iter().zip(&said).map(|(a, b)| a * b).sum()).collect())
}

/// Each task, once for each of its sentences, with how like `text` that is.
fn by_sentence(world: &World, text: &str) -> Result<Vec<(usize, f32)>> {
    let each = (0..world.experiment.tasks.len()).flat_map(|task| {
        world.experiment.sentences(task, Split::Train).iter().map(move |own| (task, own.as_str()))
    });
    let (tasks, sentences): (Vec<_>, Vec<_>) = each.unzip();
    Ok(tasks.into_iter().zip(likeness(world, text, &sentences)?).collect())
}

/// Each task that the command could mean, with how like its phrases the objects' names are.
fn by_reading(world: &World, commander: &Commander, command: &str) -> Result<Vec<(usize, f32)>> {
    let (reading, experiment) = (commander.read(command)??, &world.experiment);
    let tasks = (0..experiment.tasks.len()).filter(|&task| experiment.tasks[task].skill == reading.skill);
    let names = Vec::from_iter(BTreeSet::from_iter(tasks.clone().flat_map(|task| experiment.names(task))));
    let by_name = |phrase: &String| Ok(names.iter().zip(likeness(world, phrase, &names)?).collect());
    let by_name: Vec<BTreeMap<_, _>> = reading.objects.iter().map(by_name).collect::<Result<_>>()?;
    let score = |task| {
        let mut each = experiment.names(task).zip(&by_name).map(|(name, all)| all[&name]);
        Some((task, each.try_fold(0.0, |sum, one| (one >= LEAST_LIKENESS).then_some(sum + one))?))
    };
    let tasks = Vec::from_iter(tasks.filter_map(score));
    ensure!(!tasks.is_empty(), "it reads as `{reading}`, and no task has such objects");
    Ok(tasks)
}

/// The task that `text` names, or else the nearest. Then the policy hears `text` or, if markers tell it its
/// task, gets them from the detector.
fn task(player: &mut Player, commander: Arc<Commander>, text: &str) -> Result<usize> {
    let world = player
        .place
        .world()
        .context("--task chooses among the tasks of an --experiment; a --gym draws its own")?;
    let (experiment, name) = (world.experiment.clone(), player.experiment.as_deref().unwrap_or_default());
    if let Some(task) = experiment.tasks.iter().position(|task| task.instruction.to_lowercase() == text) {
        return Ok(task);
    }
    let tasks = if world.is_told_by_language() {
        by_sentence(world, text)?
    } else {
        let tasks = by_reading(world, &commander, text).with_context(|| {
            format!("there is no task `{text}` among those that `piqt tasks --experiment {name}` lists")
        })?;
        player.place.detect(commander).map(|()| tasks)?
    };
    let (task, _) = tasks.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("no task has a sentence")?;
    say!("success is judged by the nearest task: {}", experiment.tasks[task].instruction);
    Ok(task)
}

pub fn eval(args: EvalArgs) -> Result<()> {
    let (player, _) = player(args.player, args.targets, None)?;
    let make_env = player.factory(Keep::Nothing)?;
    let evaluation =
        evaluate(&*make_env, player.behaviour(), player.split, args.episodes as usize, player.seed, &|| {
            false
        })?;
    let (evaluation, world) = (evaluation.expect("nothing stops it"), player.place.world());
    let rows = evaluation
        .by_task
        .iter()
        .filter(|_| world.is_some())
        .map(|(task, rate)| format!("{:>6.1}%  {task}\n", 100.0 * rate));
    let reworded =
        world.is_some_and(|world| world.is_told_by_language() && world.config.wordings == Split::HeldOut);
    let on = format!("{} tasks{}", player.split, if reworded { " in held-out words" } else { "" });
    let mut text = rows.collect::<String>() + &summary(&evaluation, &on);
    let mut value = serde_json::to_value(&evaluation)?;
    if let Some(tally) = world.and_then(World::tally) {
        (text, value["detector"]) = (format!("{text}\n{tally}"), serde_json::to_value(tally)?);
    }
    value["step"] = player.learned.map_or(0, |(snapshot, _)| snapshot.info.step).into();
    crate::print(args.json, &value, text)
}

pub fn watch(args: WatchArgs) -> Result<()> {
    let is_gif = args.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif"));
    ensure!(is_gif, "--out is {}, but its name must end in .gif", args.out.display());
    // The encoder ignores case and spacing too.
    let said = args.task.map(|text| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" "));
    let (mut player, commander) = player(args.player, args.targets, said.as_deref())?;
    let tasks = match &said {
        None => TaskSampler::new(player.place.source(Keep::Nothing)?.tasks(), player.split)?,
        Some(text) => TaskSampler::only(task(&mut player, commander, text)?),
    };
    let (place, episodes) = (&player.place, 0..args.episodes.into());
    let Clip { gif, successes } =
        clip::gif(place, &player.interface, player.behaviour(), &tasks, episodes, player.seed)?.context(
            "there is nothing to show: the environment has no image, and no render mode `rgb_array`",
        )?;
    if let Some(tally) = place.world().and_then(World::tally) {
        ensure!(tally.found.episodes + tally.wrong.episodes > 0, "no episode could start: {tally}");
        say!("{tally}");
    }
    write_atomically(&args.out, |out| Ok(out.write_all(&gif)?))?;
    match successes {
        Some(count) => say!("{}: {count} of {} episodes succeeded", args.out.display(), args.episodes),
        None => say!("{}: {} episodes", args.out.display(), args.episodes),
    }
    Ok(())
}
