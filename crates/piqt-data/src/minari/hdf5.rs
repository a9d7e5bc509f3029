//! Minari's HDF5 storage: a group for each episode, with an array for each field.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, UInt8Type};
use piqt_core::outside::{Form, Record, Space, Value};
use rust_hdf5::{ByteOrder, DatatypeMessage, H5Dataset, H5File, H5Group, H5Type, HBool};

use super::spaces::{Leaves, Part, Tree};
use super::{SUCCESS_KEYS, Stored, endings};
use crate::columns::{self, Column};
use crate::dataset::{Images, Reader, each_episode};

pub const FILE: &str = "main_data.hdf5";
const NAMES: [&str; 2] = ["task", "skill"];

pub struct Reading {
    file: H5File,
    leaves: Leaves,
}

impl Reading {
    pub fn open(data: &Path, leaves: Leaves) -> Result<Self> {
        let file = H5File::options().best_effort_locking().open(data.join(FILE));
        Ok(Self { file: file.with_context(|| format!("cannot read its {FILE}"))?, leaves })
    }
}

fn numpy_type(datatype: &DatatypeMessage) -> Result<String> {
    let (kind, size, order) = match datatype {
        DatatypeMessage::Enum { base, .. } => return numpy_type(base),
        DatatypeMessage::FixedPoint { size, byte_order, signed, .. } => {
            (if *signed { 'i' } else { 'u' }, size, byte_order)
        }
        DatatypeMessage::FloatingPoint { size, byte_order, .. } => ('f', size, byte_order),
        other => bail!("it holds {other}, not numbers"),
    };
    Ok(format!("{}{kind}{size}", if *order == ByteOrder::BigEndian { '>' } else { '<' }))
}

fn array(dataset: &H5Dataset) -> Result<Value> {
    let shape = dataset.shape()?.into_iter().map(|side| side as usize).collect();
    Value::from_numpy(&numpy_type(&dataset.datatype()?)?, shape, &dataset.read_raw_bytes()?)
}

fn column(dataset: &H5Dataset, form: &Form, images: Images) -> Result<Column> {
    let decode = |file: &[u8]| columns::decode_image(file, form, images);
    if *form == Form::Text {
        return Ok(dataset.read_strings()?.into_iter().map(Value::Text).collect());
    }
    if let DatatypeMessage::VarLenSequence { .. } = dataset.datatype()? {
        return dataset.read_vlen_bytes()?.iter().map(|file| decode(file)).collect();
    }
    match array(dataset)? {
        // JPEG files that happen to be equally long.
        Value::Bytes(shape, files) if shape.len() == 2 && form.shape().len() >= 2 => {
            files.chunks(shape[1].max(1)).map(decode).collect()
        }
        all => columns::split(&all, form),
    }
}

impl Reader for Reading {
    fn read(&self, space: &Space, episodes: Range<usize>, images: Images) -> Result<Vec<Record>> {
        each_episode(episodes, |index| {
            let group = self.file.root_group().group(&format!("episode_{index}"))?;
            let find = |name: &str| self.file.dataset(&format!("episode_{index}/{name}"));
            let read = |name: &str, form: &Form| {
                find(name)
                    .map_err(Into::into)
                    .and_then(|found| column(&found, form, images))
                    .with_context(|| format!("`{name}` is wrong"))
            };
            let numbers = |name: &str| {
                let values = array(&find(name)?).and_then(|values| Ok(values.numbers()?.into_owned()));
                values.with_context(|| format!("`{name}` is wrong"))
            };
            let field = |(key, form): (&String, &Form)| {
                let part = |part: &Part| {
                    if let Part::Index(index) = part {
                        format!("/_index_{index}")
                    } else {
                        format!("/{}", part.name())
                    }
                };
                Ok((
                    key.clone(),
                    read(
                        &format!("observations{}", String::from_iter(self.leaves[key].iter().map(part))),
                        form,
                    )?,
                ))
            };
            let flags =
                SUCCESS_KEYS.map(|key| format!("infos/{key}")).into_iter().find(|name| find(name).is_ok());
            let stored = Stored {
                observations: images.wanted(space).map(field).collect::<Result<_>>()?,
                actions: read("actions", &Form::Floats { shape: vec![space.action_dim()], range: None })?,
                rewards: numbers("rewards")?,
                terminations: numbers("terminations")?,
                successes: flags.map(|name| numbers(&name)).transpose()?,
                names: NAMES.map(|name| group.attr_string(name).unwrap_or_default()),
            };
            stored.into_record()
        })
    }
}

fn put<T: H5Type>(group: &H5Group, name: &str, row: &[usize], values: &[T]) -> Result<()> {
    let shape = [values.len() / row.iter().product::<usize>()].into_iter().chain(row.iter().copied());
    Ok(group
        .new_dataset::<T>()
        .shape(Vec::from_iter(shape.map(|side| side as u64)))
        .create(name)?
        .write_raw(values)?)
}

fn put_tree(group: &H5Group, name: &str, tree: &Tree, record: &Record) -> Result<()> {
    match tree {
        Tree::Dict(parts) => {
            let group = group.create_group(name)?;
            parts.iter().try_for_each(|(name, part)| put_tree(&group, name, part, record))
        }
        Tree::Field(key, form) => {
            let values = columns::flat(&record.observations, key, form);
            match form {
                Form::Bytes { shape } => put(group, name, shape, values.as_primitive::<UInt8Type>().values()),
                Form::Floats { shape, .. } => {
                    put(group, name, shape, values.as_primitive::<Float32Type>().values())
                }
                Form::Text => Ok(group
                    .write_vlen_strings(name, &Vec::from_iter(values.as_string::<i32>().iter().flatten()))
                    .map(drop)?),
            }
        }
    }
}

pub fn write(file: &H5File, index: usize, space: &Space, record: &Record) -> Result<()> {
    let group = file.create_group(&format!("episode_{index}"))?;
    group.set_attr_numeric("id", &(index as i64))?;
    group.set_attr_numeric("total_steps", &(record.steps() as i64))?;
    NAMES
        .iter()
        .zip([&record.task, &record.skill])
        .try_for_each(|(name, text)| group.set_attr_string(name, text))?;
    put_tree(&group, "observations", &Tree::of(space), record)?;
    put(&group, "actions", &space.action_shape, &record.actions.concat())?;
    put(&group, "rewards", &[], record.rewards.as_deref().unwrap_or_default())?;
    let flags = |group: &H5Group, name, flags: &[bool]| {
        put(group, name, &[], &Vec::from_iter(flags.iter().map(|&flag| HBool::from(flag))))
    };
    let ([terminations, truncations], infos) = (endings(record), group.create_group("infos")?);
    flags(&group, "terminations", &terminations)?;
    flags(&group, "truncations", &truncations)?;
    record
        .successes
        .iter()
        .try_for_each(|successes| flags(&infos, SUCCESS_KEYS[0], &[&[false], &successes[..]].concat()))
}
