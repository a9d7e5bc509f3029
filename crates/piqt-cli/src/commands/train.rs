//! `piqt train`

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use piqt_core::{in_range, say, write_atomically};
use piqt_report::Results;
use piqt_text::Sentences;
use piqt_train::Config;

use crate::args::TrainArgs;
use crate::engine::{Engine, OneProcess};
use crate::interrupt::{self, interrupted};
use crate::measure::{Subject, summary};
use crate::progress::Budget;
use crate::run_folder::{self, RunFolder};
use crate::stored::Stored;
use crate::training::{Means, Training};
use crate::{config, report};

pub fn train(args: TrainArgs) -> Result<()> {
    train_with(args, Box::new(OneProcess))
}

pub(super) fn train_with(args: TrainArgs, engine: Box<dyn Engine>) -> Result<()> {
    let (resumed, config) = match &args.resume {
        Some(path) => {
            // First, so that no lock is left in a folder that is not a run.
            let config = run_folder::config(path)?;
            (Some(RunFolder::lock(path.clone())?), config)
        }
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
    let means = Means {
        device: args.device,
        devices: args.devices.into(),
        sentences: Sentences::new(args.encoder.folder.as_deref())?,
    };
    let mut training = match resumed {
        Some(folder) => Training::resume(folder, config, &means, engine)?,
        None => Training::start(config, args.out.as_deref(), &means, engine)?,
    };
    interrupt::catch()?;
    say!("run: {}", training.folder.path.display());
    let started = Instant::now();
    let learned = training.learn(budget, true);
    let resumption = training.resumption(budget, started.elapsed());
    training.engine.end(learned.is_ok() && !interrupted());
    learned?;
    finish(&mut training, &resumption).with_context(|| {
        let Training { folder, trainer, .. } = training;
        format!("{} is saved at step {}, but was not evaluated", folder.path.display(), trainer.counters.step)
    })
}

fn configure(args: &TrainArgs) -> Result<Config> {
    let mut user = config::given(args.config.as_deref(), &args.place, &[])?;
    for (key, path) in [("dataset", &args.dataset), ("init", &args.init)] {
        let path = path.as_ref().map(|path| path.to_str().with_context(|| format!("--{key} is not Unicode")));
        config::set(&mut user, key, path.transpose()?);
    }
    config::set(&mut user, "data.demonstrations", args.demonstrations.then_some(true));
    config::set(&mut user, "preset", args.preset.clone());
    config::set(&mut user, "seed", args.seed);
    config::apply(&mut user, &args.set)?;
    ensure!(
        !args.demonstrations || user.contains_key("dataset"),
        "--demonstrations describes a --dataset, and there is none"
    );
    config::for_new_run(user)
}

/// The last log line, the success rate, the GIF and the report.
fn finish(Training { trainer, place, folder, log, .. }: &mut Training, resumption: &str) -> Result<()> {
    let (episodes, step, path) =
        (trainer.config.run.final_eval_episodes, trainer.counters.step, &folder.path);
    let subject = place.as_ref().map(|place| Subject { trainer, place, has_heads: true });
    if subject.is_some() && !interrupted() {
        say!("saved at step {step}; evaluating on {episodes} episodes");
    }
    let measured = subject.as_ref().map(|subject| subject.evaluate(episodes)).transpose()?.flatten();
    measured.iter().for_each(|measured| log.add_evaluation(&measured.train));
    log.write(trainer.counters)?;
    if measured.is_none() && interrupted() {
        say!("stopped and saved at step {step}; go on with {resumption}");
        return Ok(());
    }
    let mut lines = Vec::new();
    if let Some((subject, measured)) = subject.zip(measured) {
        lines.push(summary(&measured.train, "train tasks"));
        let held_out = measured.point.held_out.as_ref();
        lines.extend(held_out.map(|score| format!("held out: {:.1}%", 100.0 * score.value())));
        let mut results = Results::read_if_any(&Results::path_in(path))?.unwrap_or_default();
        results.push(measured.point.clone());
        results.episodes = subject.episodes(&measured.train)?;
        results.write(&Results::path_in(path))?;
        let gif = path.join("policy.gif");
        // A machine that cannot render has still trained a policy.
        match subject.clip(0..episodes.min(6) as u64) {
            Ok(Some(clip)) => {
                write_atomically(&gif, |out| Ok(out.write_all(&clip.gif)?))?;
                lines.push(format!("clip:   {}", gif.display()));
            }
            Ok(None) => {}
            Err(error) => say!("there is no clip: {error:#}"),
        }
        subject.exhibits(&measured.train)?.write(&piqt_report::Exhibits::path_in(path))?;
    }
    let page = path.join(report::PAGE);
    report::write(&page, std::slice::from_ref(path), None)?;
    lines.extend([format!("policy: {}", folder.policy().display()), format!("report: {}", page.display())]);
    crate::print(false, &(), lines.join("\n"))
}
