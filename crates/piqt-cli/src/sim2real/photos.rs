//! A folder of photos, as frames of the simulated camera's size.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use image::imageops::{crop_imm, thumbnail};
use indicatif::{ProgressBar, ProgressFinish};
use piqt_core::outside::Picture;
use piqt_core::say;
use rayon::prelude::*;

use crate::photo;

/// Of all the frames.
const MAX_MB: usize = 2048;
/// With fewer, a generator learns them by heart.
const FEW: usize = 50;

fn paths(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (entry, own) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        match entry.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            // Such as the `._` files that macOS leaves.
            _ if own.as_encoded_bytes().starts_with(b".") => {}
            Some("jpg" | "jpeg" | "jfif" | "png") => paths.push(entry),
            Some("heic" | "heif" | "webp" | "avif" | "tif" | "tiff" | "bmp") => {
                bail!("{} is neither a JPEG nor a PNG; convert it, or take it out", own.display())
            }
            _ => {}
        }
    }
    ensure!(!paths.is_empty(), "it holds no JPEG or PNG files; folders inside it are not read");
    paths.sort();
    Ok(paths)
}

/// The frame, and whether the photo had another shape and so lost its margins.
fn frame(path: &Path, size @ [height, width]: [usize; 2]) -> Result<(Vec<u8>, bool)> {
    let photo = photo::read(path)?;
    let whole = [photo.height(), photo.width()];
    let scale = (f64::from(whole[0]) / height as f64).min(f64::from(whole[1]) / width as f64);
    let [tall, wide] = size.map(|side| (side as f64 * scale).round().max(1.0) as u32);
    let middle = crop_imm(&photo, (whole[1] - wide) / 2, (whole[0] - tall) / 2, wide, tall);
    // The rest of the way it shrinks as a served policy's frames do, and those have a largest size.
    let shrink = tall.max(wide).div_ceil(Picture::MAX_SIDE as u32);
    let middle =
        if shrink > 1 { thumbnail(&*middle, wide / shrink, tall / shrink) } else { middle.to_image() };
    Ok((photo::picture(&middle).resized(size).bytes.into(), whole[0] - tall + whole[1] - wide > 1))
}

pub fn read(folder: &Path, size @ [height, width]: [usize; 2]) -> Result<Vec<Vec<u8>>> {
    let paths = paths(folder).with_context(|| format!("cannot use the photos in {}", folder.display()))?;
    let (count, most) = (paths.len(), (MAX_MB << 20) / (3 * height * width));
    ensure!(
        count <= most,
        "{} has {count} photos, over the limit of {most} at this env.image",
        folder.display()
    );
    let bar = ProgressBar::new(count as u64).with_finish(ProgressFinish::AndClear);
    let frames = paths.par_iter().map(|path| frame(path, size).inspect(|_| bar.inc(1)));
    let (frames, cropped): (Vec<_>, Vec<_>) = frames.collect::<Result<Vec<_>>>()?.into_iter().unzip();
    drop(bar);
    let mut notes = vec![format!("photos: {count}, seen at {height}×{width}")];
    let cropped = cropped.iter().filter(|&&cropped| cropped).count();
    notes.extend((cropped > 0).then(|| {
        format!("{cropped} of another shape are cut to their middles, so cut the robot's frames alike")
    }));
    notes.extend((count < FEW).then(|| "that is few; a few hundred are better".into()));
    say!("{}", notes.join("; "));
    Ok(frames)
}
