//! Measuring a run's policy: its scores, its episodes' information, probes and exhibits.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use burn::tensor::Device;
use piqt_core::{Seed, Split, TaskSampler};
use piqt_report::{Exhibits, Played, Point, Score};
use piqt_text::Sentences;
use piqt_train::{Behaviour, Counters, Evaluation, Kept, Probes, Supply, Trainer, evaluate, is_checkpoint};

use crate::clip::Clip;
use crate::interrupt::interrupted;
use crate::place::{Keep, Place};
use crate::run_folder::{self, load_policy};
use crate::{clip, exhibits, log};

/// Probes read this many of the explorer's episodes.
const PROBED: usize = 300;

/// A run's networks as they were last saved. It takes no lock and writes nothing, so the run may be in progress.
pub struct Saved {
    trainer: Trainer,
    place: Option<Place>,
    has_heads: bool,
}

pub struct Subject<'a> {
    pub trainer: &'a Trainer,
    pub place: &'a Place,
    /// Whether the auxiliary losses' heads are trained ones. A policy file lacks them.
    pub has_heads: bool,
}

pub struct Measured {
    pub point: Point,
    pub train: Evaluation,
}

impl Saved {
    pub fn open(run: &Path, sentences: &Arc<Sentences>) -> Result<Self> {
        let (config, interface) = (run_folder::config(run)?, run_folder::interface(run)?);
        let place = run_folder::place(run, &config, sentences)?;
        let make_env =
            place.as_ref().map(|place| place.factory(&interface, config.target.discount, Keep::Nothing));
        let supply = Supply { make_env: make_env.transpose()?, interface, logged: None };
        let mut trainer = Trainer::new(config, supply, &Device::flex())?;
        let has_heads = is_checkpoint(&run_folder::checkpoint(run));
        if has_heads {
            trainer.restore_networks(&run_folder::checkpoint(run))?;
        } else {
            let policy = load_policy(run)?;
            trainer.start_from(&policy)?;
            let line = log::read(run)?.into_iter().rfind(|line| line.counters.step <= policy.info.step);
            trainer.counters =
                Counters { step: policy.info.step, ..line.map(|line| line.counters).unwrap_or_default() };
        }
        Ok(Self { trainer, place, has_heads })
    }

    /// `None` if it learned from a dataset alone, and has nowhere to play.
    pub fn subject(&self) -> Option<Subject<'_>> {
        Some(Subject { trainer: &self.trainer, place: self.place.as_ref()?, has_heads: self.has_heads })
    }
}

impl Subject<'_> {
    /// `None` if Ctrl-C cut it short.
    fn play(
        &self,
        place: &Place,
        behaviour: Behaviour,
        split: Split,
        episodes: usize,
    ) -> Result<Option<Evaluation>> {
        let Trainer { interface, config, .. } = self.trainer;
        let make_env = place.factory(interface, config.target.discount, Keep::Nothing)?;
        evaluate(&*make_env, behaviour, split, episodes, Seed(config.seed), &interrupted)
    }

    /// On the training tasks and any held-out ones. `None` if Ctrl-C cut it short.
    pub fn evaluate(&self, episodes: usize) -> Result<Option<Measured>> {
        let Trainer { interface, counters, .. } = self.trainer;
        let snapshot = self.trainer.snapshot()?;
        let behaviour = Behaviour::greedy(&snapshot, self.trainer.acting_device());
        let score = |evaluation: &Evaluation| Score {
            success: interface.tells_success.then_some(evaluation.success),
            mean_return: evaluation.mean_return,
            episodes,
            by_skill: evaluation.by_skill.clone(),
            by_task: evaluation.counts_by_task.clone(),
        };
        let Some(train) = self.play(self.place, behaviour, Split::Train, episodes)? else { return Ok(None) };
        let mut point =
            Point { step: counters.step, seconds: counters.seconds, train: score(&train), held_out: None };
        if let Some((world, split)) = self.place.world().and_then(|world| world.held_out()) {
            let Some(held_out) = self.play(&Place::Sim(world), behaviour, split, episodes)? else {
                return Ok(None);
            };
            point.held_out = Some(score(&held_out));
        }
        Ok(Some(Measured { point, train }))
    }

    /// The information and TD error of the evaluation's first episodes.
    pub fn episodes(&self, Evaluation { kept, .. }: &Evaluation) -> Result<Vec<Played>> {
        let means = if self.has_heads { self.trainer.information(kept)? } else { Vec::new() };
        let played = |(kept, [information, td_error]): (&Kept, [f32; 2])| Played {
            success: kept.episode.success,
            information,
            td_error,
        };
        Ok(kept.iter().zip(means).map(played).collect())
    }

    /// As [`clip::gif`], on the training tasks.
    pub fn clip(&self, indices: Range<u64>) -> Result<Option<Clip>> {
        let (Self { trainer, place, .. }, snapshot) = (self, self.trainer.snapshot()?);
        let behaviour = Behaviour::greedy(&snapshot, trainer.acting_device());
        let tasks = TaskSampler::new(place.source(Keep::Nothing)?.tasks(), Split::Train)?;
        clip::gif(place, &trainer.interface, behaviour, &tasks, indices, Seed(trainer.config.seed))
    }

    pub fn exhibits(&self, evaluation: &Evaluation) -> Result<Exhibits> {
        exhibits::gather(self, &evaluation.kept)
    }

    /// The explorer's episodes are the same for every run of a seed, so runs can be compared.
    pub fn probe(&self) -> Result<Option<Probes>> {
        ensure!(self.has_heads, "probes need the run's checkpoint/state.safetensors, which is gone");
        let mut env = self.place.factory(&self.trainer.interface, 0.0, Keep::Nothing)?()?;
        let played = self.play(self.place, Behaviour::Scripted, Split::Train, PROBED)?;
        played.map(|played| self.trainer.probe(&played.kept, &mut *env)).transpose()
    }
}

/// The success rate with its interval, and each skill's if there are several, in one line.
pub fn summary(evaluation: &Evaluation, on: &str) -> String {
    let Evaluation { success, ci95: [low, high], episodes, by_skill, diverged, mean_return, .. } = evaluation;
    if !evaluation.tells_success {
        return format!("mean return on {on}: {mean_return:.3} over {episodes} episodes");
    }
    let returns = (mean_return != success).then(|| format!("mean return {mean_return:.3}"));
    let [success, low, high] = [success, low, high].map(|rate| 100.0 * rate);
    let mut notes = vec![format!(
        "success on {on}: {success:.1}% over {episodes} episodes (95% interval {low:.1} to {high:.1})"
    )];
    let skills = by_skill.iter().map(|(skill, rate)| format!("{skill} {:.1}%", 100.0 * rate));
    notes.extend((by_skill.len() > 1).then(|| skills.collect::<Vec<_>>().join(", ")));
    notes.extend(returns);
    notes.extend((*diverged > 0).then(|| format!("the physics diverged in {diverged}")));
    notes.join("; ")
}
