//! What a real camera adds to a picture.

use glam::{Vec2, Vec3};
use image::RgbImage;
use image::imageops::blur;
use piqt_core::{Role, Seed};
use rand::Rng;

pub struct Sensor {
    /// On red, green and blue.
    pub gain: Vec3,
    /// The share of the light that a corner loses.
    pub vignette: f32,
    /// A standard deviation, as a share of the picture's height.
    pub blur: f32,
    /// A standard deviation, in levels.
    pub noise: f32,
    pub seed: Seed,
}

/// A narrower blur changes no level.
const FINEST_BLUR: f32 = 0.25;
/// Of the difference between two random bytes.
const BYTES_SPREAD: f32 = 104.5;

impl Sensor {
    /// An RGB picture as it records it, in frame number `frame` of an episode.
    pub fn record(&self, pixels: Vec<u8>, [height, width]: [usize; 2], frame: u64) -> Vec<u8> {
        let mut picture = RgbImage::from_raw(width as u32, height as u32, pixels).expect("it has this size");
        if self.blur * height as f32 >= FINEST_BLUR {
            picture = blur(&picture, self.blur * height as f32);
        }
        let (mut pixels, mut bytes) = (picture.into_raw(), vec![0; 6 * width]);
        let (mut rng, half) =
            (self.seed.stream(Role::Simulation, frame), Vec2::new(width as f32, height as f32) / 2.0);
        let (fall, scale) = (self.vignette / half.length_squared(), self.noise / BYTES_SPREAD);
        for (row, line) in pixels.chunks_mut(3 * width).enumerate() {
            rng.fill_bytes(&mut bytes);
            let line = line.as_chunks_mut::<3>().0.iter_mut().zip(bytes.as_chunks::<6>().0);
            for (column, (pixel, bytes)) in line.enumerate() {
                let light = 1.0 - fall * (Vec2::new(column as f32, row as f32) + 0.5).distance_squared(half);
                let noise = Vec3::from([0, 1, 2].map(|at| f32::from(bytes[at]) - f32::from(bytes[at + 3])));
                let seen = Vec3::from(pixel.map(f32::from)) * self.gain * light + scale * noise + 0.5;
                *pixel = seen.to_array().map(|level| level as u8);
            }
        }
        pixels
    }
}
