//! Reading versions 2 and 3.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;
use piqt_core::outside::names::{self, INSTRUCTION, MARKERS};
use piqt_core::outside::{Form, Record, Space, Value};

use super::catalogue::{Catalogue, Entry};
use super::{ACTION, DONE, Feature, INFO, Info, REWARD, SUCCESS, TRUNCATED, video};
use crate::columns::{self, doubles, flags, floats, from_arrow};
use crate::dataset::{About, Format, Images, Opened, Reader, read_json};
use crate::tables::{self, column, optional};

struct Reading {
    catalogue: Catalogue,
    videos: Vec<String>,
    fps: f64,
}

fn form(key: &str, Feature { dtype, shape, .. }: &Feature) -> Result<Form> {
    Ok(match (dtype.as_str(), &shape[..]) {
        ("image" | "video", &[height, width, colours @ (1 | 3)] | &[colours @ (1 | 3), height, width]) => {
            Form::Bytes { shape: vec![height, width, colours] }
        }
        ("image" | "video", _) => {
            bail!("`{key}` has the shape {shape:?}, which is no grey or colour image's")
        }
        ("string", _) => Form::Text,
        ("uint8", _) => Form::Bytes { shape: shape.clone() },
        _ => Form::Floats { shape: shape.clone(), range: None },
    })
}

pub fn open(root: &Path) -> Result<Opened> {
    let info: Info = read_json(&root.join(INFO))?;
    let (format, catalogue) = match info.codebase_version.split('.').next() {
        Some("v2") => (Format::LeRobot2, Catalogue::version_2(root, &info)?),
        Some("v3") => (Format::LeRobot3, Catalogue::version_3(root, &info)?),
        _ => bail!("it is LeRobot {}, and piqt reads v2 and v3", info.codebase_version),
    };
    // openpi's own datasets drop the prefix, and call the action `actions`.
    let observed = info.features.iter().filter(|(key, feature)| {
        key.starts_with("observation")
            || *key == names::STATE
            || ["image", "video"].contains(&&*feature.dtype)
    });
    let mut fields: BTreeMap<_, _> =
        observed.map(|(key, feature)| Ok((key.clone(), form(key, feature)?))).collect::<Result<_>>()?;
    let is_told = fields.iter().any(|(key, form)| *form == Form::Text || names::short(key) == MARKERS);
    if catalogue.tasks.len() > 1 && !is_told && info.piqt.is_none() {
        fields.insert(INSTRUCTION.into(), Form::Text);
    }
    let action =
        info.features.get(ACTION).or(info.features.get("actions")).context("it has no feature `action`")?;
    let (fps, action_shape) = (
        info.fps.as_f64().filter(|&fps| fps > 0.0).context("its fps is not above zero")?,
        action.shape.clone(),
    );
    let videos = info.videos().map(Into::into).collect();
    let (action, origin) = info.piqt.map_or((None, None), |note| (note.action, note.origin));
    Ok(Opened {
        format,
        about: About { space: Space { fields, action_shape, action }, fps: Some(fps), origin },
        episodes: catalogue.entries.len(),
        steps: catalogue.entries.iter().map(|entry| entry.rows.len()).sum(),
        reader: Box::new(Reading { catalogue, videos, fps }),
    })
}

impl Reading {
    /// The episode without its videos, and its first row's timestamp.
    fn record(
        &self,
        entry: &Entry,
        table: &RecordBatch,
        space: &Space,
        images: Images,
    ) -> Result<(Record, f64)> {
        let numbers = column(table, "episode_index", doubles)?;
        ensure!(
            numbers.iter().all(|&number| number as usize == entry.number),
            "its rows are not where the list of episodes says"
        );
        let tasks = optional(table, "task_index", doubles)?.unwrap_or_default();
        let task = tasks
            .first()
            .and_then(|&index| self.catalogue.tasks.get(&(index as usize)))
            .cloned()
            .unwrap_or_default();
        let field = |(key, form): (&String, &Form)| {
            let told = (key == INSTRUCTION).then(|| Ok(vec![Value::Text(task.clone()); table.num_rows()]));
            Ok((
                key.clone(),
                told.unwrap_or_else(|| column(table, key, |values| from_arrow(values, form, images)))?,
            ))
        };
        let fields = images.wanted(space).filter(|(key, _)| !self.videos.contains(key));
        let actions =
            optional(table, ACTION, floats)?.map_or_else(|| column(table, "actions", floats), Ok)?;
        let flags = |name| optional(table, name, |values| Ok(flags(&floats(values)?)));
        let last = |name| anyhow::Ok(flags(name)?.map(|flags| flags.last() == Some(&true)));
        let mut record = Record {
            observations: columns::rows(table.num_rows(), fields.map(field).collect::<Result<Vec<_>>>()?)?,
            actions: actions.chunks(space.action_dim()).map(Into::into).collect(),
            rewards: optional(table, REWARD, floats)?,
            successes: flags(SUCCESS)?,
            terminated: false,
            skill: entry.skill.clone(),
            task,
        };
        // By itself `next.done` marks a time-out too, so it is an ending only with a success or a full reward.
        record.terminated =
            last(DONE)?.unwrap_or(true) && last(TRUNCATED)?.map_or(record.ends_won(), |truncated| !truncated);
        let times = optional(table, "timestamp", doubles)?.unwrap_or_default();
        Ok((record, times.first().copied().unwrap_or(0.0)))
    }
}

impl Reader for Reading {
    fn read(&self, space: &Space, episodes: Range<usize>, images: Images) -> Result<Vec<Record>> {
        let (entries, mut records) = (&self.catalogue.entries[episodes], Vec::new());
        for run in entries.chunk_by(|a, b| a.table == b.table && a.rows.end == b.rows.start) {
            let rows = run[0].rows.start..run[run.len() - 1].rows.end;
            let wanted = |name: &str| space.fields.get(name).is_none_or(|form| images.wants(name, form));
            let table = tables::read(&run[0].table, rows.clone(), wanted)?;
            ensure!(
                table.num_rows() == rows.len(),
                "{} has fewer rows than its episodes need",
                run[0].table.display()
            );
            for entry in run {
                let record = self.record(
                    entry,
                    &table.slice(entry.rows.start - rows.start, entry.rows.len()),
                    space,
                    images,
                );
                records.push((entry, record.with_context(|| format!("in episode {}", entry.number))?));
            }
        }
        for (index, key) in self.videos.iter().enumerate().filter(|_| images != Images::Skip) {
            type Read<'a> = (&'a Entry, (Record, f64));
            let start = |(entry, (_, first)): &Read| entry.videos[index].1 + first;
            // Starting ffmpeg takes longer than decoding a short episode.
            let follows = |a: &Read, b: &Read| {
                a.0.videos[index].0 == b.0.videos[index].0
                    && ((start(b) - start(a)) * self.fps - a.0.rows.len() as f64).abs() < 0.5
            };
            for run in records.chunk_by_mut(follows) {
                let (path, count) =
                    (&run[0].0.videos[index].0, run.iter().map(|read| read.0.rows.len()).sum());
                let frames =
                    video::frames(path, start(&run[0]), self.fps, count, space.fields[key].shape(), images)?;
                for (fields, frame) in
                    run.iter_mut().flat_map(|(_, (record, _))| &mut record.observations).zip(frames)
                {
                    fields.insert(key.clone(), frame);
                }
            }
        }
        Ok(records.into_iter().map(|(_, (record, _))| record).collect())
    }
}
