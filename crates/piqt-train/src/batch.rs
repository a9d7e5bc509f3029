//! Sampled transitions, decoded into the arrays that the updater and the learner upload.

use piqt_core::{Bounds, Stream};
use piqt_model::{HostStates, HostTasks, Moment, Preprocessor};
use piqt_replay::Sample;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::config::Config;

/// Host memory only, so it can be made on any thread. Arrays have a row a transition.
#[derive(Clone)]
pub struct Batch {
    pub tasks: HostTasks,
    pub current: HostStates,
    pub next: HostStates,
    pub actions: Vec<f32>,
    pub rewards: Vec<f32>,
    /// 0 where the task ended, else 1.
    pub continues: Vec<f32>,
    /// The discounted reward that each episode went on to collect.
    pub returns: Vec<f32>,
    /// This many rows, at the front, are from examples: successes that are worth imitating.
    pub examples: usize,
    /// For each of those: the action taken, then its rivals.
    pub ranked: Vec<f32>,
    /// For each of those: how its state went on to change over each of `model.foresight_steps`.
    pub changes: Vec<f32>,
}

impl Batch {
    pub fn new(sample: &Sample, preprocessor: &Preprocessor, config: &Config, rng: &mut Stream) -> Self {
        // One crop for all three images of a transition, so that they stay aligned.
        let rows: Vec<_> =
            sample.transitions.iter().map(|t| (t.episode, t.step, preprocessor.random_corner(rng))).collect();
        let [current, next] = [0, 1].map(|ahead| {
            Vec::from_iter(rows.iter().map(|&(e, step, corner)| Moment {
                seen: &e.observations[..=step + ahead],
                first: &e.observations[0],
                context: &e.context,
                corner,
            }))
        });
        let mut ranked = Vec::new();
        if config.ranking.weight > 0.0 {
            for &(episode, step, _) in &rows[..sample.successes] {
                let (taken, bounds) = (&episode.actions[step], &episode.observations[step].bounds);
                ranked.extend(taken);
                for rival in 0..config.ranking.rivals {
                    let start = ranked.len();
                    if rival % 2 == 0 {
                        ranked.extend(taken);
                        perturb(&mut ranked[start..], config.ranking.spread as f32, bounds, rng);
                    } else {
                        ranked.extend(uniform(bounds, rng));
                    }
                }
            }
        }
        let mut changes = Vec::new();
        if config.foresight.weight > 0.0 {
            for &(episode, step, _) in &rows[..sample.successes] {
                for &ahead in &config.model.foresight_steps {
                    let [now, later] = [0, ahead]
                        .map(|ahead| &episode.observations[step + ahead.min(episode.steps() - step)].state);
                    changes.extend(later.iter().zip(now).map(|(later, now)| later - now));
                }
            }
        }
        Self {
            tasks: preprocessor.tasks(&current),
            current: preprocessor.states(&current),
            next: preprocessor.states(&next),
            actions: rows.iter().flat_map(|&(e, step, _)| &e.actions[step]).copied().collect(),
            rewards: rows.iter().map(|&(e, step, _)| e.rewards[step]).collect(),
            continues: rows.iter().map(|&(e, step, _)| f32::from(!e.terminates_at(step))).collect(),
            returns: rows
                .iter()
                .map(|&(e, step, _)| e.return_from(step, config.target.discount as f32))
                .collect(),
            ranked,
            changes,
            examples: sample.successes,
        }
    }
}

/// A safe action, drawn uniformly.
pub(crate) fn uniform(bounds: &Bounds, rng: &mut Stream) -> impl Iterator<Item = f32> {
    bounds.low.iter().zip(&bounds.high).map(|(low, high)| low + (high - low) * rng.random::<f32>())
}

/// Adds Gaussian noise to an action, and keeps it safe.
pub(crate) fn perturb(action: &mut [f32], spread: f32, bounds: &Bounds, rng: &mut Stream) {
    action.iter_mut().for_each(|value| *value += spread * rng.sample::<f32, _>(StandardNormal));
    bounds.clip(action);
}
