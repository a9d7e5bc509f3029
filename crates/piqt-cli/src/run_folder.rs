//! A run's folder, held by one process at a time.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::Interface;
use piqt_core::write_atomically;
use piqt_sim::Experiment;
use piqt_text::Sentences;
use piqt_train::{Config, Snapshot, Trainer};

use crate::place::Place;
use crate::sim2real::GENERATOR;
use crate::stored::Stored;
use crate::world::World;
use crate::{config, world};

pub(crate) const CONFIG: &str = "config.toml";
pub(crate) const LOCK: &str = ".lock";
const POLICY: &str = "policy.safetensors";

pub struct RunFolder {
    pub path: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// Makes `out`, which must be new or empty, or without one the next free `runs/EXPERIMENT-N`.
    pub fn create(out: Option<&Path>, trainer: &Trainer, world: Option<&World>) -> Result<Self> {
        let config = &trainer.config;
        let path = out.map_or_else(|| next_free(&stem(config)), |out| Ok(out.into()))?;
        ensure!(
            make_empty(&path)?,
            "{0} is not empty, and a run is never overwritten; choose another --out, or go on with `--resume {0}`",
            path.display()
        );
        let folder = Self::lock(path)?;
        let own = world.iter().flat_map(|World { experiment, generator, .. }| {
            let files = copies(experiment).into_iter().zip(experiment.files.iter().map(|(_, bytes)| bytes));
            files.chain(generator.iter().map(|generator| (GENERATOR.into(), &generator.bytes)))
        });
        for (copy, bytes) in own {
            let copy = folder.path.join(copy);
            fs::create_dir_all(copy.parent().expect("it is in a folder"))?;
            write_atomically(&copy, |out| Ok(out.write_all(bytes)?))?;
        }
        trainer.interface.write(&Interface::path_in(&folder.path))?;
        write_atomically(&folder.path.join(CONFIG), |out| {
            Ok(out.write_all(toml::to_string(config)?.as_bytes())?)
        })?;
        Ok(folder)
    }

    pub fn lock(path: PathBuf) -> Result<Self> {
        Ok(Self { _lock: lock(&path)?, path })
    }

    pub fn policy(&self) -> PathBuf {
        self.path.join(POLICY)
    }

    /// The checkpoint, then the policy.
    pub fn save(&self, trainer: &mut Trainer) -> Result<()> {
        trainer.save(&checkpoint(&self.path))?;
        trainer.snapshot()?.save(&self.policy())
    }
}

/// Makes the folder if it is not there, and says whether it is empty.
pub(crate) fn make_empty(folder: &Path) -> Result<bool> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
    Ok(fs::read_dir(folder)?.next().is_none())
}

/// Keeps other processes from training in `folder` until it is dropped.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    let lock =
        File::create(folder.join(LOCK)).with_context(|| format!("cannot write in {}", folder.display()))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("another piqt is training in {}; stop it first", folder.display())
        }
        other => other.map(|()| lock).with_context(|| format!("cannot lock {}", folder.display())),
    }
}

/// A run's settings. A user's own experiment and a generator are named as they are stored: from the run's folder.
pub fn config(run: &Path) -> Result<Config> {
    let file = run.join(CONFIG);
    ensure!(file.is_file(), "{} is not a run folder: it has no {CONFIG}", run.display());
    let stored = config::read_table(&file)?;
    let mut table = config::anchored(stored.clone(), &file);
    table.extend(stored.into_iter().filter(|(key, _)| key == "experiment" || key == "sim2real"));
    config::resolve(table).with_context(|| format!("in {}", file.display()))
}

/// Where a run with these settings plays, if it does.
pub(crate) fn place(run: &Path, config: &Config, sentences: &Arc<Sentences>) -> Result<Option<Place>> {
    let experiment = config.experiment.as_deref().map(|name| world::named_in(&run.join(CONFIG), name));
    let mut sim2real = config.sim2real.clone();
    world::anchor(&mut sim2real, &run.join(CONFIG));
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

pub fn checkpoint(run: &Path) -> PathBuf {
    run.join("checkpoint")
}

/// What a run's folder is named after: its Gymnasium environment, its dataset or its experiment.
pub(crate) fn stem(config: &Config) -> String {
    let id = config.gym.as_deref().and_then(|id| id.rsplit(':').next());
    let name = id.or(config.dataset.as_deref()).or(config.experiment.as_deref()).unwrap_or_default();
    Path::new(name).file_stem().unwrap_or_default().to_string_lossy().into()
}

pub(crate) fn next_free(stem: &str) -> Result<PathBuf> {
    fs::create_dir_all("runs").context("cannot create the folder `runs` here; pass --out")?;
    let mut number = 0;
    loop {
        number += 1;
        let path = Path::new("runs").join(format!("{stem}-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => return made.map(|()| path).context("cannot create a folder in `runs`; pass --out"),
        }
    }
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
    world::anchor(&mut snapshot.info.sim2real, &path);
    Ok(snapshot)
}
