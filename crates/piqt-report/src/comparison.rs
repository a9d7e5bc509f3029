//! Groups of runs that are set side by side, and how each differs from the first.

use std::collections::BTreeMap;

use piqt_core::Split;
use serde::Serialize;

use crate::curve::{Curve, band};
use crate::interval::{Interval, Measured, centre, interval};
use crate::results::{Exhibits, Point, Results, Score};

pub const SPLITS: [Split; 2] = [Split::Train, Split::HeldOut];
/// A baseline counts as half way if its success is this near 50%.
const HALF_WAY: f64 = 0.15;

/// One run, as a report shows it.
#[derive(Default)]
pub struct Run {
    /// Its evaluations.
    pub results: Results,
    /// Each of the log's values, as `[step, seconds, value]`.
    pub log: BTreeMap<String, Vec<[f64; 3]>>,
    /// If it has any.
    pub exhibits: Option<Exhibits>,
}

/// Runs that differ only in their seeds.
pub struct Arm {
    /// For legends and tables.
    pub name: String,
    /// What sets it apart, as `KEY=VALUE`.
    pub settings: Vec<String>,
    /// One a seed.
    pub runs: Vec<Run>,
}

/// Arms that are shown side by side.
pub struct Comparison {
    /// Its section's heading.
    pub title: String,
    /// The first is the baseline.
    pub arms: Vec<Arm>,
    /// Shown under the title.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    Step,
    Seconds,
}

impl Axis {
    fn of(self, point: &Point) -> f64 {
        if self == Self::Step { point.step as f64 } else { point.seconds }
    }
}

/// How far an arm is ahead of the baseline at one point.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// Its name.
    pub arm: String,
    /// The baseline's name.
    pub baseline: String,
    /// The tasks that were played.
    pub split: Split,
    /// Both are read where this axis is `at`.
    pub axis: Axis,
    /// In steps or seconds.
    pub at: f64,
    /// Whether that is where the baseline is nearest 50%. If not, it is the furthest that all their runs got.
    pub half_way: bool,
    /// Whether the values are success rates. If not, they are mean returns.
    pub is_success: bool,
    /// The arm's mean over its seeds.
    pub value: f64,
    /// The same for the baseline.
    pub baseline_value: f64,
    /// `value - baseline_value`
    pub difference: Interval,
    /// As a share of the baseline's value.
    pub relative: Option<Interval>,
}

impl Run {
    pub(crate) fn curve(&self, axis: Axis, split: Split) -> Curve {
        let points = self.results.points.iter();
        Curve(points.filter_map(|point| Some([axis.of(point), point.score(split)?.value()])).collect())
    }

    pub(crate) fn last(&self, split: Split) -> Option<&Score> {
        self.results.points.last()?.score(split)
    }
}

impl Arm {
    /// Those that have been evaluated.
    pub(crate) fn scored(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| !run.results.points.is_empty())
    }

    pub(crate) fn curves(&self, axis: Axis, split: Split) -> Vec<Curve> {
        self.scored().map(|run| run.curve(axis, split)).collect()
    }

    /// Each run's figure there, if they all got that far.
    fn measured(&self, axis: Axis, at: f64, split: Split) -> Option<Vec<Measured>> {
        let of = |run: &Run| {
            let next = run
                .results
                .points
                .iter()
                .filter(|point| axis.of(point) >= at)
                .find_map(|point| point.score(split))?;
            Some(Measured {
                value: run.curve(axis, split).at(at)?,
                episodes: next.success.map(|_| next.episodes),
            })
        };
        self.scored().map(of).collect()
    }

    /// The step at which its success is nearest 50%, and the mean time to get there.
    fn half_way(&self) -> Option<[f64; 2]> {
        let gap = |point: &[f64; 3]| (point[1] - 0.5).abs();
        let points =
            band(&self.curves(Axis::Step, Split::Train)).into_iter().filter(|point| gap(point) <= HALF_WAY);
        let [step, ..] = points.min_by(|one, other| gap(one).total_cmp(&gap(other)))?;
        let clock = |run: &Run| {
            Curve(run.results.points.iter().map(|point| [point.step as f64, point.seconds]).collect())
        };
        Some([step, crate::curve::mean(self.scored().filter_map(|run| clock(run).at(step)))])
    }
}

impl Comparison {
    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.arms.iter().flat_map(|arm| &arm.runs)
    }

    /// Whether its runs are judged by success. If not, it is by their returns.
    pub(crate) fn is_success(&self) -> bool {
        self.runs().filter_map(|run| run.last(Split::Train)).all(|score| score.success.is_some())
    }

    /// Each arm against the baseline.
    pub fn differences(&self) -> Vec<Difference> {
        let Some((baseline, others)) = self.arms.split_first() else { return Vec::new() };
        let (is_success, mut differences) = (self.is_success(), Vec::new());
        for arm in others {
            let last = || baseline.scored().chain(arm.scored()).filter_map(|run| run.results.points.last());
            let end = [Axis::Step, Axis::Seconds]
                .map(|axis| last().map(|point| axis.of(point)).fold(f64::MAX, f64::min));
            let half = baseline.half_way().filter(|half| is_success && half[0] < end[0]);
            for (half_way, places) in half.map(|half| (true, half)).into_iter().chain([(false, end)]) {
                for (axis, at) in [Axis::Step, Axis::Seconds].into_iter().zip(places) {
                    differences.extend(SPLITS.into_iter().filter_map(|split| {
                        let groups =
                            [&arm.measured(axis, at, split)?[..], &baseline.measured(axis, at, split)?];
                        let [value, baseline_value] = groups.map(centre);
                        Some(Difference {
                            arm: arm.name.clone(),
                            baseline: baseline.name.clone(),
                            difference: interval(groups, |[own, base]| own - base)?,
                            relative: interval(groups, |[own, base]| (own - base) / base.abs()),
                            split,
                            axis,
                            at,
                            half_way,
                            is_success,
                            value,
                            baseline_value,
                        })
                    }));
                }
            }
        }
        differences
    }
}
