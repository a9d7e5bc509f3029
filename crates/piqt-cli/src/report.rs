//! From run and study folders to a report.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use piqt_core::{say, write_atomically};
use piqt_report::{Arm, Comparison, Exhibits, Point, Results, Run, Score};
use piqt_text::Sentences;
use piqt_train::Config;
use toml::Table;

use crate::measure::Saved;
use crate::stored::Stored;
use crate::study::Outline;
use crate::{config, log, run_folder};

pub const PAGE: &str = "report.html";

/// How runs that have gone on since they were last measured are evaluated.
pub struct Afresh {
    pub episodes: Option<usize>,
    pub sentences: Arc<Sentences>,
}

/// What a run's folder holds of its log and exhibits, which may be nothing.
pub fn stored_run(folder: &Path, results: Results) -> Result<Run> {
    let mut run =
        Run { results, exhibits: Exhibits::read_if_any(&Exhibits::path_in(folder))?, ..Run::default() };
    for log::Line { counters, values } in log::read(folder)? {
        for (key, value) in values {
            run.log.entry(key).or_default().push([counters.step as f64, counters.seconds, value]);
        }
    }
    Ok(run)
}

/// Puts the evaluations that only the log has among the run's points.
fn add_logged(run: &mut Run, episodes: usize, tells_success: bool) {
    let [successes, returns] =
        ["eval_success", "eval_return"].map(|key| run.log.get(key).into_iter().flatten());
    let logged = successes.zip(returns).map(|(&[step, seconds, success], &[.., mean_return])| {
        let train =
            Score { success: tells_success.then_some(success), mean_return, episodes, ..Score::default() };
        Point { step: step as u64, seconds, train, held_out: None }
    });
    let points = &mut run.results.points;
    points.extend(logged);
    points.sort_by_key(|point| point.step);
    points.dedup_by_key(|point| point.step);
}

fn lone_run(folder: &Path, config: &Config, afresh: Option<&Afresh>, notes: &mut Vec<String>) -> Result<Run> {
    let mut run = stored_run(folder, Results::read_if_any(&Results::path_in(folder))?.unwrap_or_default())?;
    let (saved, measured) =
        (run_folder::load_policy(folder)?.info.step, run.results.points.last().map(|point| point.step));
    // A Gymnasium environment may be a robot, which must not move unasked.
    let usual = if config.experiment.is_some() { config.run.final_eval_episodes } else { 0 };
    let episodes = afresh.map_or(0, |afresh| afresh.episodes.unwrap_or(usual));
    let is_stale = measured != Some(saved);
    if let Some(afresh) = afresh.filter(|_| is_stale && episodes > 0) {
        let saved = Saved::open(folder, &afresh.sentences)?;
        let subject = saved
            .subject()
            .context("it learned from a dataset alone and has nowhere to play; leave out --episodes")?;
        say!("evaluating {} at step {}", folder.display(), subject.trainer.counters.step);
        let measured = subject.evaluate(episodes)?.context("it was interrupted")?;
        (run.results.episodes, run.exhibits) =
            (subject.episodes(&measured.train)?, Some(subject.exhibits(&measured.train)?));
        run.results.probes.clear();
        run.results.push(measured.point);
    } else if is_stale && (config.experiment.is_some() || config.gym.is_some()) {
        notes.push(format!(
            "{} has no evaluation of its newest policy, at step {saved}. `--episodes N` plays one.",
            name(folder)
        ));
    }
    let last = run.results.points.last().map(|point| point.step).filter(|&step| step >= saved);
    add_logged(&mut run, config.run.eval_episodes, run_folder::interface(folder)?.tells_success);
    // The log runs ahead of the checkpoint, and the last point is to be the one with a table of tasks.
    run.results.points.retain(|point| last.is_none_or(|last| point.step <= last));
    Ok(run)
}

fn name(folder: &Path) -> String {
    let whole = folder.canonicalize().unwrap_or_else(|_| folder.into());
    whole.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Runs whose settings differ only in the seed and in how they are logged make one arm. A seed that comes
/// again is no further evidence, so it starts another.
fn pooled(folders: &[&PathBuf], afresh: Option<&Afresh>) -> Result<Comparison> {
    let (mut arms, mut notes, mut places) = (Vec::<Arm>::new(), Vec::new(), Vec::new());
    let mut seeds = BTreeSet::new();
    for folder in folders {
        let config = run_folder::config(folder)?;
        let run = lone_run(folder, &config, afresh, &mut notes)
            .with_context(|| format!("cannot report on {}", folder.display()))?;
        places.extend(config.experiment.iter().chain(&config.gym).cloned());
        let mut table = Table::try_from(&config)?;
        table.retain(|key, _| !["seed", "run"].contains(&key));
        let settings = Vec::from_iter(config::leaves(table).iter().map(config::written));
        let index = (0..arms.len())
            .find(|&index| arms[index].settings == settings && !seeds.contains(&(index, config.seed)));
        seeds.insert((index.unwrap_or(arms.len()), config.seed));
        match index.map(|index| &mut arms[index]) {
            Some(arm) => {
                arm.name += &format!(", {}", name(folder));
                arm.runs.push(run);
            }
            None => arms.push(Arm { name: name(folder), settings, runs: vec![run] }),
        }
    }
    let shared = Vec::from_iter(
        arms[0].settings.iter().filter(|&one| arms.iter().all(|arm| arm.settings.contains(one))).cloned(),
    );
    arms.iter_mut().for_each(|arm| arm.settings.retain(|setting| !shared.contains(setting)));
    places.sort();
    places.dedup();
    Ok(Comparison {
        title: if places.is_empty() { "Offline".into() } else { places.join(", ") },
        arms,
        notes,
    })
}

/// Writes the page, and returns what it compares. Without `afresh` no episode is played.
pub fn write(page: &Path, folders: &[PathBuf], afresh: Option<&Afresh>) -> Result<Vec<Comparison>> {
    let (studies, runs): (Vec<_>, Vec<_>) =
        folders.iter().partition(|folder| Outline::path_in(folder).exists());
    let mut comparisons = Vec::from_iter((!runs.is_empty()).then(|| pooled(&runs, afresh)).transpose()?);
    for folder in studies {
        comparisons.extend(Outline::read(&Outline::path_in(folder))?.comparisons(folder)?);
    }
    let title = format!("piqt: {}", Vec::from_iter(folders.iter().map(|folder| name(folder))).join(", "));
    let html = piqt_report::page(&title, &comparisons)?;
    write_atomically(page, |out| Ok(out.write_all(html.as_bytes())?)).map(|()| comparisons)
}

/// Prints each comparison's differences, and where the page is.
pub fn print(json: bool, page: &Path, comparisons: &[Comparison]) -> Result<()> {
    let (mut values, mut text) = (Vec::new(), String::new());
    for comparison in comparisons {
        let differences = comparison.differences();
        if !differences.is_empty() {
            text += &format!("{}\n", comparison.title);
            text.extend(differences.iter().map(|difference| format!("  {difference}\n")));
        }
        values.push(serde_json::json!({ "title": comparison.title, "notes": comparison.notes, "differences": differences }));
    }
    let value = serde_json::json!({ "page": page.to_string_lossy(), "comparisons": values });
    crate::print(json, &value, format!("{text}report: {}", page.display()))
}
