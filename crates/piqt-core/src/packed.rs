//! How piqt's own episode formats hold a value: in postcard encoding, inside one checksummed LZ4 frame.

use std::convert::Infallible;
use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::file::take_at_most;

/// postcard itself writes only to memory, which would hold a checkpoint's episodes twice.
struct Streamed<W>(W);

impl<W: Write> Flavor for Streamed<W> {
    type Output = W;
    type PushError = io::Error;
    type FinalizeError = Infallible;

    fn try_extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn try_push(&mut self, byte: u8) -> io::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> Result<W, Infallible> {
        Ok(self.0)
    }
}

/// Writes one frame.
pub fn pack(out: impl Write, value: &(impl Serialize + ?Sized)) -> Result<()> {
    let frame = FrameInfo::new().content_checksum(true).block_size(BlockSize::Max256KB);
    postcard::serialize_with_flavor(value, Streamed(FrameEncoder::with_frame_info(frame, out)))?.finish()?;
    Ok(())
}

/// Reads one, which may unpack to at most `megabytes`.
pub fn unpack<T: DeserializeOwned>(input: impl Read, megabytes: u64) -> Result<T> {
    let mut bytes = Vec::new();
    take_at_most(FrameDecoder::new(input), megabytes, &mut bytes).context("it is damaged, or too large")?;
    postcard::from_bytes(&bytes).context("it is damaged")
}
