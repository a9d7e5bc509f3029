//! A run's folder, held by one process at a time.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use piqt_core::outside::Interface;
use piqt_core::write_atomically;
use piqt_sim::Experiment;
use piqt_text::Sentences;
use piqt_train::{Config, Snapshot, Trainer};

use crate::place::Place;
use crate::sim2real::GENERATOR;
use crate::stored::Stored;
use crate::world::World;
use crate::{config, folder, world};

pub(crate) const CONFIG: &str = "config.toml";
const POLICY: &str = "policy.safetensors";

/// The lock lasts as long as this does.
pub struct RunFolder {
    /// As the user gave it.
    pub path: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// Makes `out`, which must be new or empty, or without one the next free `runs/EXPERIMENT-N`, with a first checkpoint.
    pub fn create(out: Option<&Path>, trainer: &mut Trainer, world: Option<&World>) -> Result<Self> {
        let config = trainer.config.clone();
        let (path, _lock) = folder::create(out, &stem(&config), (CONFIG, &config), |path| {
            let own = world.iter().flat_map(|World { experiment, generator, .. }| {
                let files =
                    copies(experiment).into_iter().zip(experiment.files.iter().map(|(_, bytes)| bytes));
                files.chain(generator.iter().map(|generator| (GENERATOR.into(), &generator.bytes)))
            });
            for (copy, bytes) in own {
                let copy = path.join(copy);
                fs::create_dir_all(copy.parent().expect("it is in a folder"))?;
                write_atomically(&copy, |out| Ok(out.write_all(bytes)?))?;
            }
            trainer.interface.write(&Interface::path_in(path))?;
            save(path, trainer)
        })?;
        Ok(Self { path, _lock })
    }

    /// Takes an existing run's folder.
    pub fn lock(path: PathBuf) -> Result<Self> {
        Ok(Self { _lock: folder::lock(&path)?, path })
    }

    /// Where its policy is saved.
    pub fn policy(&self) -> PathBuf {
        self.path.join(POLICY)
    }

    /// The checkpoint, then the policy.
    pub fn save(&self, trainer: &mut Trainer) -> Result<()> {
        save(&self.path, trainer)
    }
}

fn save(run: &Path, trainer: &mut Trainer) -> Result<()> {
    trainer.save(&checkpoint(run))?;
    trainer.snapshot()?.save(&run.join(POLICY))
}

/// A run's settings. A user's own experiment and a generator are named as they are stored: from the run's folder.
pub fn config(run: &Path) -> Result<Config> {
    let file = folder::settings(run, CONFIG, "run")?;
    let stored = config::read_table(&file)?;
    let mut table = config::anchored(stored.clone(), &file);
    table.extend(stored.into_iter().filter(|(key, _)| key == "experiment" || key == "sim2real"));
    config::resolve(table).with_context(|| format!("in {}", file.display()))
}

/// Where a run with these settings plays, if it does.
pub(crate) fn place(run: &Path, config: &Config, sentences: &Arc<Sentences>) -> Result<Option<Place>> {
    let experiment = config.experiment.as_deref().map(|name| world::named_in(&run.join(CONFIG), name));
    let mut sim2real = config.sim2real.clone();
    world::anchor(&mut sim2real.generator, &run.join(CONFIG));
    Place::open(
        experiment.as_deref(),
        config.gym.as_deref(),
        &config.env,
        world::generator(&sim2real)?,
        sentences,
    )
}

/// How a run reads its observations, as that was settled when it began.
pub fn interface(run: &Path) -> Result<Interface> {
    let path = Interface::path_in(run);
    let interface = Interface::read(&path)?;
    interface.validate().map(|()| interface).with_context(|| format!("cannot read {}", path.display()))
}

/// The folder of a run's checkpoint.
pub fn checkpoint(run: &Path) -> PathBuf {
    run.join("checkpoint")
}

/// What a run's folder is named after: its Gymnasium environment, its dataset or its experiment.
pub(crate) fn stem(config: &Config) -> String {
    let id = config.gym.as_deref().and_then(|id| id.rsplit(':').next());
    let name = id.or(config.dataset.as_deref()).or(config.experiment.as_deref()).unwrap_or_default();
    Path::new(name).file_stem().unwrap_or_default().to_string_lossy().into()
}

/// Where in a run each of a user's experiment's files is copied, so that later edits leave the run as
/// it was. They keep their places relative to one another.
pub fn copies(experiment: &Experiment) -> Vec<String> {
    let plain = |path: &Path| {
        path.components().fold(Vec::new(), |mut names, component| {
            match component {
                Component::Normal(name) => names.push(name.to_string_lossy().into_owned()),
                Component::ParentDir => drop(names.pop()),
                _ => {}
            }
            names
        })
    };
    let paths: Vec<_> = experiment.files.iter().map(|(path, _)| plain(path)).collect();
    let shared =
        |depth: &usize| paths.iter().all(|path| path.len() > depth + 1 && path[*depth] == paths[0][*depth]);
    let depth = (0..paths.first().map_or(0, Vec::len)).take_while(shared).count();
    paths.iter().map(|path| format!("experiment/{}", path[depth..].join("/"))).collect()
}

/// The policy of a run folder, or a policy file itself.
pub fn load_policy(path: &Path) -> Result<Snapshot> {
    let path = if path.is_dir() { path.join(POLICY) } else { path.into() };
    let mut snapshot = Snapshot::load(&path)?;
    snapshot.info.experiment = snapshot.info.experiment.map(|name| world::named_in(&path, &name));
    world::anchor(&mut snapshot.info.sim2real.generator, &path);
    Ok(snapshot)
}
