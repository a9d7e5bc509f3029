//! A study's folder, and the training of one run in it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use piqt_core::say;
use piqt_replay::Archive;
use piqt_report::{Exhibits, Results};
use piqt_train::is_checkpoint;

use super::{Job, Outline};
use crate::engine::OneProcess;
use crate::folder;
use crate::interrupt::interrupted;
use crate::measure::Subject;
use crate::progress::Budget;
use crate::run_folder::{self, RunFolder, checkpoint};
use crate::stored::Stored;
use crate::training::{Means, Training};

const RESULTS: &str = "results";

pub fn run_folder(study: &Path, run: &str) -> PathBuf {
    study.join("runs").join(run)
}

fn finished(study: &Path, run: &str) -> PathBuf {
    study.join(RESULTS).join(format!("{run}.json"))
}

pub fn is_done(study: &Path, run: &str) -> bool {
    finished(study, run).exists()
}

/// All of a finished run's, or what an unfinished one has so far.
pub fn results(study: &Path, run: &str) -> Result<Results> {
    let path =
        if is_done(study, run) { finished(study, run) } else { Results::path_in(&run_folder(study, run)) };
    Ok(Results::read_if_any(&path)?.unwrap_or_default())
}

pub struct StudyFolder<'a> {
    path: &'a Path,
    _lock: File,
}

impl<'a> StudyFolder<'a> {
    pub fn open(path: &'a Path, outline: &Outline) -> Result<Self> {
        ensure!(
            folder::make_empty(path)? || Outline::read_if_any(&Outline::path_in(path))?.is_some(),
            "{} is neither empty nor a study's folder; choose another --out",
            path.display()
        );
        let folder = Self { path, _lock: folder::lock(path)? };
        outline.write(&Outline::path_in(path))?;
        fs::create_dir_all(path.join(RESULTS))?;
        Ok(folder)
    }

    fn training(&self, job: &Job, means: &Means) -> Result<Training> {
        let path = run_folder(self.path, &job.name);
        if is_checkpoint(&checkpoint(&path)) && path.join(run_folder::CONFIG).exists() {
            return Training::resume(
                RunFolder::lock(path.clone())?,
                run_folder::config(&path)?,
                means,
                Box::new(OneProcess),
            );
        }
        if path.exists() {
            // Without a checkpoint there is nothing to go on from.
            fs::remove_dir_all(&path)?;
        }
        Training::start(job.config.clone(), Some(&path), means, Box::new(OneProcess))
    }

    /// Trains and measures a run from wherever it had got to, until it is done or Ctrl-C is pressed.
    pub fn run(&self, job: &Job, means: &Means) -> Result<()> {
        let mut training = self.training(job, means)?;
        let (path, mut results) = (training.folder.path.clone(), results(self.path, &job.name)?);
        let measured = results.points.last().map_or(0, |point| point.step);
        for &step in job.schedule.steps.iter().filter(|&&step| step > measured) {
            training.learn(Budget::Steps(step), false)?;
            let Training { trainer, place, log, .. } = &mut training;
            log.write(trainer.counters)?;
            let place = place
                .as_ref()
                .context("a study's runs need an `experiment` or a `gym` to be evaluated in")?;
            ensure!(
                interrupted() || trainer.counters.step == step,
                "{} was trained past step {step}; delete it",
                path.display()
            );
            let subject = Subject { trainer, place, has_heads: true };
            let Some(measured) = subject.evaluate(job.schedule.episodes)? else { return Ok(()) };
            say!("{}: {}", job.label, measured.point);
            results.push(measured.point);
            if Some(&step) != job.schedule.steps.last() {
                results.write(&Results::path_in(&path))?;
                continue;
            }
            results.episodes = subject.episodes(&measured.train)?;
            if place.world().is_some() {
                let Some(probes) = subject.probe()? else { return Ok(()) };
                results.probes = probes;
            }
            if job.is_first_seed {
                subject.exhibits(&measured.train)?.write(&Exhibits::path_in(&path))?;
            }
            results.write(&Results::path_in(&path))?;
        }
        results.write(&finished(self.path, &job.name))?;
        if job.schedule.keep_replay { Ok(()) } else { Archive::default().sweep(&checkpoint(&path)) }
    }
}
