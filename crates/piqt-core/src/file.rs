//! Reading a user's file without trusting its size or its version.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Adds all of `input` to `bytes`, or fails as soon as there are more than `megabytes` of it.
pub(crate) fn take_at_most(input: impl Read, megabytes: u64, bytes: &mut Vec<u8>) -> Result<()> {
    within(input.take((megabytes << 20) + 1).read_to_end(bytes)? as u64, megabytes)
}

fn within(bytes: u64, megabytes: u64) -> Result<()> {
    ensure!(bytes <= megabytes << 20, "it is over the limit of {megabytes} MB");
    Ok(())
}

/// A file's bytes. One that is larger than `megabytes` is refused unread.
pub fn read_at_most(path: &Path, megabytes: u64) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    within(length, megabytes)?;
    let mut bytes = Vec::with_capacity(length as usize);
    // A pipe has no length.
    take_at_most(file, megabytes, &mut bytes).map(|()| bytes)
}

/// The same as UTF-8 text, without any byte-order mark.
pub fn read_text(path: &Path, megabytes: u64) -> Result<String> {
    let mut text = String::from_utf8(read_at_most(path, megabytes)?)
        .ok()
        .context("it is not UTF-8 text; save it as that")?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

/// Refuses a file whose format version is not the one that this piqt reads.
pub fn check_version(found: impl Display, known: u32) -> Result<()> {
    ensure!(
        found.to_string() == known.to_string(),
        "it has format version {found} and this piqt reads {known}; upgrade piqt"
    );
    Ok(())
}
