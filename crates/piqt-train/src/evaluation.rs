//! Success rates on scenes that training never drew.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use piqt_core::{Ending, EnvFactory, Episode, Role, Seed, Split, Task, TaskSampler};
use serde::{Deserialize, Serialize};

use crate::rollout::{Behaviour, play_many};

/// An evaluation keeps its first episodes, up to this many and this size in all.
const KEPT: u64 = 300;
const KEPT_BYTES: usize = 256 << 20;

/// One of an evaluation's first episodes.
#[derive(Clone, Debug)]
pub struct Kept {
    /// With all its frames.
    pub episode: Episode,
    /// Of its evaluation stream, which plays it again.
    pub index: u64,
    /// The seed of its scene.
    pub scene: u64,
}

/// How a policy fared. `piqt eval --json` prints it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    /// From 0 to 1.
    pub success: f64,
    /// Whether anything marked a success. If not, only the return says how it went.
    pub tells_success: bool,
    /// The Wilson interval.
    pub ci95: [f64; 2],
    /// How many were played.
    pub episodes: usize,
    /// Actions in an episode.
    pub mean_steps: f64,
    /// In the environment's own units.
    pub mean_return: f64,
    /// Episodes in which the simulation broke down. They count as failures.
    pub diverged: usize,
    /// Success rates.
    pub by_skill: BTreeMap<String, f64>,
    /// Success rates, by instruction.
    pub by_task: BTreeMap<String, f64>,
    /// Episodes won and played.
    #[serde(skip)]
    pub counts_by_task: BTreeMap<String, [usize; 2]>,
    /// For probes and exhibits.
    #[serde(skip)]
    pub kept: Vec<Kept>,
}

/// What is counted of every episode.
struct Outcome<'a> {
    task: &'a Task,
    success: bool,
    tells_success: bool,
    steps: usize,
    diverged: bool,
    score: f64,
}

/// Episodes won and played, under each `name` of their tasks.
fn counts(outcomes: &[Outcome], name: fn(&Task) -> &String) -> BTreeMap<String, [usize; 2]> {
    let mut counts = BTreeMap::<_, [usize; 2]>::new();
    for outcome in outcomes {
        let [won, played] = counts.entry(name(outcome.task).clone()).or_default();
        (*won, *played) = (*won + usize::from(outcome.success), *played + 1);
    }
    counts
}

fn rates(counts: &BTreeMap<String, [usize; 2]>) -> BTreeMap<String, f64> {
    counts.iter().map(|(name, &[won, played])| (name.clone(), won as f64 / played as f64)).collect()
}

/// Plays `episodes` of the split's tasks. `None` if `stop` cut it short.
pub fn evaluate(
    make_env: &EnvFactory,
    behaviour: Behaviour,
    split: Split,
    episodes: usize,
    seed: Seed,
    stop: &(dyn Fn() -> bool + Sync),
) -> Result<Option<Evaluation>> {
    let tasks = make_env()?.tasks().to_vec();
    let sampler = TaskSampler::new(&tasks, split)?;
    let bytes = AtomicUsize::new(0);
    let outcomes = play_many(make_env, behaviour, 0..episodes as u64, stop, |worker, index| {
        let episode = worker.play(&sampler, &mut seed.stream(Role::Evaluation, index))?;
        let outcome = Outcome {
            task: &tasks[episode.task],
            success: episode.success,
            tells_success: worker.env.tells_success(),
            steps: episode.steps(),
            diverged: episode.ending == Ending::Diverged,
            score: worker.score,
        };
        let keep = index < KEPT
            && !outcome.diverged
            && bytes.fetch_add(episode.bytes(), Ordering::Relaxed) < KEPT_BYTES;
        Ok((outcome, keep.then_some(Kept { episode, index, scene: worker.scene })))
    });
    let (outcomes, kept): (Vec<_>, Vec<_>) = outcomes.into_iter().collect::<Result<_>>()?;
    if outcomes.len() < episodes {
        return Ok(None);
    }
    let mean = |value: fn(&Outcome) -> f64| outcomes.iter().map(value).sum::<f64>() / episodes as f64;
    let (success, counts_by_task) =
        (mean(|outcome| outcome.success.into()), counts(&outcomes, |task| &task.instruction));
    Ok(Some(Evaluation {
        success,
        tells_success: outcomes.iter().any(|outcome| outcome.tells_success),
        ci95: wilson(success, episodes as f64),
        episodes,
        mean_steps: mean(|outcome| outcome.steps as f64),
        mean_return: mean(|outcome| outcome.score),
        diverged: outcomes.iter().filter(|outcome| outcome.diverged).count(),
        by_skill: rates(&counts(&outcomes, |task| &task.skill)),
        by_task: rates(&counts_by_task),
        counts_by_task,
        kept: kept.into_iter().flatten().collect(),
    }))
}

fn wilson(rate: f64, trials: f64) -> [f64; 2] {
    const Z: f64 = 1.959_964;
    let pull = Z * Z / trials;
    let half = Z * (rate * (1.0 - rate) / trials + pull / (4.0 * trials)).sqrt();
    [-half, half].map(|offset| ((rate + pull / 2.0 + offset) / (1.0 + pull)).clamp(0.0, 1.0))
}
