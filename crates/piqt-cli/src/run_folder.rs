//! A run's folder, held by one process at a time.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::Interface;
use piqt_core::write_atomically;
use piqt_sim::Experiment;
use piqt_train::{Config, Snapshot, Trainer};

use serde::{Deserialize, Serialize};

use crate::{config, world};

const CONFIG: &str = "config.toml";
const POLICY: &str = "policy.safetensors";

const INTERFACE: &str = "interface.json";
const INTERFACE_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    interface: T,
}

pub struct RunFolder {
    pub path: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// Makes `out`, which must be new or empty, or without one the next free `runs/EXPERIMENT-N`.
    pub fn create(out: Option<&Path>, trainer: &Trainer, experiment: Option<&Experiment>) -> Result<Self> {
        let config = &trainer.config;
        let id = config.gym.as_deref().and_then(|id| id.rsplit(':').next());
        let name = id.or(config.dataset.as_deref()).or(config.experiment.as_deref()).unwrap_or_default();
        let path = out.map_or_else(
            || next_free(Path::new(name).file_stem().unwrap_or_default()),
            |out| Ok(out.into()),
        )?;
        fs::create_dir_all(&path)
            .with_context(|| format!("cannot create the run folder {}", path.display()))?;
        ensure!(
            fs::read_dir(&path)?.next().is_none(),
            "{0} is not empty, and a run is never overwritten; choose another --out, or go on with `--resume {0}`",
            path.display()
        );
        let folder = Self::lock(path)?;
        for (copy, (_, bytes)) in
            experiment.iter().flat_map(|experiment| copies(experiment).into_iter().zip(&experiment.files))
        {
            let copy = folder.path.join(copy);
            fs::create_dir_all(copy.parent().expect("it is in a folder"))?;
            write_atomically(&copy, |out| Ok(out.write_all(bytes)?))?;
        }
        let interface = Versioned { version: INTERFACE_VERSION, interface: &trainer.interface };
        write_atomically(&folder.path.join(INTERFACE), |out| {
            Ok(serde_json::to_writer_pretty(out, &interface)?)
        })?;
        write_atomically(&folder.path.join(CONFIG), |out| {
            Ok(out.write_all(toml::to_string(config)?.as_bytes())?)
        })?;
        Ok(folder)
    }

    pub fn open(path: &Path) -> Result<(Self, Config)> {
        let file = path.join(CONFIG);
        ensure!(file.is_file(), "{} is not a run folder: it has no {CONFIG}", path.display());
        let config =
            config::resolve(config::read_file(&file)?).with_context(|| format!("in {}", file.display()))?;
        Ok((Self::lock(path.into())?, config))
    }

    fn lock(path: PathBuf) -> Result<Self> {
        let lock = File::create(path.join(".lock"))
            .with_context(|| format!("cannot write in {}", path.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another piqt is training in {}; stop it first", path.display())
            }
            other => other.with_context(|| format!("cannot lock {}", path.display()))?,
        }
        Ok(Self { path, _lock: lock })
    }

    /// How the run reads its observations, as that was settled when it began.
    pub fn interface(&self) -> Result<Interface> {
        let path = self.path.join(INTERFACE);
        let read = || {
            let Versioned::<serde_json::Value> { version, interface } =
                serde_json::from_slice(&fs::read(&path)?)?;
            ensure!(
                version == INTERFACE_VERSION,
                "it has format version {version} and this piqt reads {INTERFACE_VERSION}; upgrade piqt"
            );
            let interface: Interface = serde_json::from_value(interface)?;
            interface.validate().map(|()| interface)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.path.join("checkpoint")
    }

    pub fn policy(&self) -> PathBuf {
        self.path.join(POLICY)
    }

    /// The checkpoint, then the policy.
    pub fn save(&self, trainer: &mut Trainer) -> Result<()> {
        trainer.save(&self.checkpoint())?;
        trainer.snapshot()?.save(&self.policy())
    }
}

fn next_free(experiment: &OsStr) -> Result<PathBuf> {
    fs::create_dir_all("runs").context("cannot create the folder `runs` here; pass --out")?;
    let mut number = 0;
    loop {
        number += 1;
        let path = Path::new("runs").join(format!("{}-{number}", experiment.display()));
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
    Ok(snapshot)
}
