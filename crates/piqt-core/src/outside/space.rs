//! What an environment or a dataset says of its observations and actions.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::fields::{Fields, Value};
use super::names;
use super::picture::Layout;
use crate::Bounds;

/// The kind and shape of one of an observation's values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    /// An array of `uint8`.
    Bytes {
        /// Its sides, outermost first.
        shape: Vec<usize>,
    },
    /// `range` holds every value, if the owner gives a finite one.
    Floats {
        /// Its sides, outermost first.
        shape: Vec<usize>,
        /// The least and the greatest.
        range: Option<[f32; 2]>,
    },
    /// A string.
    Text,
}

/// What an environment observes, and the actions that it takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    /// By key. Those of nested spaces are joined by `/`.
    pub fields: BTreeMap<String, Form>,
    /// Of the array that it takes.
    pub action_shape: Vec<usize>,
    /// Absent from a dataset that does not state finite ones.
    pub action: Option<Bounds>,
}

impl Form {
    /// The form that `value` has.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Bytes(shape, _) => Self::Bytes { shape: shape.clone() },
            Value::Floats(shape, _) => Self::Floats { shape: shape.clone(), range: None },
            Value::Text(_) => Self::Text,
        }
    }

    /// Empty for text.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Bytes { shape } | Self::Floats { shape, .. } => shape,
            Self::Text => &[],
        }
    }

    /// How the field `key` holds an image, if it is one.
    pub fn layout(&self, key: &str) -> Option<Layout> {
        Layout::of(self.shape()).filter(|_| !names::is_reserved(key))
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bytes { shape } => write!(f, "uint8 {shape:?}"),
            Self::Floats { shape, .. } => write!(f, "float32 {shape:?}"),
            Self::Text => write!(f, "text"),
        }
    }
}

impl Space {
    /// The values in an action, flattened.
    pub fn action_dim(&self) -> usize {
        self.action_shape.iter().product()
    }

    /// The bounds, or an error that names a dimension that has none.
    pub fn bounds(low: Vec<f32>, high: Vec<f32>) -> Result<Bounds> {
        ensure!(low.len() == high.len(), "there are {} lower bounds and {} upper", low.len(), high.len());
        for (index, (low, high)) in low.iter().zip(&high).enumerate() {
            // The largest float often stands in for infinity.
            ensure!(
                low.abs().max(high.abs()) < 1e30 && low <= high,
                "action dimension {index} runs from {low:?} to {high:?}; the search needs finite bounds"
            );
        }
        Ok(Bounds { low, high })
    }

    /// Checks that an observation has each field, as it is described.
    pub fn check(&self, fields: &Fields) -> Result<()> {
        for (key, form) in &self.fields {
            let Some(found) = fields.get(key).map(Form::of) else { bail!("the observation has no `{key}`") };
            let alike = std::mem::discriminant(&found) == std::mem::discriminant(form);
            ensure!(alike && found.shape() == form.shape(), "`{key}` is {found}, but is described as {form}");
        }
        Ok(())
    }
}
