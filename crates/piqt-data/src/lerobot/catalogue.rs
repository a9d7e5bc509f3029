//! Where each episode's rows and frames are, and what the tasks are called.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Info;
use crate::columns::{doubles, texts};
use crate::dataset::read_text;
use crate::tables::{self, ALL_ROWS, column, optional};

pub struct Entry {
    pub number: usize,
    pub table: PathBuf,
    pub rows: Range<usize>,
    /// For each video feature in order: the file, and the second at which the episode starts.
    pub videos: Vec<(PathBuf, f64)>,
    pub skill: String,
}

pub struct Catalogue {
    pub entries: Vec<Entry>,
    pub tasks: BTreeMap<usize, String>,
}

/// Fills in a Python format string such as `chunk-{chunk_index:03d}`.
fn fill(root: &Path, template: &str, key: &str, numbers: [(&str, usize); 2]) -> Result<PathBuf> {
    let mut parts = template.split('{');
    let mut path = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (field, rest) =
            part.split_once('}').with_context(|| format!("the path `{template}` lacks a `}}`"))?;
        let (name, format) = field.split_once(':').unwrap_or((field, ""));
        let width = format.trim_end_matches('d').parse::<u8>().map_or(0, usize::from);
        let number =
            numbers.iter().find(|number| number.0 == name).map(|(_, number)| format!("{number:0width$}"));
        path += &number
            .or((name == "video_key").then(|| key.into()))
            .with_context(|| format!("the path `{template}` has an unknown `{name}`"))?;
        path += rest;
    }
    let is_inside =
        Path::new(&path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(is_inside, "the path `{path}` leads out of the dataset");
    Ok(root.join(path))
}

fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let lines = serde_json::Deserializer::from_str(&read_text(path)?).into_iter().collect::<Result<_, _>>();
    lines.with_context(|| format!("{} is wrong", path.display()))
}

/// What is in a folder, in order, without what a file manager or an archive leaves there.
fn visible(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}

impl Info {
    pub fn videos(&self) -> impl Iterator<Item = &str> {
        self.features.iter().filter(|(_, feature)| feature.dtype == "video").map(|(key, _)| key.as_str())
    }

    fn video(&self, root: &Path, key: &str, numbers: [(&str, usize); 2]) -> Result<PathBuf> {
        fill(root, self.video_path.as_deref().context("it has videos, but no video_path")?, key, numbers)
    }
}

impl Catalogue {
    /// A table and a video for each episode, listed in JSON Lines.
    pub fn version_2(root: &Path, info: &Info) -> Result<Self> {
        #[derive(Deserialize)]
        struct Episode {
            episode_index: usize,
            length: u32,
        }
        #[derive(Deserialize)]
        struct Task {
            task_index: usize,
            task: String,
        }
        let entry = |Episode { episode_index: number, length }| {
            let numbers = [("episode_chunk", number / info.chunks_size.max(1)), ("episode_index", number)];
            let videos =
                info.videos().map(|key| Ok((info.video(root, key, numbers)?, 0.0))).collect::<Result<_>>()?;
            Ok(Entry {
                number,
                table: fill(root, &info.data_path, "", numbers)?,
                rows: 0..length as usize,
                videos,
                skill: String::new(),
            })
        };
        let tasks = read_lines(&root.join("meta/tasks.jsonl"))?
            .into_iter()
            .map(|task: Task| (task.task_index, task.task));
        Ok(Self {
            entries: read_lines(&root.join("meta/episodes.jsonl"))?
                .into_iter()
                .map(entry)
                .collect::<Result<_>>()?,
            tasks: tasks.collect(),
        })
    }

    /// Many episodes to a file, listed in Parquet.
    pub fn version_3(root: &Path, info: &Info) -> Result<Self> {
        let (mut entries, mut filled) = (Vec::new(), BTreeMap::<_, usize>::new());
        let chunks = visible(&root.join("meta/episodes"))?
            .into_iter()
            .filter(|path| path.is_dir())
            .map(|chunk| visible(&chunk));
        for file in chunks
            .collect::<Result<Vec<_>>>()?
            .concat()
            .iter()
            .filter(|file| file.extension() == Some("parquet".as_ref()))
        {
            let table = tables::read(file, ALL_ROWS, |name| !name.starts_with("stats/"))?;
            let numbers = |name: &str| {
                let numbers = column(&table, name, doubles)?;
                ensure!(numbers.len() == table.num_rows(), "the column `{name}` holds lists");
                Ok(numbers)
            };
            let places = |prefix: &str| {
                let [chunks, files] =
                    ["chunk_index", "file_index"].map(|name| numbers(&format!("{prefix}/{name}")));
                let place = |(chunk, file)| [("chunk_index", chunk as usize), ("file_index", file as usize)];
                anyhow::Ok(Vec::from_iter(chunks?.into_iter().zip(files?).map(place)))
            };
            let (indices, lengths, data) = (numbers("episode_index")?, numbers("length")?, places("data")?);
            let videos = info.videos().map(|key| {
                Ok((
                    key,
                    places(&format!("videos/{key}"))?,
                    numbers(&format!("videos/{key}/from_timestamp"))?,
                ))
            });
            let (videos, skills) =
                (videos.collect::<Result<Vec<_>>>()?, optional(&table, "skill", texts)?.unwrap_or_default());
            for row in 0..table.num_rows() {
                let filled = filled.entry(data[row]).or_default();
                let rows = *filled..*filled + lengths[row] as u32 as usize;
                *filled = rows.end;
                entries.push(Entry {
                    number: indices[row] as usize,
                    table: fill(root, &info.data_path, "", data[row])?,
                    rows,
                    videos: videos
                        .iter()
                        .map(|(key, places, starts)| Ok((info.video(root, key, places[row])?, starts[row])))
                        .collect::<Result<_>>()?,
                    skill: skills.get(row).cloned().unwrap_or_default(),
                });
            }
        }
        // The names are the index of a pandas frame, which is `task` only if it was named.
        let table = tables::read(&root.join("meta/tasks.parquet"), ALL_ROWS, |_| true)?;
        let names = optional(&table, "task", texts)?
            .map_or_else(|| column(&table, "__index_level_0__", texts), Ok)?;
        let indices = column(&table, "task_index", doubles)?.into_iter().map(|index| index as usize);
        Ok(Self { entries, tasks: indices.zip(names).collect() })
    }
}
