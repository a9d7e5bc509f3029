//! The networks that the benchmarks time and the doctor checks.

use anyhow::{Context, Result};
use piqt_bench::{OTHER_NETWORKS, Workload};
use piqt_text::Sentences;
use piqt_train::Config;

use crate::config;
use crate::world::{self, World};

/// The network of these settings, in their experiment.
pub fn of_config(name: &str, config: Config) -> Result<Workload> {
    let experiment = config.experiment.as_deref().context("benchmarks run on an experiment")?;
    let spec = World::new(experiment, world::settings(&config.env)?, &Sentences::new(None)?)?.spec()?;
    Workload::new(name, config, &spec)
}

/// The network of a preset.
pub fn of_preset(name: &str) -> Result<Workload> {
    of_config(name, config::from_settings(&[&format!("preset={name}")])?)
}

/// `laptop`, the networks that no preset uses, and `paper`.
pub fn all() -> Result<Vec<Workload>> {
    let others = OTHER_NETWORKS
        .iter()
        .map(|(name, changes)| of_config(&format!("other/{name}"), config::resolve(changes.parse()?)?));
    [of_preset("laptop")].into_iter().chain(others).chain([of_preset("paper")]).collect()
}
