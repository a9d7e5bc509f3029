//! Reading a user's file without trusting its size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

/// The file's bytes, or an error as soon as there are more than `megabytes` of them.
pub fn read_at_most(path: &Path, megabytes: u64) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), megabytes << 20);
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is over the limit of {megabytes} MB");
    Ok(bytes)
}
