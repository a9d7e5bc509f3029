//! Before and after, in both directions.

use std::path::Path;

use anyhow::Result;
use image::imageops::{FilterType, overlay, resize};
use image::{ImageFormat, Rgb, RgbImage};

use crate::{canvas, photo};

pub const COLUMNS: usize = 6;
/// The least width of a picture on the sheet.
const WIDTH: usize = 192;
const HEADING: u32 = 20;
const GAP: u32 = 4;
const PAPER: Rgb<u8> = Rgb([255; 3]);

/// Each row has a heading and up to `COLUMNS` frames, which are enlarged without smoothing.
pub fn write(rows: [(&str, Vec<Vec<u8>>); 4], size: [usize; 2], path: &Path) -> Result<()> {
    let [tall, wide] = size.map(|side| (side * WIDTH.div_ceil(size[1])) as u32);
    let mut sheet =
        RgbImage::from_pixel(COLUMNS as u32 * (wide + GAP) + GAP, 4 * (HEADING + tall) + GAP, PAPER);
    for (top, (heading, frames)) in (0..).step_by((HEADING + tall) as usize).zip(rows) {
        overlay(&mut sheet, &canvas::label(heading, PAPER), GAP.into(), top + i64::from(GAP));
        for (left, frame) in (GAP.into()..).step_by((wide + GAP) as usize).zip(frames) {
            let picture = resize(&photo::from_frame(frame, size), wide, tall, FilterType::Nearest);
            overlay(&mut sheet, &picture, left, top + i64::from(HEADING));
        }
    }
    photo::write(&sheet, ImageFormat::Png, path)
}
