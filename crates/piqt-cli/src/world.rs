//! From an experiment's name and settings to environments.

use std::sync::Arc;

use anyhow::{Context, Result};
use piqt_core::{Env, EnvFactory};
use piqt_sim::{Sim, SimConfig};

#[derive(Clone)]
pub struct World {
    pub experiment: String,
    pub config: SimConfig,
}

impl World {
    /// `env` is the section as a run or a policy stores it.
    pub fn new(experiment: &str, env: &serde_json::Value) -> Result<Self> {
        let config = serde_json::from_value(env.clone()).context("the stored [env] settings are wrong")?;
        Ok(Self { experiment: experiment.into(), config })
    }

    pub fn make(&self) -> Result<Box<dyn Env>> {
        self.config.validate()?;
        Ok(Box::new(Sim::new(&self.experiment, &self.config)?))
    }

    pub fn factory(&self) -> Arc<EnvFactory> {
        let world = self.clone();
        Arc::new(move || world.make())
    }
}
