//! A generator's `sim2real.toml`.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use piqt_sim::{EXPERIMENTS, SimConfig, is_file};
use piqt_sim2real::{DetectorConfig, GanConfig};
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::args::GanArgs;
use crate::{config, folder};

/// Not a run's name for it, so that neither is taken for the other.
pub const FILE: &str = "sim2real.toml";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    version: u32,
    pub experiment: String,
    /// The folder of photos.
    pub real: PathBuf,
    #[serde(default)]
    pub seed: u64,
    #[serde(default)]
    pub env: SimConfig,
    #[serde(default)]
    pub gan: GanConfig,
    #[serde(default)]
    pub detector: DetectorConfig,
}

impl Settings {
    /// Paths are made absolute, so that it can be resumed from any folder.
    pub fn given(args: &GanArgs) -> Result<Self> {
        let mut table = Table::new();
        config::set(&mut table, "version", Some(VERSION));
        config::set(&mut table, "experiment", Some(args.experiment.as_deref().unwrap_or(EXPERIMENTS[0])));
        let real = args.real.as_ref().map(|real| real.to_str().context("the path of --real is not Unicode"));
        config::set(&mut table, "real", real.transpose()?);
        config::set(&mut table, "seed", args.seed);
        config::apply(&mut table, &args.set)?;
        config::check_version(&table, VERSION)?;
        let mut settings: Self = config::parse(table)?;
        settings.real = path::absolute(&settings.real).context("--real is empty")?;
        if is_file(&settings.experiment) {
            settings.experiment = path::absolute(&settings.experiment)?.to_string_lossy().into();
        }
        Ok(settings)
    }

    pub fn stored(folder: &Path) -> Result<Self> {
        let file = folder::settings(folder, FILE, "generator's")?;
        let table = config::read_table(&file)?;
        let settings = config::check_version(&table, VERSION).and_then(|()| config::parse(table));
        settings.with_context(|| format!("in {}", file.display()))
    }
}
