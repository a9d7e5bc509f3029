//! Images in any layout and size, brought to bytes with channels last.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};

use super::fields::Value;
use crate::ImageShape;

const MAX_CHANNELS: usize = 16;

/// How an array holds an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Frames that are stacked on a leading axis. They become channels.
    pub frames: usize,
    /// In pixels.
    pub height: usize,
    /// In pixels.
    pub width: usize,
    /// Of one frame.
    pub colours: usize,
    /// Whether they come before the rows, as in PyTorch.
    pub colours_first: bool,
}

impl Layout {
    /// `None` if an array of this shape is no image. The shorter end axis holds the colours.
    pub fn of(shape: &[usize]) -> Option<Self> {
        let (frames, [first, middle, last]) = match *shape {
            [height, width] if height.min(width) >= 16 => (1, [height, width, 1]),
            [a, b, c] => (1, [a, b, c]),
            [frames, a, b, c] => (frames, [a, b, c]),
            _ => return None,
        };
        let colours_first = first < last;
        let [height, width, colours] =
            if colours_first { [middle, last, first] } else { [first, middle, last] };
        let fits = height.min(width) >= 8 && [frames, colours].iter().all(|n| (1..=MAX_CHANNELS).contains(n));
        fits.then_some(Self { frames, height, width, colours, colours_first })
    }

    /// The same with colours last, as piqt holds it.
    pub fn image(self) -> ImageShape {
        ImageShape { height: self.height, width: self.width, channels: self.frames * self.colours }
    }
}

/// An image as bytes, with colours last.
pub struct Picture<'a> {
    /// Stacked frames count as channels.
    pub shape: ImageShape,
    /// Borrowed if the array needed no change.
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Picture<'a> {
    /// Keeps the sums of [`Self::resized`] within 32 bits.
    pub const MAX_SIDE: usize = 4096;

    /// Floats from `low` to `high` become 0 to 255.
    pub fn new(value: &'a Value, [low, high]: [f32; 2]) -> Result<Self> {
        let layout = Layout::of(value.shape())
            .with_context(|| format!("its shape {:?} is no image's", value.shape()))?;
        let (shape, Layout { frames, colours, .. }) = (layout.image(), layout);
        let most = Self::MAX_SIDE;
        ensure!(shape.height.max(shape.width) <= most, "a side is over the limit of {most} pixels");
        let bytes: Cow<[u8]> = match value {
            Value::Bytes(_, bytes) => bytes.into(),
            _ => value.numbers()?.iter().map(|x| ((x - low) * (255.0 / (high - low)) + 0.5) as u8).collect(),
        };
        let pixels = shape.height * shape.width;
        let run = if layout.colours_first { 1 } else { colours };
        let planes: Vec<_> = bytes.chunks_exact(pixels * run).map(|plane| (plane, run)).collect();
        let bytes = if frames * colours == run { bytes } else { interleave(&planes).into() };
        Ok(Self { shape, bytes })
    }

    /// Each new pixel is the mean of the area that it covers. The sums are whole numbers, so an
    /// exported policy can repeat them exactly.
    pub fn resized(self, [height, width]: [usize; 2]) -> Self {
        let (from, channels) = (self.shape, self.shape.channels);
        if [from.height, from.width] == [height, width] {
            return self;
        }
        let (area, line) = ((from.height * from.width) as u32, from.width * channels);
        let columns: Vec<Vec<_>> =
            (0..width).map(|column| overlaps(column, from.width, width).collect()).collect();
        let (mut bytes, mut sums) = (Vec::with_capacity(height * width * channels), vec![0; line]);
        for row in 0..height {
            sums.fill(0);
            for (old, weight) in overlaps(row, from.height, height) {
                for (sum, &value) in sums.iter_mut().zip(&self.bytes[old * line..][..line]) {
                    *sum += u32::from(weight) * u32::from(value);
                }
            }
            for column in &columns {
                bytes.extend((0..channels).map(|channel| {
                    let parts = column
                        .iter()
                        .map(|&(old, weight)| u32::from(weight) * sums[old * channels + channel]);
                    ((parts.sum::<u32>() + area / 2) / area) as u8
                }));
            }
        }
        Self { shape: ImageShape { height, width, channels }, bytes: bytes.into() }
    }

    /// Images of one size, as one with all their channels.
    pub fn stack(mut pictures: Vec<Picture>) -> Vec<u8> {
        if pictures.len() == 1 {
            return pictures.remove(0).bytes.into_owned();
        }
        interleave(&Vec::from_iter(pictures.iter().map(|picture| (&*picture.bytes, picture.shape.channels))))
    }

    /// The same as a named array holds it.
    pub fn into_value(self) -> Value {
        let ImageShape { height, width, channels } = self.shape;
        Value::Bytes(vec![height, width, channels], self.bytes.into_owned())
    }
}

/// Each plane comes with its number of channels.
fn interleave(planes: &[(&[u8], usize)]) -> Vec<u8> {
    let channels: usize = planes.iter().map(|plane| plane.1).sum();
    let (mut out, mut at) = (vec![0; planes.iter().map(|plane| plane.0.len()).sum()], 0);
    for &(plane, own) in planes {
        for channel in 0..own {
            let values = plane[channel..].iter().step_by(own);
            out[at + channel..]
                .iter_mut()
                .step_by(channels)
                .zip(values)
                .for_each(|(out, value)| *out = *value);
        }
        at += own;
    }
    out
}

/// The cells of an axis of `from` that cell `index` of one of `to` covers, with weights that sum to `from`.
pub fn overlaps(index: usize, from: usize, to: usize) -> impl Iterator<Item = (usize, u16)> {
    let (start, end) = (index * from, (index + 1) * from);
    (start / to..end.div_ceil(to))
        .map(move |old| (old, (end.min((old + 1) * to) - start.max(old * to)) as u16))
}

/// `size`, shrunk in proportion until it has no more pixels than `most`.
pub fn fit(size: [usize; 2], most: [usize; 2]) -> [usize; 2] {
    let scale = ((most[0] * most[1]) as f64 / (size[0] * size[1]) as f64).sqrt().min(1.0);
    size.map(|side| ((side as f64 * scale).round() as usize).max(8))
}
