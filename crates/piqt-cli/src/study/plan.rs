//! The runs that a study's grids call for, each once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use piqt_sim::Experiment;
use piqt_train::Config;
use sha1_smol::Sha1;
use toml::Table;

use super::file::{self, Grid, Schedule, Settings, named};
use super::outline::{Group, Outline, Panel};
use crate::{config, run_folder, world};

/// One run to train.
pub struct Job {
    /// It follows from all that decides the results, so grids share runs and an edit redoes only what it changes.
    pub name: String,
    pub label: String,
    pub config: Config,
    pub schedule: Schedule,
    pub is_first_seed: bool,
}

#[derive(Default)]
pub struct Plan {
    pub outline: Outline,
    jobs: Vec<Job>,
    /// What each experiment's own files hash to.
    experiments: BTreeMap<String, String>,
}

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
        let table = file::table(path)?;
        let read = || {
            let (mut plan, mut seen) = (Self::default(), BTreeSet::new());
            for grid in file::grids(table)? {
                for across in &grid.across {
                    plan.add(&grid, across, path).with_context(|| format!("in the grid `{}`", grid.name))?;
                }
            }
            plan.jobs.retain(|job| seen.insert(job.name.clone()));
            anyhow::Ok(plan)
        };
        read().with_context(|| format!("cannot use the study {}", path.display()))
    }

    /// Its place, and a hash of its settings, its own experiment's files, its generator and its measurements.
    fn identify(&mut self, config: &Config, Schedule { steps, episodes, .. }: &Schedule) -> Result<String> {
        let (stem, mut config) = (run_folder::stem(config), config.clone());
        if let Some(name) = config.experiment.take() {
            if !self.experiments.contains_key(&name) {
                self.experiments.insert(name.clone(), world::digest(&stem, &Experiment::load(&name)?));
            }
            config.experiment = Some(self.experiments[&name].clone());
        }
        if let Some(generator) = world::generator(&config.sim2real)? {
            config.sim2real.generator = Sha1::from(&generator.bytes).digest().to_string();
        }
        let hash = Sha1::from(serde_json::to_vec(&(config, steps, episodes))?).digest().to_string();
        Ok(format!("{stem}-{}", &hash[..10]))
    }

    /// Adds one comparison.
    fn add(&mut self, grid: &Grid, across: &Settings, path: &Path) -> Result<()> {
        let (mut arms, mut configs) = (Vec::new(), Vec::new());
        for (name, settings) in &grid.arms {
            let config = resolve([&grid.common[..], across, settings].concat(), path)
                .with_context(|| format!("in the arm `{name}`"))?;
            let identity = self.identify(&config, &grid.schedule)?;
            let runs = grid.seeds.iter().map(|seed| format!("{identity}-seed-{seed}")).collect();
            arms.push(Group {
                name: name.clone(),
                settings: settings.iter().map(config::written).collect(),
                runs,
            });
            configs.push(config);
        }
        // The arms take turns, so that a study that is cut short still compares them, and on a like machine.
        for (index, &seed) in grid.seeds.iter().enumerate() {
            self.jobs.extend(arms.iter().zip(&configs).map(|(arm, config): (&Group, _)| Job {
                name: arm.runs[index].clone(),
                label: format!("{}, {}, seed {seed}", named(&grid.name, across), arm.name),
                config: Config { seed: seed.into(), ..Config::clone(config) },
                schedule: grid.schedule.clone(),
                is_first_seed: index == 0,
            }));
        }
        self.outline.0.push(Panel { grid: grid.name.clone(), title: named(&grid.title, across), arms });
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
