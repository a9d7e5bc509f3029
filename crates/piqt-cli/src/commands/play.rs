//! `piqt eval` and `piqt watch`

use anyhow::{Context, Result, ensure};
use piqt_core::{Split, TaskSampler};
use piqt_train::evaluate;

use crate::args::{EvalArgs, PlayerArgs, WatchArgs};
use crate::clip;
use crate::measure::summary;
use crate::place::Keep;
use crate::player::Player;

fn player(args: PlayerArgs, said: Option<&str>) -> Result<Player> {
    ensure!(
        args.run.is_some() || args.policy.is_some(),
        "name a RUN, or pass --policy scripted or --policy random"
    );
    Player::new(args, said)
}

/// The task that `text` names or, if sentences tell the tasks, the one with the sentence most like it.
fn task(player: &Player, text: &str) -> Result<usize> {
    let world = player
        .place
        .world()
        .context("--task chooses among the tasks of an --experiment; a --gym draws its own")?;
    let experiment = &world.experiment;
    if let Some(task) = experiment.tasks.iter().position(|task| task.instruction.to_lowercase() == text) {
        return Ok(task);
    }
    let name = player.experiment.as_deref().unwrap_or_default();
    ensure!(
        world.is_told_by_language(),
        "there is no task `{text}`; `piqt tasks --experiment {name}` lists them"
    );
    let each = (0..experiment.tasks.len()).flat_map(|task| {
        experiment.sentences(task, Split::Train).iter().map(move |own| (task, own.as_str()))
    });
    let (tasks, sentences): (Vec<_>, Vec<_>) = each.unzip();
    let (said, own) = (world.sentences.embed(&[text])?.remove(0), world.sentences.embed(&sentences)?);
    let likeness = own.iter().map(|own| own.iter().zip(&said).map(|(a, b)| a * b).sum::<f32>());
    let (task, _) = tasks
        .into_iter()
        .zip(likeness)
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .context("no task has a sentence")?;
    eprintln!("success is judged by the nearest task: {}", experiment.tasks[task].instruction);
    Ok(task)
}

pub fn eval(args: EvalArgs) -> Result<()> {
    let player = player(args.player, None)?;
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
    let text = rows.collect::<String>() + &summary(&evaluation, &player.interface, &on);
    let mut value = serde_json::to_value(&evaluation)?;
    value["step"] = player.learned.map_or(0, |(snapshot, _)| snapshot.info.step).into();
    crate::print(args.json, &value, text)
}

pub fn watch(args: WatchArgs) -> Result<()> {
    let is_gif = args.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif"));
    ensure!(is_gif, "--out is {}, but its name must end in .gif", args.out.display());
    // The encoder ignores case and spacing too.
    let said = args.task.map(|text| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" "));
    let player = player(args.player, said.as_deref())?;
    let tasks = match &said {
        None => TaskSampler::new(player.place.source(Keep::Nothing)?.tasks(), player.split)?,
        Some(text) => TaskSampler::only(task(&player, text)?),
    };
    let (place, interface) = (&player.place, &player.interface);
    let successes = clip::record(
        place,
        interface,
        player.behaviour(),
        &tasks,
        args.episodes.into(),
        player.seed,
        &args.out,
    )?;
    let successes = successes
        .context("there is nothing to show: the environment has no image, and no render mode `rgb_array`")?;
    eprintln!("{}: {successes} of {} episodes succeeded", args.out.display(), args.episodes);
    Ok(())
}
