//! The episode file: the magic bytes, a little-endian u32 version, then the episodes, [packed](pack) together.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use piqt_core::{Episode, check_version, pack, unpack};

const MAGIC: &[u8; 8] = b"piqt-eps";
const VERSION: u32 = 1;

/// Writes a whole episode file.
pub fn write_episodes(mut out: impl Write, episodes: &[&Episode]) -> Result<()> {
    out.write_all(MAGIC)?;
    out.write_all(&VERSION.to_le_bytes())?;
    pack(out, episodes)
}

/// The episodes of a file, which may unpack to at most `megabytes`.
pub fn read_episodes(mut input: impl Read, megabytes: u64) -> Result<Vec<Episode>> {
    let (mut magic, mut version) = ([0; 8], [0; 4]);
    ensure!(input.read_exact(&mut magic).is_ok() && magic == *MAGIC, "it is not a piqt episode file");
    input.read_exact(&mut version).context("it is cut short")?;
    check_version(u32::from_le_bytes(version), VERSION)?;
    unpack(input, megabytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::buffer::tests::episode;

    fn written() -> (Vec<Episode>, Vec<u8>) {
        let (episodes, mut bytes) = (vec![episode(3, 2, true), episode(0, 5, false)], Vec::new());
        write_episodes(&mut bytes, &episodes.iter().collect::<Vec<_>>()).unwrap();
        (episodes, bytes)
    }

    #[test]
    fn episodes_come_back_as_written() {
        let (episodes, bytes) = written();
        assert_eq!(read_episodes(&bytes[..], 1).unwrap(), episodes);
    }

    #[test]
    fn no_cut_or_flipped_bit_gives_other_episodes() {
        let (episodes, bytes) = written();
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&bytes[..at], &flipped] {
                assert!(read_episodes(damaged, 1).ok().is_none_or(|read| read == episodes), "at byte {at}");
            }
        }
        assert!(read_episodes(&bytes[..bytes.len() / 2], 1).is_err());
    }

    #[test]
    fn a_newer_version_is_named() {
        let (_, mut bytes) = written();
        bytes[8] = 9;
        assert!(read_episodes(&bytes[..], 1).unwrap_err().to_string().contains("version 9"));
    }
}
