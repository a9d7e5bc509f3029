//! Writing version 3. Colour images go in the tables as PNG, which unlike video loses nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float32Array, Int64Array, RecordBatch, StringArray, StructArray,
};
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use parquet::arrow::ArrowWriter;
use piqt_core::outside::{Fields, Form, Picture, Record, names};
use rayon::prelude::*;
use serde_json::json;

use super::stats::Stats;
use super::{ACTION, DONE, Feature, INFO, Info, Note, REWARD, SUCCESS, TRUNCATED};
use crate::dataset::About;
use crate::writing::{Writer, write_json};
use crate::{columns, tables};

const FILE_MB: usize = 100;
/// A reader fetches whole row groups.
const GROUP_BYTES: usize = 4 << 20;
const CHUNK_FILES: usize = 1000;
/// For data that does not say.
const DEFAULT_FPS: f64 = 10.0;
/// Image statistics are from one pixel in this many.
const PIXEL_STRIDE: usize = 37;

struct Listed {
    task: String,
    skill: String,
    rows: [usize; 2],
    file: usize,
}

struct Writing {
    root: PathBuf,
    about: About,
    fps: f64,
    /// The number of the table that is open, or that is next.
    file: usize,
    table: Option<ArrowWriter<File>>,
    features: BTreeMap<String, Feature>,
    tasks: BTreeMap<String, usize>,
    episodes: Vec<Listed>,
    stats: Stats,
}

pub fn create(root: &Path, about: &About) -> Result<Box<dyn Writer>> {
    let (file, table, features, tasks, episodes, stats) = Default::default();
    let fps = about.fps.unwrap_or(DEFAULT_FPS);
    Ok(Box::new(Writing {
        root: root.into(),
        about: about.clone(),
        fps,
        file,
        table,
        features,
        tasks,
        episodes,
        stats,
    }))
}

fn integers(values: impl IntoIterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.into_iter().map(|value| value as i64)))
}

impl Writing {
    /// Notes a feature's type and statistics, and gives its flat values their shape.
    fn feature(&mut self, name: &str, shape: &[usize], values: ArrayRef) -> Result<(String, ArrayRef)> {
        let shape = if shape.is_empty() { &[1] } else { shape };
        let dtype = match values.data_type().to_string().to_lowercase().as_str() {
            "utf8" => "string".into(),
            "boolean" => "bool".into(),
            other => other.to_owned(),
        };
        if dtype != "string" {
            self.stats.add(name, shape, columns::floats(&values)?);
        }
        self.features.insert(name.into(), Feature { dtype, shape: shape.into(), names: json!(null) });
        Ok((name.into(), if shape == [1] { values } else { columns::nest(values, shape) }))
    }

    fn observed(&mut self, key: &str, form: &Form, observations: &[Fields]) -> Result<(String, ArrayRef)> {
        let image = form
            .layout(key)
            .map(|layout| layout.image())
            .filter(|image| image.channels == 3 && matches!(form, Form::Bytes { .. }));
        let prefix = if image.is_some() { "observation.images" } else { "observation" };
        let name = if key.starts_with("observation.") {
            key.into()
        } else {
            format!("{prefix}.{}", names::short(key).replace('/', "."))
        };
        let Some(image) = image else {
            return self.feature(&name, form.shape(), columns::flat(observations, key, form));
        };
        let encode = |fields: &Fields| {
            let (picture, mut file) = (Picture::new(&fields[key], [0.0, 1.0])?, Vec::new());
            PngEncoder::new(&mut file).write_image(
                &picture.bytes,
                image.width as u32,
                image.height as u32,
                ExtendedColorType::Rgb8,
            )?;
            Ok((
                file,
                Vec::from_iter(
                    picture
                        .bytes
                        .chunks(3)
                        .step_by(PIXEL_STRIDE)
                        .flatten()
                        .map(|&byte| f32::from(byte) / 255.0),
                ),
            ))
        };
        let (files, samples): (Vec<_>, Vec<_>) =
            observations.par_iter().map(encode).collect::<Result<_>>()?;
        self.stats.add(&name, &[3, 1, 1], samples.concat());
        let (shape, names) = (vec![image.height, image.width, 3], json!(["height", "width", "channels"]));
        self.features.insert(name.clone(), Feature { dtype: "image".into(), shape, names });
        let paths = Arc::new(StringArray::from_iter_values(
            (0..files.len()).map(|frame| format!("frame-{frame:06}.png")),
        ));
        let parts =
            vec![("bytes", Arc::new(BinaryArray::from_iter_values(files)) as ArrayRef), ("path", paths)];
        Ok((name, Arc::new(StructArray::try_from(parts)?)))
    }

    fn close_table(&mut self) -> Result<()> {
        self.file += 1;
        self.table.take().into_iter().try_for_each(|table| Ok(table.into_inner()?.sync_all()?))
    }

    fn write_tasks(&self) -> Result<()> {
        // LeRobot looks a task up by its row.
        let names = BTreeMap::from_iter(self.tasks.iter().map(|(name, index)| (index, name)));
        let names = Arc::new(StringArray::from_iter_values(names.into_values()));
        let table = RecordBatch::try_from_iter([
            ("task_index", integers(0..self.tasks.len())),
            ("task", names as ArrayRef),
        ])?;
        let column = |name, pandas_type, numpy_type| json!({"name": name, "field_name": name, "pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": null});
        let columns = [column("task_index", "int64", "int64"), column("task", "unicode", "object")];
        let pandas = json!({"index_columns": ["task"], "column_indexes": [], "columns": columns}).to_string();
        let schema = (*table.schema())
            .clone()
            .with_metadata(std::collections::HashMap::from([("pandas".to_owned(), pandas)]));
        tables::write(&self.root.join("meta/tasks.parquet"), &table.with_schema(schema.into())?)
    }

    fn write_episodes(&self) -> Result<()> {
        let each = |read: fn(&Listed) -> usize| integers(self.episodes.iter().map(read));
        let mut tasks = ListBuilder::new(StringBuilder::new());
        self.episodes.iter().for_each(|episode| tasks.append_value([Some(&episode.task)]));
        let table = RecordBatch::try_from_iter([
            ("episode_index", integers(0..self.episodes.len())),
            ("tasks", Arc::new(tasks.finish())),
            (
                "skill",
                Arc::new(StringArray::from_iter_values(self.episodes.iter().map(|episode| &episode.skill))),
            ),
            ("length", each(|episode| episode.rows[1] - episode.rows[0])),
            ("data/chunk_index", each(|episode| episode.file / CHUNK_FILES)),
            ("data/file_index", each(|episode| episode.file % CHUNK_FILES)),
            ("dataset_from_index", each(|episode| episode.rows[0])),
            ("dataset_to_index", each(|episode| episode.rows[1])),
            ("meta/episodes/chunk_index", each(|_| 0)),
            ("meta/episodes/file_index", each(|_| 0)),
        ])?;
        tables::write(&self.root.join("meta/episodes/chunk-000/file-000.parquet"), &table)
    }

    fn frames(&self) -> usize {
        self.episodes.last().map_or(0, |episode| episode.rows[1])
    }
}

impl Writer for Writing {
    fn add(&mut self, record: Record) -> Result<()> {
        let (steps, first, space) = (record.steps(), self.frames(), self.about.space.clone());
        if steps == 0 {
            return Ok(());
        }
        let told = [(REWARD, record.rewards.is_some()), (SUCCESS, record.successes.is_some())];
        ensure!(
            self.episodes.is_empty() || told.iter().all(|&(name, is)| self.features.contains_key(name) == is),
            "only some episodes report rewards or success, which LeRobot cannot hold; use --format piqt"
        );
        let observed =
            space.fields.iter().map(|(key, form)| self.observed(key, form, &record.observations[..steps]));
        let mut columns = observed.collect::<Result<Vec<_>>>()?;
        let task =
            record.observations[0].values().find_map(|value| value.text()).unwrap_or(&record.task).to_owned();
        let known = self.tasks.len();
        let task_index = *self.tasks.entry(task.clone()).or_insert(known);
        let floats = |values: Vec<f32>| Arc::new(Float32Array::from(values)) as ArrayRef;
        let flags = |values: Vec<bool>| Arc::new(BooleanArray::from(values)) as ArrayRef;
        let at_end = |flag: bool| Some(flags((1..=steps).map(|step| flag && step == steps).collect()));
        columns.push(self.feature(ACTION, &space.action_shape, floats(record.actions.concat()))?);
        for (name, values) in [
            (REWARD, record.rewards.map(floats)),
            (SUCCESS, record.successes.map(flags)),
            (DONE, at_end(true)),
            (TRUNCATED, at_end(!record.terminated)),
            ("timestamp", Some(floats((0..steps).map(|step| (step as f64 / self.fps) as f32).collect()))),
            ("frame_index", Some(integers(0..steps))),
            ("episode_index", Some(integers(vec![self.episodes.len(); steps]))),
            ("index", Some(integers(first..first + steps))),
            ("task_index", Some(integers(vec![task_index; steps]))),
        ] {
            columns.extend(values.map(|values| self.feature(name, &[], values)).transpose()?);
        }
        ensure!(columns.len() == self.features.len(), "two fields get one name");

        let rows = RecordBatch::try_from_iter(columns)?;
        let name =
            format!("data/chunk-{:03}/file-{:03}.parquet", self.file / CHUNK_FILES, self.file % CHUNK_FILES);
        let table = match &mut self.table {
            Some(table) => table,
            None => self.table.insert(tables::create(&self.root.join(name), rows.schema())?),
        };
        table.write(&rows)?;
        if table.in_progress_size() > GROUP_BYTES {
            table.flush()?;
        }
        self.episodes.push(Listed {
            task,
            skill: record.skill,
            rows: [first, first + steps],
            file: self.file,
        });
        if table.bytes_written() > FILE_MB << 20 { self.close_table() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.close_table()?;
        self.write_tasks()?;
        self.write_episodes()?;
        write_json(&self.root.join("meta/stats.json"), &self.stats.to_json(self.frames()))?;
        let others = json!({
            "robot_type": null,
            "total_episodes": self.episodes.len(),
            "total_frames": self.frames(),
            "total_tasks": self.tasks.len(),
            "data_files_size_in_mb": FILE_MB,
            "video_files_size_in_mb": 2 * FILE_MB,
            "splits": {"train": format!("0:{}", self.episodes.len())},
        });
        let info = Info {
            codebase_version: "v3.0".into(),
            // Through text, so that a whole number is written as one.
            fps: self.fps.to_string().parse()?,
            chunks_size: CHUNK_FILES,
            data_path: "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet".into(),
            video_path: None,
            features: self.features,
            piqt: Some(Note { action: self.about.space.action, origin: self.about.origin }),
            others: serde_json::from_value(others)?,
        };
        write_json(&self.root.join(INFO), &info)
    }
}
