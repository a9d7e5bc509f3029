//! A user's photo, upright and in RGB.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use piqt_core::outside::Picture;
use piqt_core::{ImageShape, read_at_most, write_atomically};

pub const FORMATS: [ImageFormat; 2] = [ImageFormat::Jpeg, ImageFormat::Png];
const MAX_MB: u64 = 256;
const MAX_MEGAPIXELS: u64 = 128;

pub fn read(path: &Path) -> Result<RgbImage> {
    let read = || {
        let bytes = read_at_most(path, MAX_MB)?;
        let format = image::guess_format(&bytes).ok().filter(|format| FORMATS.contains(format));
        let format = format.context("it is neither a JPEG nor a PNG; save it as one")?;
        ensure!(format != ImageFormat::Jpeg || has_end(&bytes), "it is cut short");
        let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
        let (width, height) = decoder.dimensions();
        ensure!(
            u64::from(width) * u64::from(height) <= MAX_MEGAPIXELS * 1_000_000,
            "it is {width}×{height}, over the limit of {MAX_MEGAPIXELS} megapixels"
        );
        let orientation = decoder.orientation()?;
        let mut photo = DynamicImage::from_decoder(decoder)?;
        photo.apply_orientation(orientation);
        anyhow::Ok(photo.into_rgb8())
    };
    read().with_context(|| format!("cannot read the photo {}", path.display()))
}

/// The decoder paints whatever a JPEG lacks grey. Segments are skipped whole, since one may hold a thumbnail with an end of its own.
fn has_end(jpeg: &[u8]) -> bool {
    let mut rest = &jpeg[2..];
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.array_windows().any(|pair| pair == &[0xff, 0xd9])
}

pub fn picture(photo: &RgbImage) -> Picture<'_> {
    let shape = ImageShape { height: photo.height() as usize, width: photo.width() as usize, channels: 3 };
    Picture { shape, bytes: photo.as_raw().into() }
}

pub fn from_frame(frame: Vec<u8>, [height, width]: [usize; 2]) -> RgbImage {
    RgbImage::from_raw(width as u32, height as u32, frame).expect("a frame has its camera's size")
}

pub fn write(photo: &RgbImage, format: ImageFormat, path: &Path) -> Result<()> {
    let mut bytes = Cursor::new(Vec::new());
    photo.write_to(&mut bytes, format)?;
    write_atomically(path, |out| Ok(out.write_all(bytes.get_ref())?))
}
