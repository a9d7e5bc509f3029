//! 95% intervals on how two groups of runs differ.
//!
//! The bootstrap's percentiles are far too narrow for three seeds, so it gives only the standard error,
//! and Student's t on Welch's degrees of freedom gives the width.

use piqt_core::{Role, Seed, Stream};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_distr::Binomial;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::curve::{deviation, mean};

const RESAMPLES: usize = 2000;

/// One run's figure.
#[derive(Clone, Copy)]
pub struct Measured {
    pub value: f64,
    /// If it is a success rate, of how many episodes.
    pub episodes: Option<usize>,
}

/// An estimate with its confidence interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Interval {
    /// From the runs as they are.
    pub estimate: f64,
    /// `None` if either group has only one run.
    pub ci95: Option<[f64; 2]>,
}

pub fn centre(group: &[Measured]) -> f64 {
    mean(group.iter().map(|run| run.value))
}

/// Drawing one fewer than there are makes the mean's variance unbiased.
fn other_seeds(group: &[Measured], rng: &mut Stream) -> f64 {
    mean((1..group.len()).filter_map(|_| Some(group.choose(rng)?.value)))
}

fn other_episodes(group: &[Measured], rng: &mut Stream) -> f64 {
    mean(group.iter().map(|&Measured { value, episodes }| {
        let binomial =
            episodes.and_then(|count| Some((count as f64, Binomial::new(count as u64, value).ok()?)));
        binomial.map_or(value, |(count, binomial)| rng.sample(binomial) as f64 / count)
    }))
}

fn degrees_of_freedom(groups: [&[Measured]; 2]) -> f64 {
    let [(first, n), (second, m)] = groups.map(|group| {
        let count = group.len() as f64;
        (deviation(&Vec::from_iter(group.iter().map(|run| run.value))).powi(2) / count, count - 1.0)
    });
    // `max` passes over the NaN that two groups with no spread give.
    ((first + second).powi(2) / (first.powi(2) / n + second.powi(2) / m)).max(n.min(m))
}

/// `statistic` takes the two groups' means. `None` if it is not finite.
pub fn interval(groups: [&[Measured]; 2], statistic: fn([f64; 2]) -> f64) -> Option<Interval> {
    let estimate = Some(statistic(groups.map(centre))).filter(|estimate| estimate.is_finite())?;
    if groups.iter().any(|group| group.len() < 2) {
        return Some(Interval { estimate, ci95: None });
    }
    let rng = &mut Seed(0).stream(Role::Analysis, 0);
    let [seeds, episodes] = [other_seeds, other_episodes].map(|resample| {
        deviation(&Vec::from_iter(
            (0..RESAMPLES).map(|_| statistic(groups.map(|group| resample(group, rng)))),
        ))
    });
    // Seeds that happen to agree cannot be surer than their episodes allow.
    let half =
        seeds.max(episodes) * StudentsT::new(0.0, 1.0, degrees_of_freedom(groups)).ok()?.inverse_cdf(0.975);
    (seeds + episodes)
        .is_finite()
        .then_some(Interval { estimate, ci95: Some([estimate - half, estimate + half]) })
}
