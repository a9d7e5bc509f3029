//! An observation as its owner gives it: arrays and text by name.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use serde::{Deserialize, Serialize};

/// The keys of a nested dictionary are joined by `/`.
pub type Fields = BTreeMap<String, Value>;

/// An array is row-major, after its shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// As a rule an image.
    Bytes(Vec<usize>, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Any other numbers.
    Floats(Vec<usize>, Vec<f32>),
    /// As a rule an instruction.
    Text(String),
}

impl Value {
    /// A one-dimensional array.
    pub fn vector(values: Vec<f32>) -> Self {
        Self::Floats(vec![values.len()], values)
    }

    /// From NumPy's `dtype.str`, `shape` and `tobytes()`.
    pub fn from_numpy(dtype: &str, shape: Vec<usize>, data: &[u8]) -> Result<Self> {
        macro_rules! floats {
            ($type:ty, $convert:expr) => {{
                let (chunks, rest) = data.as_chunks();
                ensure!(rest.is_empty(), "{} bytes are not whole {dtype} values", data.len());
                let read =
                    if dtype.starts_with('>') { <$type>::from_be_bytes } else { <$type>::from_le_bytes };
                Self::Floats(shape, chunks.iter().map(|chunk| $convert(read(*chunk))).collect())
            }};
            ($type:ty) => {
                floats!($type, |value| value as f32)
            };
        }
        let value = match dtype.trim_start_matches(['<', '>', '|']) {
            "u1" => Self::Bytes(shape, data.to_vec()),
            "b1" | "i1" => floats!(i8),
            "u2" => floats!(u16),
            "i2" => floats!(i16),
            "u4" => floats!(u32),
            "i4" => floats!(i32),
            "u8" => floats!(u64),
            "i8" => floats!(i64),
            "f2" => floats!(f16, f16::to_f32),
            "f4" => floats!(f32, std::convert::identity),
            "f8" => floats!(f64),
            _ => bail!("its dtype {dtype:.20} is not a kind of number"),
        };
        let count = value.shape().iter().try_fold(1, |count: usize, &side| count.checked_mul(side));
        ensure!(
            count == Some(value.count()),
            "its {} values do not fill the shape {:?}",
            value.count(),
            value.shape()
        );
        Ok(value)
    }

    /// Empty for text.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Bytes(shape, _) | Self::Floats(shape, _) => shape,
            Self::Text(_) => &[],
        }
    }

    fn count(&self) -> usize {
        match self {
            Self::Bytes(_, values) => values.len(),
            Self::Floats(_, values) => values.len(),
            Self::Text(_) => 0,
        }
    }

    /// `None` for an array.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Its numbers, which must be finite.
    pub fn numbers(&self) -> Result<Cow<'_, [f32]>> {
        match self {
            Self::Bytes(_, values) => Ok(values.iter().map(|&value| f32::from(value)).collect()),
            Self::Floats(_, values) => finite(values).map(|()| values.into()),
            Self::Text(_) => bail!("it is text, not numbers"),
        }
    }

    /// Likewise, and there must be `count` of them.
    pub(super) fn exactly(&self, key: &str, count: usize) -> Result<Cow<'_, [f32]>> {
        let numbers = self.numbers().with_context(|| format!("`{key}` is wrong"))?;
        ensure!(numbers.len() == count, "`{key}` has {} values, not {count}", numbers.len());
        Ok(numbers)
    }
}

pub(super) fn finite(values: &[f32]) -> Result<()> {
    match values.iter().position(|value| !value.is_finite()) {
        Some(index) => bail!("value {index} is {}", values[index]),
        None => Ok(()),
    }
}
