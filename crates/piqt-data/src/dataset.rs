//! A dataset of any format, opened for reading.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::{Form, Picture, Record, Space, Survey, Value};
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{lerobot, minari, own};

/// A block has about this many steps, or fewer if their images would take more than `BLOCK_BYTES`.
const BLOCK_STEPS: usize = 2048;
const BLOCK_BYTES: usize = 128 << 20;
const MAX_METADATA_MB: u64 = 1024;
/// The most values in one field of one observation.
const MAX_VALUES: usize = 1 << 28;

/// How a dataset lies on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A JSON index and one file of episodes.
    Piqt,
    /// Every episode in one HDF5 file.
    MinariHdf5,
    /// An Arrow table for each episode.
    MinariArrow,
    /// A Parquet table for each episode.
    MinariParquet,
    /// A Parquet table and videos for each episode.
    LeRobot2,
    /// Many episodes to a table or a video.
    LeRobot3,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Piqt => "piqt",
            Self::MinariHdf5 => "Minari (HDF5)",
            Self::MinariArrow => "Minari (Arrow)",
            Self::MinariParquet => "Minari (Parquet)",
            Self::LeRobot2 => "LeRobot v2",
            Self::LeRobot3 => "LeRobot v3",
        })
    }
}

/// What a dataset says of its episodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct About {
    /// Their observations and actions.
    pub space: Space,
    /// Steps a second.
    pub fps: Option<f64>,
    /// The settings of the world that piqt recorded it in, if it did. Conversions keep them.
    pub origin: Option<serde_json::Value>,
}

/// What to do with images of bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Images {
    /// Leave them unread.
    Skip,
    /// Keep them as they are stored.
    Whole,
    /// Each may be brought to this height and width as it is decoded, to save memory.
    Resized([usize; 2]),
}

impl Images {
    pub(crate) fn wants(self, key: &str, form: &Form) -> bool {
        self != Self::Skip || !matches!(form, Form::Bytes { .. }) || form.layout(key).is_none()
    }

    /// The fields that are to be read.
    pub(crate) fn wanted(self, space: &Space) -> impl Iterator<Item = (&String, &Form)> {
        space.fields.iter().filter(move |(key, form)| self.wants(key, form))
    }

    pub(crate) fn keep(self, frame: Value) -> Result<Value> {
        let Self::Resized(size) = self else { return Ok(frame) };
        Ok(Picture::new(&frame, [0.0, 1.0])?.resized(size).into_value())
    }
}

pub(crate) trait Reader: Send + Sync {
    fn read(&self, space: &Space, episodes: Range<usize>, images: Images) -> Result<Vec<Record>>;
}

pub(crate) struct Opened {
    pub format: Format,
    pub about: About,
    pub episodes: usize,
    pub steps: usize,
    pub reader: Box<dyn Reader>,
}

/// An open dataset, whose episodes are read as they are asked for.
pub struct Dataset {
    /// Its folder.
    pub path: PathBuf,
    /// As told by its files.
    pub format: Format,
    /// From its metadata.
    pub about: About,
    /// How many it holds.
    pub episodes: usize,
    /// In all its episodes.
    pub steps: usize,
    block_episodes: usize,
    reader: Box<dyn Reader>,
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    piqt_core::read_text(path, MAX_METADATA_MB).with_context(|| format!("cannot read {}", path.display()))
}

/// As JSON5, which takes the `Infinity` and `NaN` that Python writes.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    json5::from_str(&read_text(path)?).with_context(|| format!("{} is wrong", path.display()))
}

/// Calls `read` for each episode, and names the one that fails.
pub(crate) fn each_episode(
    episodes: Range<usize>,
    read: impl Fn(usize) -> Result<Record>,
) -> Result<Vec<Record>> {
    episodes.map(|index| read(index).with_context(|| format!("in episode {index}"))).collect()
}

impl Dataset {
    /// Recognises the format from the folder's files.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            ensure!(
                path.is_dir(),
                if path.exists() {
                    "give the dataset's folder, not a file in it"
                } else {
                    "there is no such folder"
                }
            );
            let Opened { format, about, episodes, steps, reader } = if path.join(own::INDEX).is_file() {
                own::open(path)?
            } else if path.join(lerobot::INFO).is_file() {
                lerobot::open(path)?
            } else if let Some(data) =
                [path.join("data"), path.into()].iter().find(|data| data.join(minari::METADATA).is_file())
            {
                minari::open(data)?
            } else {
                bail!(
                    "it has no {} (piqt), data/{} (Minari) or {} (LeRobot)",
                    own::INDEX,
                    minari::METADATA,
                    lerobot::INFO
                )
            };
            ensure!(episodes > 0 && steps > 0, "it is empty");
            let mut step_values = 1;
            let shapes = about.space.fields.iter().map(|(key, form)| (key.as_str(), form.shape()));
            for (key, shape) in shapes.chain([("action", &about.space.action_shape[..])]) {
                let values = shape.iter().fold(1, |values: usize, &side| values.saturating_mul(side));
                ensure!(
                    (1..=MAX_VALUES).contains(&values),
                    "`{key}` has the shape {shape:?}, which is empty or over the limit of {MAX_VALUES} values"
                );
                step_values += values;
            }
            let block_episodes =
                (BLOCK_STEPS.min(BLOCK_BYTES / step_values) / steps.div_ceil(episodes)).max(1);
            Ok(Self { path: path.into(), format, about, episodes, steps, block_episodes, reader })
        };
        open().with_context(|| format!("cannot open the dataset {}", path.display()))
    }

    /// How many blocks its episodes are read in.
    pub fn blocks(&self) -> usize {
        self.episodes.div_ceil(self.block_episodes)
    }

    /// Reads a block, and gives each of its episodes to `convert`.
    pub fn read<T>(
        &self,
        block: usize,
        images: Images,
        mut convert: impl FnMut(Record) -> Result<T>,
    ) -> Result<Vec<T>> {
        let episodes = block * self.block_episodes..self.episodes.min((block + 1) * self.block_episodes);
        let each = |(index, record): (usize, Record)| {
            record.validate().and_then(|()| convert(record)).with_context(|| format!("in episode {index}"))
        };
        let records = self.reader.read(&self.about.space, episodes.clone(), images);
        let converted = records.and_then(|records| episodes.zip(records).map(each).collect());
        converted.with_context(|| format!("cannot read the dataset {}", self.path.display()))
    }

    /// Gives `take` every episode in order, while the next ones are read on all threads.
    pub fn each(&self, images: Images, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let (threads, mut index) = (rayon::current_num_threads(), 0);
        for first in (0..self.blocks()).step_by(threads) {
            let blocks = (first..self.blocks().min(first + threads))
                .into_par_iter()
                .map(|block| self.read(block, images, Ok));
            for record in blocks.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                take(record).with_context(|| format!("in episode {index} of {}", self.path.display()))?;
                index += 1;
            }
        }
        Ok(())
    }

    /// Looks at everything but the images, so that bad numbers are found before training starts.
    pub fn survey(&self, demonstrations: bool) -> Result<Survey> {
        let mut survey = Survey::new(self.about.space.clone());
        self.each(Images::Skip, |mut record| {
            if demonstrations {
                record.declare_success();
            }
            survey.add(&record)
        })?;
        Ok(survey)
    }
}
