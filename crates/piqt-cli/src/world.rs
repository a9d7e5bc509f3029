//! From an experiment's name and settings to environments.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use piqt_core::{Env, EnvFactory, Spec};
use piqt_sim::{Experiment, Sim, SimConfig};
use piqt_text::{Embedded, Sentences};

#[derive(Clone)]
pub struct World {
    pub experiment: Arc<Experiment>,
    pub config: SimConfig,
    /// Present if sentences tell the tasks.
    pub sentences: Option<Arc<Sentences>>,
    /// What the policy hears in place of each task's own sentences.
    said: Option<String>,
}

/// The `[env]` section as a run or a policy stores it.
pub fn settings(env: &serde_json::Value) -> Result<SimConfig> {
    serde_json::from_value(env.clone()).context("the stored [env] settings are wrong")
}

/// The inverse of [`settings`]. Through text, so that an f32 is stored as it was typed.
pub fn stored(config: &SimConfig) -> Result<serde_json::Value> {
    Ok(serde_json::from_str(&serde_json::to_string(config)?)?)
}

/// An experiment's name as the file at `path` means it: an experiment's own file is relative to that one.
pub fn named_in(path: &Path, name: &str) -> String {
    if piqt_sim::is_file(name) { path.with_file_name(name).to_string_lossy().into() } else { name.into() }
}

impl World {
    /// `encoder` is the folder of the sentence encoder, if it is not to come from the hub.
    pub fn new(name: &str, config: SimConfig, encoder: Option<&PathBuf>) -> Result<Self> {
        Self::saying(None, name, config, encoder)
    }

    pub fn saying(
        said: Option<&str>,
        name: &str,
        mut config: SimConfig,
        encoder: Option<&PathBuf>,
    ) -> Result<Self> {
        config.validate()?;
        let experiment = Arc::new(Experiment::load(name)?);
        config.control.get_or_insert(experiment.control);
        let embed = |_| Sentences::embed(experiment.all_sentences().chain(said), encoder.map(AsRef::as_ref));
        let sentences = experiment.all_sentences().next().map(embed).transpose()?.map(Arc::new);
        Ok(Self { experiment, config, sentences, said: said.map(Into::into) })
    }

    pub fn make(&self) -> Result<Box<dyn Env>> {
        let sim = Sim::new(self.experiment.clone(), &self.config)?;
        Ok(match &self.sentences {
            Some(sentences) => Box::new(Embedded::new(sim, sentences.clone(), self.said.clone())),
            None => Box::new(sim),
        })
    }

    pub fn spec(&self) -> Result<Spec> {
        Ok(self.make()?.spec().clone())
    }

    pub fn factory(&self) -> Arc<EnvFactory> {
        let world = self.clone();
        Arc::new(move || world.make())
    }
}
