//! The page's tables. Each sorts by any column.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use maud::{Html, html};
use piqt_core::Split;

use crate::comparison::{Arm, Axis, Comparison, Difference, Run, SPLITS};
use crate::curve::{deviation, mean};
use crate::interval::{Interval, Measured, interval};
use crate::results::Played;

/// Its text, and the number that it sorts by if it has one.
struct Cell(String, Option<f64>);

fn text(text: impl ToString) -> Cell {
    Cell(text.to_string(), None)
}

fn table(heads: impl IntoIterator<Item = impl AsRef<str>>, rows: Vec<Vec<Cell>>) -> Option<Html> {
    (!rows.is_empty()).then(|| html! {
        .scroll { table {
            thead { tr { @for head in heads { th scope="col" { button { (head.as_ref()) } } } } }
            tbody { @for row in &rows { tr { @for Cell(text, value) in row { td data-value=[value] { (text) } } } } }
        } }
    })
}

/// How numbers are written: a factor, the decimals, and a unit.
#[derive(Clone, Copy)]
struct Unit(f64, usize, &'static str);

const PERCENT: Unit = Unit(100.0, 1, "%");
const POINTS: Unit = Unit(100.0, 1, "");
const PLAIN: Unit = Unit(1.0, 3, "");

impl Unit {
    fn cell(self, value: f64) -> Cell {
        if value.is_finite() {
            Cell(format!("{:.*}{}", self.1, value * self.0, self.2), Some(value))
        } else {
            text("")
        }
    }

    /// The mean, and with several values their standard deviation.
    fn spread(self, values: impl Iterator<Item = f64>) -> Cell {
        let values = Vec::from_iter(values.filter(|value| value.is_finite()));
        let mut cell = self.cell(mean(values.iter().copied()));
        if values.len() > 1 {
            cell.0 += &format!(" ± {:.*}", self.1, deviation(&values) * self.0);
        }
        cell
    }

    fn interval(self, interval: Option<Interval>) -> Cell {
        let Some(Interval { estimate, ci95 }) = interval else { return text("") };
        let signed = |value: f64| format!("{:+.*}{}", self.1, value * self.0, self.2);
        let range =
            ci95.map_or("one seed".into(), |[low, high]| format!("{} to {}", signed(low), signed(high)));
        Cell(format!("{} ({range})", signed(estimate)), Some(estimate))
    }
}

impl Difference {
    fn cells(&self) -> [Cell; 7] {
        let (level, gap) = if self.is_success { (PERCENT, POINTS) } else { (PLAIN, PLAIN) };
        let place =
            if self.axis == Axis::Step { format!("step {}", self.at) } else { format!("{:.0} s", self.at) };
        [
            text(&self.arm),
            text(self.split),
            text(place + if self.half_way { ", half way" } else { "" }),
            level.cell(self.value),
            level.cell(self.baseline_value),
            gap.interval(Some(self.difference)),
            PERCENT.interval(self.relative),
        ]
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [arm, split, place, value, base, difference, _] = self.cells().map(|cell| cell.0);
        write!(f, "{arm} against {}, {split}, at {place}: {value} and {base}, {difference}", self.baseline)
    }
}

pub fn differences(comparison: &Comparison) -> Option<Html> {
    let rows = comparison.differences().iter().map(|difference| difference.cells().into()).collect();
    table(["arm", "tasks", "at", "its own", &comparison.arms.first()?.name, "difference", "relative"], rows)
}

/// Each arm at its runs' last evaluations.
pub fn arms(comparison: &Comparison) -> Option<Html> {
    let unit = if comparison.is_success() { PERCENT } else { PLAIN };
    let trained = comparison.runs().filter_map(|run| run.last(Split::Train));
    let mut skills = BTreeSet::from_iter(trained.flat_map(|score| score.by_skill.keys()).map(String::as_str));
    if skills.len() < 2 {
        skills.clear();
    }
    let row = |arm: &Arm| {
        let last = || arm.scored().filter_map(|run| run.results.points.last());
        let scores = |split| arm.scored().filter_map(move |run| run.last(split));
        let mut row = vec![
            text(&arm.name),
            text(arm.settings.join(" ")),
            Unit(1.0, 0, "").cell(last().count() as f64),
            Unit(1.0, 0, "").cell(mean(last().map(|point| point.step as f64))),
            Unit(1.0 / 60.0, 1, "").cell(mean(last().map(|point| point.seconds))),
        ];
        row.extend(SPLITS.map(|split| unit.spread(scores(split).map(|score| score.value()))));
        let skill = |name: &&str| {
            PERCENT.spread(scores(Split::Train).filter_map(|score| score.by_skill.get(*name).copied()))
        };
        row.into_iter().chain(skills.iter().map(skill)).collect()
    };
    let heads = ["arm", "settings", "seeds", "steps", "minutes", "train", "held-out"];
    table(heads.iter().chain(&skills), comparison.arms.iter().map(row).collect())
}

/// Each task's success, over all of an arm's seeds.
pub fn tasks(comparison: &Comparison) -> Option<Html> {
    let mut counts = BTreeMap::<_, Vec<[usize; 2]>>::new();
    for (index, arm) in comparison.arms.iter().enumerate() {
        for (split, score) in arm.runs.iter().flat_map(|run| SPLITS.map(|split| (split, run.last(split)))) {
            for (task, [won, played]) in
                score.iter().filter(|score| score.success.is_some()).flat_map(|score| &score.by_task)
            {
                let row = counts
                    .entry((task, split.to_string()))
                    .or_insert_with(|| vec![[0; 2]; comparison.arms.len()]);
                row[index] = [row[index][0] + won, row[index][1] + played];
            }
        }
    }
    let cell = |[won, played]: [usize; 2]| match Unit(100.0, 0, "%").cell(won as f64 / played as f64) {
        Cell(rate, Some(value)) => Cell(format!("{rate} of {played}"), Some(value)),
        empty => empty,
    };
    let rows = counts.into_iter().map(|((task, split), row)| {
        [text(task), text(split)].into_iter().chain(row.into_iter().map(cell)).collect()
    });
    table(
        ["task", "split"].into_iter().chain(comparison.arms.iter().map(|arm| arm.name.as_str())),
        rows.collect(),
    )
}

/// Pearson's, between each episode's information and its TD error.
fn correlation(episodes: &[Played]) -> f64 {
    let centred = |of: fn(&Played) -> f32| {
        let centre = mean(episodes.iter().map(|played| of(played).into()));
        Vec::from_iter(episodes.iter().map(|played| f64::from(of(played)) - centre))
    };
    let (x, y) = (centred(|played| played.information), centred(|played| played.td_error));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    dot(&x, &y) / (dot(&x, &x) * dot(&y, &y)).sqrt()
}

/// The share of failures in the tenth of the episodes with the highest TD error.
fn failures_where_surprised(episodes: &[Played]) -> f64 {
    let mut sorted = episodes.to_vec();
    sorted.sort_by(|one, other| other.td_error.total_cmp(&one.td_error));
    mean(sorted.iter().take(sorted.len().div_ceil(10)).map(|played| f64::from(!played.success)))
}

/// The scatter plots' figures.
pub fn information(comparison: &Comparison) -> Option<Html> {
    let row = |arm: &Arm| {
        let runs = || {
            arm.runs.iter().map(|run: &Run| &run.results.episodes[..]).filter(|episodes| !episodes.is_empty())
        };
        let [won, lost] = [true, false].map(|success| {
            let of = |episodes: &[Played]| {
                mean(episodes.iter().filter(|e| e.success == success).map(|e| e.information.into()))
            };
            Vec::from_iter(
                runs()
                    .map(of)
                    .filter(|value| value.is_finite())
                    .map(|value| Measured { value, episodes: None }),
            )
        });
        runs().next().map(|_| {
            vec![
                text(&arm.name),
                PLAIN.spread(won.iter().map(|run| run.value)),
                PLAIN.spread(lost.iter().map(|run| run.value)),
                PLAIN.interval(interval([&won, &lost], |[won, lost]| won - lost)),
                PLAIN.spread(runs().map(correlation)),
                PERCENT.spread(
                    runs().map(|episodes| mean(episodes.iter().map(|played| f64::from(!played.success)))),
                ),
                PERCENT.spread(runs().map(failures_where_surprised)),
            ]
        })
    };
    let heads = [
        "arm",
        "in successes",
        "in failures",
        "difference",
        "correlation with TD error",
        "failures",
        "in the tenth with most TD error",
    ];
    table(heads, comparison.arms.iter().filter_map(row).collect())
}

pub fn probes(comparison: &Comparison) -> Option<Html> {
    let names = BTreeSet::from_iter(comparison.runs().flat_map(|run| run.results.probes.keys()));
    let row = |name: &String| {
        let of =
            |arm: &Arm| PLAIN.spread(arm.runs.iter().filter_map(|run| run.results.probes.get(name).copied()));
        [text(name)].into_iter().chain(comparison.arms.iter().map(of)).collect()
    };
    let heads = ["probe"].into_iter().chain(comparison.arms.iter().map(|arm| arm.name.as_str()));
    table(heads, names.into_iter().map(row).collect())
}
