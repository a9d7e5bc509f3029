//! From an experiment's name and settings to environments.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use piqt_core::{Env, EnvFactory, Spec, Split};
use piqt_sim::{Experiment, Sim, SimConfig};
use piqt_sim2real::{Generator, Translated};
use piqt_text::{Embedded, Sentences};
use piqt_train::config::Sim2realConfig;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::detected::{Chain, Detected, Tally};
use crate::sim2real::GENERATOR;

/// An experiment with its settings: all that it takes to make environments.
#[derive(Clone)]
pub struct World {
    /// Its objects, tasks and robot.
    pub experiment: Arc<Experiment>,
    /// The `[env]` settings, with the control mode settled.
    pub config: SimConfig,
    /// What embeds the tasks' sentences.
    pub sentences: Arc<Sentences>,
    /// What the policy hears in place of each task's own sentences.
    pub said: Option<String>,
    /// What its frames pass through.
    pub generator: Option<Generator>,
    /// What places its markers, unless the simulator does.
    pub chain: Option<Arc<Chain>>,
}

/// The `[env]` section as a run or a policy stores it.
pub fn settings<T: DeserializeOwned>(env: &serde_json::Value) -> Result<T> {
    serde_json::from_value(env.clone()).context("the stored [env] settings are wrong")
}

/// The inverse of [`settings`]. Through text, so that an f32 is stored as it was typed.
pub fn stored(config: &impl Serialize) -> Result<serde_json::Value> {
    Ok(serde_json::from_str(&serde_json::to_string(config)?)?)
}

/// An experiment's name as the file at `path` means it: an experiment's own file is relative to that one.
pub fn named_in(path: &Path, name: &str) -> String {
    if piqt_sim::is_file(name) { path.with_file_name(name).to_string_lossy().into() } else { name.into() }
}

/// Makes a path that the file at `path` holds mean what it does there. An empty one names nothing.
pub fn anchor(own: &mut String, path: &Path) {
    if !own.is_empty() {
        *own = path.with_file_name(&own).to_string_lossy().into();
    }
}

/// The generator that these settings name, by its file or its folder.
pub fn generator(config: &Sim2realConfig) -> Result<Option<Generator>> {
    let path = Path::new(&config.generator);
    let load = || Generator::load(&if path.is_dir() { path.join(GENERATOR) } else { path.into() });
    (!config.is_off()).then(load).transpose()
}

/// A hash of `salt` and a user's own experiment's files.
pub fn digest(salt: &str, experiment: &Experiment) -> String {
    let mut hash = sha1_smol::Sha1::from(salt);
    experiment.files.iter().for_each(|(_, bytes)| hash.update(bytes));
    hash.digest().to_string()
}

impl World {
    /// `name` is a built-in experiment or a file.
    pub fn new(name: &str, mut config: SimConfig, sentences: &Arc<Sentences>) -> Result<Self> {
        config.validate()?;
        let experiment = Arc::new(Experiment::load(name)?);
        config.control.get_or_insert(experiment.control);
        // All at once is faster, and a missing encoder is found before the work starts.
        sentences.embed(&Vec::from_iter(experiment.all_sentences()))?;
        Ok(Self {
            experiment,
            config,
            sentences: sentences.clone(),
            said: None,
            generator: None,
            chain: None,
        })
    }

    /// Whether sentences tell its tasks, in place of markers.
    pub fn is_told_by_language(&self) -> bool {
        self.experiment.all_sentences().next().is_some()
    }

    /// The split whose tasks are to be drawn. Where none is held out, held-out wordings take their place.
    pub fn choose(&mut self, split: Split) -> Split {
        if self.is_told_by_language() && self.experiment.tasks.iter().all(|task| task.split != split) {
            self.config.wordings = split;
            return Split::Train;
        }
        split
    }

    /// The world and split that test what training never saw, if there is any such thing.
    pub fn held_out(&self) -> Option<(Self, Split)> {
        let mut world = self.clone();
        let split = world.choose(Split::HeldOut);
        let mut tasks = (0..self.experiment.tasks.len())
            .filter(|&task| self.experiment.tasks[task].split == split)
            .peekable();
        let can_be_told = |task| {
            !self.is_told_by_language() || !self.experiment.sentences(task, world.config.wordings).is_empty()
        };
        (tasks.peek().is_some() && tasks.all(can_be_told)).then_some((world, split))
    }

    /// One environment, with whichever wrappers apply.
    pub fn make(&self) -> Result<Box<dyn Env>> {
        let sim = Sim::new(self.experiment.clone(), &self.config)?;
        let env: Box<dyn Env> = match &self.chain {
            _ if self.is_told_by_language() => {
                Box::new(Embedded::new(sim, self.sentences.embedder(), self.said.clone()))
            }
            Some(chain) => Box::new(Detected::new(sim, self, chain.clone())?),
            None => Box::new(sim),
        };
        let Some(generator) = &self.generator else { return Ok(env) };
        Ok(Box::new(Translated::new(env, generator.clone())?))
    }

    /// How the detector has fared so far, if it places the markers.
    pub fn tally(&self) -> Option<Tally> {
        self.chain.as_ref().map(|chain| *chain.tally.lock().expect("no holder panics"))
    }

    /// The sizes of its observations and actions.
    pub fn spec(&self) -> Result<Spec> {
        Ok(self.make()?.spec().clone())
    }

    /// What makes an environment for each thread.
    pub fn factory(&self) -> Arc<EnvFactory> {
        let world = self.clone();
        Arc::new(move || world.make())
    }
}
