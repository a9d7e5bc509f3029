//! A study's TOML file, and the comparisons that each of its grids stands for.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use piqt_core::in_range;
use serde::Deserialize;
use toml::{Table, Value};

use crate::config;

const PAPER: &str = piqt_assets::PAPER_STUDY;
const VERSION: u32 = 1;
const MAX_RUNS: usize = 10_000;
const EPISODES: usize = 700;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    seeds: Vec<u32>,
    #[serde(default)]
    steps: Vec<u64>,
    episodes: Option<usize>,
    #[serde(default)]
    keep_replay: bool,
    #[serde(default)]
    set: Table,
    #[serde(default)]
    grid: Vec<GridEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GridEntry {
    name: String,
    title: Option<String>,
    seeds: Option<Vec<u32>>,
    steps: Option<Vec<u64>>,
    episodes: Option<usize>,
    #[serde(default)]
    set: Table,
    #[serde(default)]
    across: Table,
    #[serde(default)]
    arms: Vec<ArmEntry>,
    #[serde(default)]
    sweep: Table,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ArmEntry {
    name: String,
    #[serde(default)]
    set: Table,
}

/// Under dotted keys. Later ones override earlier ones.
pub type Settings = Vec<(String, Value)>;

/// How a run is measured.
#[derive(Clone)]
pub struct Schedule {
    /// Where it is evaluated. The last is its length.
    pub steps: Vec<u64>,
    pub episodes: usize,
    pub keep_replay: bool,
}

/// A grid, checked and with its lists multiplied out.
pub struct Grid {
    pub name: String,
    pub title: String,
    pub seeds: Vec<u32>,
    pub schedule: Schedule,
    pub common: Settings,
    /// Each is a comparison of its own.
    pub across: Vec<Settings>,
    pub arms: Vec<(String, Settings)>,
}

/// Every way to take one value from each of a table's lists.
fn combinations(lists: &Table) -> Result<Vec<Settings>> {
    let mut all = vec![Settings::new()];
    for (key, list) in config::leaves(lists.clone()) {
        let values = list.as_array().filter(|values| !values.is_empty());
        let values =
            values.with_context(|| format!("`{key}` takes a list of the values to try, such as [{list}]"))?;
        ensure!(all.len() * values.len() <= MAX_RUNS, "it has more than {MAX_RUNS} runs");
        let with = |before: &Settings| {
            Vec::from_iter(values.iter().map(|value| [&before[..], &[(key.clone(), value.clone())]].concat()))
        };
        all = all.iter().flat_map(with).collect();
    }
    Ok(all)
}

/// Any name, then some settings.
pub fn named(name: &str, settings: &Settings) -> String {
    let name = (!name.is_empty()).then(|| name.into());
    Vec::from_iter(name.into_iter().chain(settings.iter().map(config::written))).join(", ")
}

impl GridEntry {
    /// `runs` counts those of all grids so far.
    fn expand(&self, file: &File, runs: &mut usize) -> Result<Grid> {
        let (seeds, steps) =
            (self.seeds.as_ref().unwrap_or(&file.seeds), self.steps.as_ref().unwrap_or(&file.steps));
        let episodes =
            in_range("episodes", self.episodes.or(file.episodes).unwrap_or(EPISODES), 1..=1_000_000)?;
        ensure!(!self.name.is_empty(), "its `name` is empty");
        ensure!(
            !seeds.is_empty() && BTreeSet::from_iter(seeds).len() == seeds.len(),
            "`seeds` must list one or more seeds, each once, such as [1, 2, 3]"
        );
        ensure!(
            steps.first().is_some_and(|&first| first > 0) && steps.is_sorted_by(|a, b| a < b),
            "`steps` must list the gradient steps to evaluate at, in rising order, such as [1000, 2000, 4000]"
        );
        let (across, sweep, lone) =
            (combinations(&self.across)?, combinations(&self.sweep)?, [ArmEntry::default()]);
        let entries = if self.arms.is_empty() { &lone[..] } else { &self.arms };
        let own = [across.len(), entries.len(), sweep.len(), seeds.len()]
            .into_iter()
            .fold(1, usize::saturating_mul);
        *runs = runs.saturating_add(own);
        ensure!(*runs <= MAX_RUNS, "it has more than {MAX_RUNS} runs");

        let mut arms = Vec::<(String, _)>::new();
        for (arm, swept) in entries.iter().flat_map(|arm| sweep.iter().map(move |swept| (arm, swept))) {
            let name = if arm.name.is_empty() && swept.is_empty() {
                self.name.clone()
            } else {
                named(&arm.name, swept)
            };
            ensure!(arms.iter().all(|(other, _)| *other != name), "two arms are called `{name}`");
            arms.push((name, [config::leaves(arm.set.clone()), swept.clone()].concat()));
        }
        Ok(Grid {
            name: self.name.clone(),
            title: self.title.as_ref().unwrap_or(&self.name).clone(),
            seeds: seeds.clone(),
            schedule: Schedule { steps: steps.clone(), episodes, keep_replay: file.keep_replay },
            common: [&file.set, &self.set].map(|table| config::leaves(table.clone())).concat(),
            across,
            arms,
        })
    }
}

/// The file at `path`, or the built-in study of that name.
pub fn table(path: &Path) -> Result<Table> {
    if path == Path::new("paper") { Ok(PAPER.parse()?) } else { config::read_table(path) }
}

pub fn grids(mut table: Table) -> Result<Vec<Grid>> {
    config::check_version(&table, VERSION)?;
    table.remove("version");
    let (file, mut names, mut runs) = (config::parse::<File>(table)?, BTreeSet::new(), 0);
    ensure!(!file.grid.is_empty(), "it has no [[grid]]");
    let expand = |entry: &GridEntry| {
        ensure!(names.insert(entry.name.clone()), "two grids are called `{}`", entry.name);
        entry.expand(&file, &mut runs).with_context(|| format!("in the grid `{}`", entry.name))
    };
    file.grid.iter().map(expand).collect()
}
