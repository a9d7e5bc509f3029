//! `piqt dataset`

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish};
use piqt_core::{Ending, Role, TaskSampler, say};
use piqt_data::{About, Dataset, Format, Images, Writing};
use piqt_train::play_many;
use serde_json::json;

use crate::args::{ConvertArgs, DatasetCommand, FormatArg, InfoArgs, OutputArgs, RecordArgs};
use crate::place::Keep;
use crate::player::Player;

/// Episodes that each thread plays between writes.
const ROUND: u64 = 16;

pub fn dataset(command: DatasetCommand) -> Result<()> {
    match command {
        DatasetCommand::Record(args) => record(args),
        DatasetCommand::Info(args) => info(&args),
        DatasetCommand::Convert(args) => convert(&args),
    }
}

fn create(output: &OutputArgs, about: &About) -> Result<Writing> {
    let format = match output.format {
        FormatArg::Piqt => Format::Piqt,
        FormatArg::Minari => Format::MinariHdf5,
        FormatArg::MinariArrow => Format::MinariArrow,
        FormatArg::Lerobot => Format::LeRobot3,
    };
    Writing::create(&output.out, format, about)
}

fn bar(episodes: u64) -> ProgressBar {
    ProgressBar::new(episodes).with_finish(ProgressFinish::AndClear)
}

fn record(args: RecordArgs) -> Result<()> {
    let player = Player::new(args.player, None)?;
    let (source, make_env) = (player.place.source(Keep::Nothing)?, player.factory(Keep::Observations)?);
    // A dataset travels, so it names only a world that every piqt has.
    let built_in = player.experiment.as_ref().filter(|name| !piqt_sim::is_file(name));
    let origin =
        built_in.map(|name| anyhow::Ok(json!({"experiment": name, "env": player.place.settings()?})));
    let fps = player.place.world().map(|_| piqt_sim::STEPS_A_SECOND);
    let mut writing =
        create(&args.output, &About { space: source.space().clone(), fps, origin: origin.transpose()? })?;
    let (tasks, bar) = (TaskSampler::new(source.tasks(), player.split)?, bar(args.episodes));
    let (round, mut written, mut successes) = (ROUND * rayon::current_num_threads() as u64, 0, 0);
    crate::interrupt::catch()?;
    let played = (0..args.episodes).step_by(round as usize).try_for_each(|first| {
        let numbers = first..args.episodes.min(first + round);
        let episodes = play_many(
            &*make_env,
            player.behaviour(),
            numbers,
            &crate::interrupt::interrupted,
            |worker, number| {
                let episode = worker.play(&tasks, &mut player.seed.stream(Role::Collection, number))?;
                Ok(worker
                    .env
                    .take_record()
                    .filter(|_| episode.ending != Ending::Diverged)
                    .map(|record| (record, episode.success)))
            },
        );
        for played in episodes {
            let Some((record, success)) = played? else { continue };
            writing.add(record)?;
            (written, successes) = (written + 1, successes + u64::from(success));
            bar.inc(1);
        }
        anyhow::Ok(())
    });
    // Episodes can be dear, so those before a failure or Ctrl-C are kept.
    let (finished, out) = (writing.finish(), args.output.out.display());
    played.with_context(|| {
        format!("recording stopped, with {} episodes in {out}", if finished.is_ok() { written } else { 0 })
    })?;
    finished?;
    drop(bar);
    say!("{out}: {written} episodes, of which {successes} succeeded");
    Ok(())
}

fn convert(args: &ConvertArgs) -> Result<()> {
    let dataset = Dataset::open(&args.dataset)?;
    let (mut writing, bar) = (create(&args.output, &dataset.about)?, bar(dataset.episodes as u64));
    crate::interrupt::catch()?;
    dataset.each(Images::Whole, |mut record| {
        anyhow::ensure!(!crate::interrupt::interrupted(), "it was interrupted");
        if args.demonstrations {
            record.declare_success();
        }
        bar.inc(1);
        writing.add(record)
    })?;
    writing.finish()?;
    drop(bar);
    say!("{}: {} episodes", args.output.out.display(), dataset.episodes);
    Ok(())
}

fn info(args: &InfoArgs) -> Result<()> {
    let dataset = Dataset::open(&args.dataset)?;
    let (survey, About { space, fps, origin }) = (dataset.survey(false)?, &dataset.about);
    let (action, rewards) = (survey.action(), survey.rewarded.then(|| survey.rewards()));
    let (success, experiment) =
        (survey.success(survey.rewards()), origin.as_ref().and_then(|origin| origin["experiment"].as_str()));
    let mut rows = vec![
        ("format", dataset.format.to_string()),
        ("episodes", survey.episodes().to_string()),
        ("steps", survey.steps.to_string()),
        ("success", success.map_or("not told".into(), |share| format!("{:.1}%", 100.0 * share))),
        ("rewards", rewards.map_or("none".into(), |rewards| rewards.to_string())),
        ("actions", format!("{:?} to {:?}", action.low, action.high)),
    ];
    rows.extend(space.fields.iter().map(|(key, form)| ("field", format!("{}: {form}", key.escape_debug()))));
    rows.extend(experiment.map(|name| ("experiment", name.escape_debug().to_string())));
    let value = json!({
        "format": dataset.format.to_string(),
        "episodes": survey.episodes(),
        "steps": survey.steps,
        "success": success,
        "rewards": rewards,
        "action": action,
        "fields": space.fields,
        "fps": fps,
        "experiment": experiment,
    });
    crate::print(
        args.json,
        &value,
        Vec::from_iter(rows.iter().map(|(name, text)| format!("{name:<11}{text}"))).join("\n"),
    )
}
