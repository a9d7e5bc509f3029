//! A field's values through an episode, to and from the forms that files keep them in.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, UInt8Type};
use arrow_array::{Array, ArrayRef, FixedSizeListArray, Float32Array, StringArray, UInt8Array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use piqt_core::outside::{Fields, Form, Value};

use crate::dataset::Images;

pub type Column = Vec<Value>;

/// An observation for each row of the columns.
pub fn rows(count: usize, columns: impl IntoIterator<Item = (String, Column)>) -> Result<Vec<Fields>> {
    let mut rows = vec![Fields::new(); count];
    for (key, column) in columns {
        ensure!(column.len() == count, "`{key}` has {} rows, not {count}", column.len());
        rows.iter_mut().zip(column).for_each(|(row, value)| drop(row.insert(key.clone(), value)));
    }
    Ok(rows)
}

/// Cuts one array into rows of this form.
pub fn split(all: &Value, form: &Form) -> Result<Column> {
    let (shape, width) = (form.shape().to_vec(), form.shape().iter().product());
    let count: usize = all.shape().iter().product();
    ensure!(*form != Form::Text && count.is_multiple_of(width), "its values do not make rows of {form}");
    Ok(match (all, form) {
        (Value::Bytes(_, all), Form::Bytes { .. }) => {
            all.chunks(width).map(|row| Value::Bytes(shape.clone(), row.into())).collect()
        }
        (Value::Floats(_, all), _) => {
            all.chunks(width).map(|row| Value::Floats(shape.clone(), row.into())).collect()
        }
        _ => all.numbers()?.chunks(width).map(|row| Value::Floats(shape.clone(), row.into())).collect(),
    })
}

/// From PNG or JPEG.
pub fn decode_image(bytes: &[u8], form: &Form, images: Images) -> Result<Value> {
    let (image, shape) = (image::load_from_memory(bytes).context("an image is damaged")?, form.shape());
    let size = [image.height(), image.width()].map(|side| side as usize);
    ensure!(shape.starts_with(&size), "an image is {size:?}, but is described as {shape:?}");
    let bits = image.color().bits_per_pixel() / u16::from(image.color().channel_count());
    ensure!(bits == 8, "an image has {bits} bits to a value; store it with 8, or as an array of floats");
    let bytes = match shape[2..] {
        [] | [1] => image.into_luma8().into_raw(),
        [3] => image.into_rgb8().into_raw(),
        [4] => image.into_rgba8().into_raw(),
        _ => bail!("no image has the shape {shape:?}"),
    };
    images.keep(Value::Bytes(shape.into(), bytes))
}

/// The innermost values of nested lists, as this type.
fn flatten(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    ensure!(array.null_count() == 0, "a value is missing");
    match array.data_type() {
        DataType::FixedSizeList(..) => flatten(array.as_fixed_size_list().values(), to),
        DataType::LargeList(item) => flatten(&cast(array, &DataType::List(item.clone()))?, to),
        DataType::List(_) => {
            let (list, ends) = (array.as_list::<i32>(), array.as_list::<i32>().value_offsets());
            ensure!(
                ends.windows(2).all(|pair| pair[1] - pair[0] == ends[1] - ends[0]),
                "its rows differ in length"
            );
            flatten(&list.values().slice(ends[0] as usize, (ends[list.len()] - ends[0]) as usize), to)
        }
        _ => {
            let values = cast(array, to)?;
            ensure!(values.null_count() == 0, "a value is not of the type {to}");
            Ok(values)
        }
    }
}

pub fn floats(array: &ArrayRef) -> Result<Vec<f32>> {
    Ok(flatten(array, &DataType::Float32)?.as_primitive::<Float32Type>().values().to_vec())
}

pub fn doubles(array: &ArrayRef) -> Result<Vec<f64>> {
    Ok(flatten(array, &DataType::Float64)?
        .as_primitive::<arrow_array::types::Float64Type>()
        .values()
        .to_vec())
}

pub fn texts(array: &ArrayRef) -> Result<Vec<String>> {
    Ok(flatten(array, &DataType::Utf8)?.as_string::<i32>().iter().flatten().map(Into::into).collect())
}

pub fn flags(values: &[f32]) -> Vec<bool> {
    values.iter().map(|&value| value != 0.0).collect()
}

pub fn from_arrow(array: &ArrayRef, form: &Form, images: Images) -> Result<Column> {
    match (array.data_type(), form) {
        (_, Form::Text) => Ok(texts(array)?.into_iter().map(Value::Text).collect()),
        // How Hugging Face datasets hold an image.
        (DataType::Struct(_), _) => {
            from_arrow(array.as_struct().column_by_name("bytes").context("it holds no bytes")?, form, images)
        }
        (DataType::Binary | DataType::LargeBinary, _) => {
            let files = flatten(array, &DataType::LargeBinary)?;
            files.as_binary::<i64>().iter().flatten().map(|file| decode_image(file, form, images)).collect()
        }
        (_, Form::Bytes { .. }) => {
            let bytes = flatten(array, &DataType::UInt8)?.as_primitive::<UInt8Type>().values().to_vec();
            split(&Value::Bytes(vec![bytes.len()], bytes), form)
        }
        _ => split(&Value::vector(floats(array)?), form),
    }
}

/// One field of each observation, end to end.
pub fn flat(observations: &[Fields], key: &str, form: &Form) -> ArrayRef {
    let (mut bytes, mut floats) = (Vec::new(), Vec::new());
    for fields in observations {
        match &fields[key] {
            Value::Bytes(_, values) => bytes.extend_from_slice(values),
            Value::Floats(_, values) => floats.extend_from_slice(values),
            Value::Text(_) => {}
        }
    }
    match form {
        Form::Bytes { .. } => Arc::new(UInt8Array::from(bytes)),
        Form::Floats { .. } => Arc::new(Float32Array::from(floats)),
        Form::Text => Arc::new(StringArray::from_iter(observations.iter().map(|fields| fields[key].text()))),
    }
}

/// Nests flat values in a list for each side of `shape`.
pub fn nest(values: ArrayRef, shape: &[usize]) -> ArrayRef {
    shape.iter().rev().fold(values, |values, &side| {
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        Arc::new(FixedSizeListArray::new(item, side as i32, values, None))
    })
}
