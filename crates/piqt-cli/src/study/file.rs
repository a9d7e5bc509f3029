//! A study's TOML file, and the runs that it stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use piqt_core::in_range;
use piqt_sim::Experiment;
use piqt_train::Config;
use serde::Deserialize;
use sha1_smol::Sha1;
use toml::{Table, Value};

use super::outline::{Group, Outline, Panel};
use crate::config;

const PAPER: &str = include_str!("../../../../assets/studies/paper.toml");
const VERSION: u32 = 1;
const MAX_RUNS: usize = 10_000;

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
    grid: Vec<Grid>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grid {
    name: String,
    title: Option<String>,
    seeds: Option<Vec<u32>>,
    steps: Option<Vec<u64>>,
    episodes: Option<usize>,
    #[serde(default)]
    set: Table,
    /// Each combination of these lists' values is a comparison of its own.
    #[serde(default)]
    across: Table,
    #[serde(default)]
    arms: Vec<Arm>,
    /// Each combination of these is an arm, for each of `arms`.
    #[serde(default)]
    sweep: Table,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Arm {
    name: String,
    #[serde(default)]
    set: Table,
}

type Settings = Vec<(String, Value)>;

/// One run to train.
pub struct Job {
    /// It follows from all that decides the results, so grids share runs and an edit redoes only what it changes.
    pub name: String,
    pub label: String,
    pub config: Config,
    /// Where it is evaluated. The last is its length.
    pub steps: Vec<u64>,
    pub episodes: usize,
    pub is_first_seed: bool,
    pub keep_replay: bool,
}

#[derive(Default)]
pub struct Plan {
    pub outline: Outline,
    jobs: Vec<Job>,
    /// What each experiment's own files hash to.
    experiments: BTreeMap<String, String>,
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

/// A name, then some settings.
fn named(name: &str, settings: &Settings) -> String {
    Vec::from_iter(
        [name.into()]
            .into_iter()
            .filter(|name: &String| !name.is_empty())
            .chain(settings.iter().map(config::written)),
    )
    .join(", ")
}

/// Later settings override earlier ones.
fn resolve(settings: Settings, path: &Path) -> Result<Config> {
    let mut table = Table::new();
    // A study makes its own evaluations, off the clock.
    config::set(&mut table, "run.eval_steps", Some(0));
    settings.into_iter().for_each(|(key, value)| config::set(&mut table, &key, Some(value)));
    ensure!(!table.contains_key("seed"), "`seed` cannot be set; list the seeds under `seeds`");
    let config = config::for_new_run(config::anchored(table, path))?;
    ensure!(
        config.experiment.is_some() || config.gym.is_some(),
        "its runs need an `experiment` or a `gym` to be evaluated in"
    );
    Ok(config)
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self> {
        let mut table = if path == Path::new("paper") { PAPER.parse()? } else { config::read_table(path)? };
        let read = || {
            if let Some(version) = table.remove("version").filter(|version| *version != Value::from(VERSION))
            {
                bail!("it has format version {version} and this piqt reads {VERSION}; upgrade piqt");
            }
            let (file, mut plan) = (config::parse::<File>(table)?, Self::default());
            ensure!(!file.grid.is_empty(), "it has no [[grid]]");
            for grid in &file.grid {
                plan.add(grid, &file, path).with_context(|| format!("in the grid `{}`", grid.name))?;
            }
            let mut seen = BTreeSet::new();
            plan.jobs.retain(|job| seen.insert(job.name.clone()));
            Ok(plan)
        };
        read().with_context(|| format!("cannot use the study {}", path.display()))
    }

    /// Its place, and a hash of its settings, its own experiment's files and its measurements.
    fn identify(&mut self, config: &Config, steps: &[u64], episodes: usize) -> Result<String> {
        let mut config = config.clone();
        let place =
            config.gym.as_deref().and_then(|id| id.rsplit(':').next()).or(config.experiment.as_deref());
        let stem = Path::new(place.unwrap_or_default())
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        if let Some(name) = config.experiment.take() {
            if !self.experiments.contains_key(&name) {
                let mut hash = Sha1::from(&stem);
                Experiment::load(&name)?.files.iter().for_each(|(_, bytes)| hash.update(bytes));
                self.experiments.insert(name.clone(), hash.digest().to_string());
            }
            config.experiment = Some(self.experiments[&name].clone());
        }
        let hash = Sha1::from(serde_json::to_vec(&(config, steps, episodes))?).digest().to_string();
        Ok(format!("{stem}-{}", &hash[..10]))
    }

    fn add(&mut self, grid: &Grid, file: &File, path: &Path) -> Result<()> {
        let (seeds, steps) =
            (grid.seeds.as_ref().unwrap_or(&file.seeds), grid.steps.as_ref().unwrap_or(&file.steps));
        let episodes = in_range("episodes", grid.episodes.or(file.episodes).unwrap_or(700), 1..=1_000_000)?;
        ensure!(self.outline.0.iter().all(|panel| panel.grid != grid.name), "another grid has that name");
        ensure!(
            !seeds.is_empty() && BTreeSet::from_iter(seeds).len() == seeds.len(),
            "`seeds` must list one or more seeds, each once, such as [1, 2, 3]"
        );
        ensure!(
            steps.first().is_some_and(|&first| first > 0) && steps.is_sorted_by(|a, b| a < b),
            "`steps` must list the gradient steps to evaluate at, in rising order, such as [1000, 2000, 4000]"
        );
        let (panels, sweep, lone) =
            (combinations(&grid.across)?, combinations(&grid.sweep)?, [Arm::default()]);
        let arms = if grid.arms.is_empty() { &lone[..] } else { &grid.arms };
        let runs =
            [panels.len(), arms.len(), sweep.len(), seeds.len()].into_iter().fold(1, usize::saturating_mul);
        ensure!(runs.saturating_add(self.jobs.len()) <= MAX_RUNS, "it has more than {MAX_RUNS} runs");

        let [common, own] = [&file.set, &grid.set].map(|table| config::leaves(table.clone()));
        for across in panels {
            let mut panel = Panel {
                grid: grid.name.clone(),
                title: named(grid.title.as_ref().unwrap_or(&grid.name), &across),
                arms: Vec::new(),
            };
            let mut jobs = Vec::new();
            for (arm, swept) in arms.iter().flat_map(|arm| sweep.iter().map(move |swept| (arm, swept))) {
                let name = Some(named(&arm.name, swept))
                    .filter(|name| !name.is_empty())
                    .unwrap_or(grid.name.clone());
                ensure!(panel.arms.iter().all(|other| other.name != name), "two arms are called `{name}`");
                let settings = [config::leaves(arm.set.clone()), swept.clone()].concat();
                let config = resolve([&common[..], &own, &across, &settings].concat(), path)
                    .with_context(|| format!("in the arm `{name}`"))?;
                let identity = self.identify(&config, steps, episodes)?;
                let runs = Vec::from_iter(seeds.iter().map(|seed| format!("{identity}-seed-{seed}")));
                jobs.extend(seeds.iter().zip(&runs).enumerate().map(|(index, (&seed, run))| {
                    let label = format!("{}, {name}, seed {seed}", named(&grid.name, &across));
                    let config = Config { seed: seed.into(), ..config.clone() };
                    (
                        index,
                        Job {
                            name: run.clone(),
                            label,
                            config,
                            steps: steps.clone(),
                            episodes,
                            is_first_seed: index == 0,
                            keep_replay: file.keep_replay,
                        },
                    )
                }));
                panel.arms.push(Group {
                    name,
                    settings: settings.iter().map(config::written).collect(),
                    runs,
                });
            }
            // The arms take turns, so that a study that is cut short still compares them, and on a like machine.
            jobs.sort_by_key(|(seed, _)| *seed);
            self.jobs.extend(jobs.into_iter().map(|(_, job)| job));
            self.outline.0.push(panel);
        }
        Ok(())
    }

    /// Those of these grids, or without any all.
    pub fn jobs_of(&self, grids: &[String]) -> Result<Vec<&Job>> {
        let known = BTreeSet::from_iter(self.outline.0.iter().map(|panel| panel.grid.as_str()));
        if let Some(unknown) = grids.iter().find(|grid| !known.contains(grid.as_str())) {
            bail!("the study has no grid `{unknown}`; choose from {}", Vec::from_iter(known).join(", "));
        }
        let panels = self.outline.0.iter().filter(|panel| grids.is_empty() || grids.contains(&panel.grid));
        let wanted = BTreeSet::from_iter(panels.flat_map(Panel::runs));
        Ok(self.jobs.iter().filter(|job| wanted.contains(&job.name)).collect())
    }
}
