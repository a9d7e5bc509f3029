//! Sampled transitions, decoded into the arrays that the updater and the learner upload.

use piqt_core::{Bounds, Stream};
use piqt_model::{HostStates, HostTasks, Moment, Preprocessor};
use piqt_replay::{Row, Sample};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::config::Config;

/// The factor that brings the differences between states in a batch to about unit size.
const STATE_UNIT: f32 = 3.0;

/// Host memory only, so it can be made on any thread. Arrays have a row a transition.
#[derive(Clone)]
pub struct Batch {
    /// The states and the actions taken in them.
    pub present: Present,
    /// The states that followed.
    pub next: HostStates,
    /// For the actions.
    pub rewards: Vec<f32>,
    /// 0 where the task ended, else 1.
    pub continues: Vec<f32>,
    /// The discounted reward that each episode went on to collect.
    pub returns: Vec<f32>,
    /// The values of `model.ceb_state`, `ceb.horizon` steps on.
    pub later: Vec<f32>,
}

/// The part of a batch that the learner reads.
#[derive(Clone)]
pub struct Present {
    /// They hold for the next states too.
    pub tasks: HostTasks,
    /// Before the actions.
    pub states: HostStates,
    /// As carried out.
    pub actions: Vec<f32>,
    /// This many rows, at the front, are from examples: successes that are worth imitating.
    pub examples: usize,
    /// For each of those: the action taken, then its rivals.
    pub ranked: Vec<f32>,
    /// For each of those: how its state went on to change over each of `model.foresight_steps`.
    pub changes: Vec<f32>,
}

impl Batch {
    /// From transitions of a replay in this process.
    pub fn new(sample: &Sample, preprocessor: &Preprocessor, config: &Config, rng: &mut Stream) -> Self {
        let outlook = config.outlook();
        let rows = Vec::from_iter(sample.transitions.iter().map(|transition| transition.row(&outlook)));
        Self::of_rows(&rows, sample.successes, preprocessor, config, rng)
    }

    /// The rows have the configuration's outlook, and the first `examples` are examples.
    pub fn of_rows(
        rows: &[Row],
        examples: usize,
        preprocessor: &Preprocessor,
        config: &Config,
        rng: &mut Stream,
    ) -> Self {
        // One crop for all three images of a transition, so that they stay aligned.
        let corners = Vec::from_iter(rows.iter().map(|_| preprocessor.random_corner(rng)));
        let [current, next] = [1, 0].map(|back| {
            Vec::from_iter(rows.iter().zip(&corners).map(|(&Row { seen, first, context, .. }, &corner)| {
                Moment { seen: &seen[..seen.len() - back], first, context, corner }
            }))
        });
        let (mut ranked, mut changes, foreseen) =
            (Vec::new(), Vec::new(), config.model.foresight_steps.len());
        for row in &rows[..examples] {
            let before = row.before();
            if config.ranking.weight > 0.0 {
                ranked.extend(row.action);
                for rival in 0..config.ranking.rivals {
                    let start = ranked.len();
                    if rival % 2 == 0 {
                        ranked.extend(row.action);
                        perturb(&mut ranked[start..], config.ranking.spread as f32, &before.bounds, rng);
                    } else {
                        ranked.extend(uniform(&before.bounds, rng));
                    }
                }
            }
            if config.foresight.weight > 0.0 {
                let pairs = row.later[..foreseen].iter().flat_map(|later| later.iter().zip(&before.state));
                changes.extend(pairs.map(|(later, now)| later - now));
            }
        }
        let later = rows.iter().flat_map(|row| {
            config.model.ceb_state.iter().filter_map(|&index| row.later[foreseen].get(index))
        });
        Self {
            present: Present {
                tasks: preprocessor.tasks(&current),
                states: preprocessor.states(&current),
                actions: rows.iter().flat_map(|row| row.action).copied().collect(),
                examples,
                ranked,
                changes,
            },
            next: preprocessor.states(&next),
            rewards: rows.iter().map(|row| row.reward).collect(),
            continues: rows.iter().map(|row| f32::from(row.continues)).collect(),
            returns: rows.iter().map(|row| row.collected).collect(),
            later: later.map(|value| STATE_UNIT * value).collect(),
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
