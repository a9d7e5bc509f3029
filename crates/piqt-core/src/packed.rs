//! How piqt's own episode formats hold a value: in postcard encoding, inside one checksummed LZ4 frame.

use std::io::{Read, Write};

use anyhow::{Context, Result};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::file::take_at_most;

/// Writes one frame.
pub fn pack(out: impl Write, value: &(impl Serialize + ?Sized)) -> Result<()> {
    let frame = FrameInfo::new().content_checksum(true).block_size(BlockSize::Max256KB);
    let mut encoder = FrameEncoder::with_frame_info(frame, out);
    encoder.write_all(&postcard::to_vec(value)?)?;
    encoder.finish()?;
    Ok(())
}

/// Reads one, which may unpack to at most `megabytes`.
pub fn unpack<T: DeserializeOwned>(input: impl Read, megabytes: u64) -> Result<T> {
    let mut bytes = Vec::new();
    take_at_most(FrameDecoder::new(input), megabytes, &mut bytes).context("it is damaged, or too large")?;
    postcard::from_bytes(&bytes).context("it is damaged")
}
