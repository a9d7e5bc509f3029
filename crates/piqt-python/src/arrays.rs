//! NumPy arrays, made through NumPy's own constructor so that any version of it will do.

use std::collections::BTreeMap;

use anyhow::Context;
use piqt_core::outside::{Fields, Value};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyByteArray, PyDict, PyType};

/// An observation's arrays, each as its dtype, shape and bytes, and its texts.
pub type Leaves = (BTreeMap<String, (String, Vec<usize>, PyBackedBytes)>, BTreeMap<String, String>);

pub fn fields((arrays, texts): Leaves) -> anyhow::Result<Fields> {
    let mut fields = Fields::from_iter(texts.into_iter().map(|(key, text)| (key, Value::Text(text))));
    for (key, (dtype, shape, data)) in arrays {
        let value =
            Value::from_numpy(&dtype, shape, &data).with_context(|| format!("`{key}` cannot be read"))?;
        fields.insert(key, value);
    }
    Ok(fields)
}

/// Arrays of one shape and type as one, with a leading axis if `batched`.
pub fn stack<'a, 'py>(
    py: Python<'py>,
    values: impl Iterator<Item = &'a Value>,
    batched: bool,
) -> PyResult<Bound<'py, PyAny>> {
    static ARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let values = Vec::from_iter(values);
    let parts = Vec::from_iter(values.iter().map(|value| match value {
        Value::Bytes(_, bytes) => &bytes[..],
        Value::Floats(_, floats) => bytemuck::cast_slice(floats),
        Value::Text(_) => unreachable!("a sentence leaves as its embedding"),
    }));
    let buffer = PyByteArray::new_with(py, parts.len() * parts[0].len(), |buffer| {
        buffer.chunks_mut(parts[0].len()).zip(&parts).for_each(|(out, part)| out.copy_from_slice(part));
        Ok(())
    })?;
    let shape =
        Vec::from_iter(batched.then_some(values.len()).into_iter().chain(values[0].shape().iter().copied()));
    let dtype = if matches!(values[0], Value::Bytes(..)) { "B" } else { "f" };
    ARRAY.import(py, "numpy", "ndarray")?.call1((shape, dtype, buffer))
}

pub fn dictionary<'py>(
    py: Python<'py>,
    observations: &[Fields],
    batched: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let dictionary = PyDict::new(py);
    for key in observations[0].keys() {
        dictionary.set_item(key, stack(py, observations.iter().map(|fields| &fields[key]), batched)?)?;
    }
    Ok(dictionary)
}
