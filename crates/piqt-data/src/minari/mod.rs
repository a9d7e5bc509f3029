//! Minari: a metadata file, and the episodes in one HDF5 file or in a table each.

mod arrow;
mod hdf5;
mod spaces;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::{Record, Value};
use serde::Deserialize;
use serde_json::json;

use crate::columns::{self, Column};
use crate::dataset::{About, Format, Opened, Reader, read_json};
use crate::writing::{Writer, write_json};

pub const METADATA: &str = "metadata.json";
/// The oldest release that knows of images that are not JPEG.
const WRITTEN_AS: &str = "0.5.3";
const SUCCESS_KEYS: [&str; 2] = ["is_success", "success"];

#[derive(Deserialize)]
struct Metadata {
    data_format: Option<String>,
    observation_space: Option<String>,
    action_space: Option<String>,
    total_episodes: usize,
    total_steps: usize,
    #[serde(default)]
    piqt: Note,
}

/// What Minari has no place for.
#[derive(Default, Deserialize)]
struct Note {
    fps: Option<f64>,
    origin: Option<serde_json::Value>,
}

pub fn open(data: &Path) -> Result<Opened> {
    let metadata: Metadata = read_json(&data.join(METADATA))?;
    let spaces = metadata.observation_space.zip(metadata.action_space);
    let (observations, actions) =
        spaces.context("its metadata has no spaces; save it again with a newer Minari")?;
    let (space, leaves) = spaces::read(&observations, &actions)?;
    let (format, reader): (_, Box<dyn Reader>) = match metadata.data_format.as_deref() {
        Some("hdf5") | None => (Format::MinariHdf5, Box::new(hdf5::Reading::open(data, leaves)?)),
        Some("arrow") => (Format::MinariArrow, Box::new(arrow::Reading { data: data.into(), leaves })),
        Some("parquet") => (Format::MinariParquet, Box::new(arrow::Reading { data: data.into(), leaves })),
        Some(other) => bail!("its data_format is `{other}`, not hdf5, arrow or parquet"),
    };
    let about = About { space, fps: metadata.piqt.fps, origin: metadata.piqt.origin };
    Ok(Opened { format, about, episodes: metadata.total_episodes, steps: metadata.total_steps, reader })
}

/// An episode as either storage holds it.
struct Stored {
    observations: Vec<(String, Column)>,
    actions: Column,
    rewards: Vec<f32>,
    terminations: Vec<f32>,
    /// With or without one for the reset.
    successes: Option<Vec<f32>>,
    /// The task and the skill.
    names: [String; 2],
}

impl Stored {
    fn into_record(self) -> Result<Record> {
        let (steps, [task, skill]) = (self.actions.len(), self.names);
        let floats = |action| {
            if let Value::Floats(_, values) = action {
                values
            } else {
                unreachable!("actions are read as floats")
            }
        };
        Ok(Record {
            task,
            skill,
            observations: columns::rows(steps + 1, self.observations)?,
            actions: self.actions.into_iter().map(floats).collect(),
            rewards: Some(self.rewards),
            successes: self
                .successes
                .map(|flags| columns::flags(&flags[flags.len().saturating_sub(steps)..])),
            terminated: self.terminations.last().is_some_and(|&flag| flag != 0.0),
        })
    }
}

struct Writing {
    data: PathBuf,
    about: About,
    /// `None` for Arrow.
    file: Option<rust_hdf5::H5File>,
    episodes: usize,
    steps: usize,
}

pub fn create(folder: &Path, about: &About, format: Format) -> Result<Box<dyn Writer>> {
    let data = folder.join("data");
    fs::create_dir(&data)?;
    let file = (format == Format::MinariHdf5)
        .then(|| rust_hdf5::H5File::create(data.join(hdf5::FILE)))
        .transpose()?;
    Ok(Box::new(Writing { data, about: about.clone(), file, episodes: 0, steps: 0 }))
}

/// The terminations and the truncations.
fn endings(record: &Record) -> [Vec<bool>; 2] {
    [record.terminated, !record.terminated]
        .map(|ends| (1..=record.steps()).map(|step| ends && step == record.steps()).collect())
}

impl Writer for Writing {
    fn add(&mut self, mut record: Record) -> Result<()> {
        let judged = record.rewards.is_some() || record.successes.is_some();
        ensure!(
            judged,
            "Minari needs rewards, and these episodes have none; if they all succeed, pass --demonstrations"
        );
        record.complete();
        if record.steps() > 0 {
            record.rewards = Some((0..record.steps()).map(|step| record.reward(step)).collect());
            match &self.file {
                Some(file) => hdf5::write(file, self.episodes, &self.about.space, &record)?,
                None => arrow::write(&self.data, self.episodes, &self.about.space, &record)?,
            }
            (self.episodes, self.steps) = (self.episodes + 1, self.steps + record.steps());
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let [observation_space, action_space] = spaces::write(&self.about.space);
        let metadata = json!({
            "dataset_id": self.data.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy(),
            "minari_version": WRITTEN_AS,
            "data_format": if self.file.is_some() { "hdf5" } else { "arrow" },
            "jpeg_encoding": false,
            "observation_space": observation_space,
            "action_space": action_space,
            "total_episodes": self.episodes,
            "total_steps": self.steps,
            "piqt": {"fps": self.about.fps, "origin": self.about.origin},
        });
        self.file.map(rust_hdf5::H5File::close).transpose()?;
        write_json(&self.data.join(METADATA), &metadata)
    }
}
