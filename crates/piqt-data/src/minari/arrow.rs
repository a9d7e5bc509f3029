//! Minari's Arrow and Parquet storages: a folder for each episode, whose table has a row for each
//! observation. The last row of every other column is padding.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, Float32Array, RecordBatch, StructArray};
use arrow_ipc::reader::FileReader;
use arrow_ipc::writer::FileWriter;
use piqt_core::outside::{Form, Record, Space};
use serde_json::json;

use super::spaces::{Leaves, Tree};
use super::{METADATA, SUCCESS_KEYS, Stored, endings};
use crate::columns::{self, floats, from_arrow, nest};
use crate::dataset::{Images, Reader, each_episode, read_json};
use crate::tables::{self, ALL_ROWS, column, optional};

const TABLE: &str = "part-0";

pub struct Reading {
    pub data: PathBuf,
    pub leaves: Leaves,
}

fn inside<'a>(array: &'a ArrayRef, name: &str) -> Option<&'a ArrayRef> {
    array.as_struct_opt()?.column_by_name(name)
}

fn read_table(folder: &Path) -> Result<RecordBatch> {
    let [arrow, parquet] = ["arrow", "parquet"].map(|extension| folder.join(TABLE).with_extension(extension));
    if parquet.is_file() {
        return tables::read(&parquet, ALL_ROWS, |_| true);
    }
    let read = || tables::gather(FileReader::try_new_buffered(File::open(&arrow)?, None)?);
    read().with_context(|| format!("cannot read {}", arrow.display()))
}

impl Reader for Reading {
    fn read(&self, space: &Space, episodes: Range<usize>, images: Images) -> Result<Vec<Record>> {
        each_episode(episodes, |index| {
            let folder = self.data.join(index.to_string());
            let (table, metadata) =
                (read_table(&folder)?, read_json::<serde_json::Value>(&folder.join(METADATA))?);
            ensure!(table.num_rows() > 0, "its table is empty");
            let steps = table.slice(0, table.num_rows() - 1);
            let field = |(key, form): (&String, &Form)| {
                let values = column(&table, "observations", |all| {
                    let found =
                        self.leaves[key].iter().try_fold(all, |array, part| inside(array, &part.name()));
                    from_arrow(found.context("it is missing")?, form, images)
                });
                Ok((key.clone(), values.with_context(|| format!("cannot read `{key}`"))?))
            };
            let action = Form::Floats { shape: vec![space.action_dim()], range: None };
            let flags = |infos: &ArrayRef| {
                SUCCESS_KEYS.iter().find_map(|key| inside(infos, key)).map(floats).transpose()
            };
            let stored = Stored {
                observations: images.wanted(space).map(field).collect::<Result<_>>()?,
                actions: column(&steps, "actions", |actions| from_arrow(actions, &action, images))?,
                rewards: column(&steps, "rewards", floats)?,
                terminations: column(&steps, "terminations", floats)?,
                successes: optional(&table.slice(1, steps.num_rows()), "infos", flags)?.flatten(),
                names: ["task", "skill"].map(|name| metadata[name].as_str().unwrap_or_default().into()),
            };
            stored.into_record()
        })
    }
}

fn tree_column(tree: &Tree, record: &Record) -> Result<ArrayRef> {
    Ok(match tree {
        Tree::Field(key, Form::Text) => columns::flat(&record.observations, key, &Form::Text),
        Tree::Field(key, form) => {
            nest(columns::flat(&record.observations, key, form), &[form.shape().iter().product()])
        }
        Tree::Dict(parts) => {
            let parts = parts.iter().map(|(&name, part)| Ok((name, tree_column(part, record)?)));
            Arc::new(StructArray::try_from(parts.collect::<Result<Vec<_>>>()?)?)
        }
    })
}

pub fn write(data: &Path, index: usize, space: &Space, record: &Record) -> Result<()> {
    let padded = |values: &[f32], width| {
        Arc::new(Float32Array::from([values, &vec![0.0; width]].concat())) as ArrayRef
    };
    let flags = |parts: [&[bool]; 2]| Arc::new(BooleanArray::from(parts.concat())) as ArrayRef;
    let ([terminations, truncations], dim) = (endings(record), space.action_dim());
    let mut columns = vec![
        ("observations", tree_column(&Tree::of(space), record)?),
        ("actions", nest(padded(&record.actions.concat(), dim), &[dim])),
        ("rewards", padded(record.rewards.as_deref().unwrap_or_default(), 1)),
        ("terminations", flags([&terminations, &[false]])),
        ("truncations", flags([&truncations, &[false]])),
    ];
    if let Some(successes) = &record.successes {
        columns.push((
            "infos",
            Arc::new(StructArray::try_from(vec![(SUCCESS_KEYS[0], flags([&[false], successes]))])?),
        ));
    }
    let (table, folder) = (RecordBatch::try_from_iter(columns)?, data.join(index.to_string()));
    fs::create_dir(&folder)?;
    let mut writer = FileWriter::try_new_buffered(
        File::create(folder.join(TABLE).with_extension("arrow"))?,
        &table.schema(),
    )?;
    writer.write(&table)?;
    writer.finish()?;
    let metadata =
        json!({"id": index, "total_steps": record.steps(), "task": record.task, "skill": record.skill});
    Ok(fs::write(folder.join(METADATA), metadata.to_string())?)
}
