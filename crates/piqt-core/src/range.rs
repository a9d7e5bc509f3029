//! The one wording for a setting that is out of range.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

/// `value`, or an error that names `key` and the range. NaN is in no range.
pub fn in_range<T: PartialOrd + Debug>(key: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    ensure!(
        range.contains(&value),
        "{key} is {value:?}, but must be from {:?} to {:?}",
        range.start(),
        range.end()
    );
    Ok(value)
}
