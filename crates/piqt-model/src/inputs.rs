//! From observations to a network's input: cropping, the overlay, close-ups, and the upload.

use std::sync::Arc;

use anyhow::{Result, ensure};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::{Context, ImageShape, Observation, Spec, Square};
use piqt_kernels::{Map, Pixels};
use rand::{Rng, RngExt};

use crate::config::{ModelConfig, Overlay};

/// A batch of equal images in host memory.
#[derive(Clone)]
pub struct HostImages {
    pub bytes: Arc<Vec<u8>>,
    pub map: Map,
}

impl HostImages {
    pub fn upload(&self, device: &Device) -> Pixels {
        Pixels::upload(self.bytes.clone(), self.map.batch(self.bytes.len() / self.map.values()), device)
    }
}

/// A batch of observations in host memory, without their task context.
#[derive(Clone)]
pub struct HostStates {
    pub images: HostImages,
    /// A row each: the state, the lowest safe action and the highest.
    pub state_and_bounds: Vec<f32>,
}

/// A batch of observations with their task context, on a device.
pub struct States {
    /// One batch a tower.
    pub images: Vec<Pixels>,
    /// `[batch, state_dim]`
    pub state: Tensor<2>,
    /// `[batch, state_dim + 2 * action_dim]`
    pub state_and_bounds: Tensor<2>,
}

impl HostStates {
    pub fn upload(&self, context: &[Pixels], spec: &Spec, device: &Device) -> States {
        let state_and_bounds =
            matrix(self.state_and_bounds.clone(), spec.state_dim + 2 * spec.action_dim, device);
        States {
            images: [self.images.upload(device)].into_iter().chain(context.iter().cloned()).collect(),
            state: state_and_bounds.clone().narrow(1, 0, spec.state_dim),
            state_and_bounds,
        }
    }
}

/// Uploads row-major `values` as a matrix with this many columns.
pub fn matrix(values: Vec<f32>, columns: usize, device: &Device) -> Tensor<2> {
    let rows = values.len() / columns;
    Tensor::from_data(TensorData::new(values, [rows, columns]), device)
}

/// A crop's first row and column in its frame.
type Corner = [usize; 2];

#[derive(Clone, Debug)]
pub struct Preprocessor {
    frame: ImageShape,
    crop: [usize; 2],
    overlay: Overlay,
    roles: usize,
    /// In pixels.
    marker_side: f32,
    /// In pixels.
    closeup_side: usize,
}

impl Preprocessor {
    pub(crate) fn new(config: &ModelConfig, spec: &Spec) -> Result<Self> {
        let ImageShape { height, width, .. } = spec.image;
        let crop = config.crop.unwrap_or([height, width]);
        ensure!(
            (1..=height).contains(&crop[0]) && (1..=width).contains(&crop[1]),
            "model.crop is {crop:?}, but must fit in env.image, which is [{height}, {width}]"
        );
        let marker_side = config.marker_size as f32 * height as f32;
        let closeup_side = (config.closeup_size * height as f64).ceil() as usize;
        Ok(Self {
            frame: spec.image,
            crop,
            overlay: config.overlay,
            roles: spec.marker_roles,
            marker_side,
            closeup_side,
        })
    }

    /// The image tower's input.
    pub fn image(&self) -> Map {
        Map::new([self.crop[0], self.crop[1], self.frame.channels])
    }

    /// The context tower's input, if the environment has markers.
    pub fn context(&self) -> Option<Map> {
        let planes = if self.overlay == Overlay::Grey { 1 } else { self.roles };
        (self.roles > 0).then(|| Map { channels: self.frame.channels + planes, ..self.image() })
    }

    /// The close-up tower's input, if there is one.
    pub fn closeup(&self) -> Option<Map> {
        let map = Map::new([self.closeup_side, self.closeup_side, self.roles * self.frame.channels]);
        (map.values() > 0).then_some(map)
    }

    /// The crop that a policy acts on.
    pub fn centre(&self) -> Corner {
        [(self.frame.height - self.crop[0]) / 2, (self.frame.width - self.crop[1]) / 2]
    }

    /// A crop to train on.
    pub fn random_corner(&self, rng: &mut impl Rng) -> Corner {
        [
            rng.random_range(0..=self.frame.height - self.crop[0]),
            rng.random_range(0..=self.frame.width - self.crop[1]),
        ]
    }

    fn lines<'a>(&self, image: &'a [u8], [top, left]: Corner) -> impl Iterator<Item = &'a [u8]> {
        let (ImageShape { width, channels, .. }, [tall, wide]) = (self.frame, self.crop);
        image
            .chunks_exact(width * channels)
            .skip(top)
            .take(tall)
            .map(move |line| &line[left * channels..][..wide * channels])
    }

    pub fn states<'a>(
        &self,
        observations: impl ExactSizeIterator<Item = (&'a Observation, Corner)>,
    ) -> HostStates {
        let mut bytes = Vec::with_capacity(observations.len() * self.image().values());
        let mut state_and_bounds = Vec::new();
        for (Observation { image, state, bounds }, corner) in observations {
            self.lines(image, corner).for_each(|line| bytes.extend_from_slice(line));
            state_and_bounds.extend(state.iter().chain(&bounds.low).chain(&bounds.high));
        }
        HostStates { images: HostImages { bytes: bytes.into(), map: self.image() }, state_and_bounds }
    }

    /// What the towers after the first see of each episode's first observation and its markers.
    pub fn contexts(&self, episodes: &[(&Observation, &Context, Corner)]) -> Vec<HostImages> {
        self.overlays(episodes).into_iter().chain(self.closeups(episodes)).collect()
    }

    /// The frame round each marker, in its role's channels. Past the frame, its edge repeats.
    fn closeups(&self, episodes: &[(&Observation, &Context, Corner)]) -> Option<HostImages> {
        let (map, ImageShape { height, width, channels }) = (self.closeup()?, self.frame);
        let window = |centre: f32, size: usize| {
            let start = (centre * size as f32 - map.width as f32 / 2.0).round() as isize;
            (0..map.width).map(move |i| i.saturating_add_signed(start).min(size - 1))
        };
        let mut bytes = vec![0; episodes.len() * map.values()];
        for ((first, context, _), out) in episodes.iter().zip(bytes.chunks_exact_mut(map.values())) {
            for marker in &context.markers {
                for (row, out) in window(marker.y, height).zip(out.chunks_exact_mut(map.width * map.channels))
                {
                    for (column, out) in window(marker.x, width).zip(out.chunks_exact_mut(map.channels)) {
                        let pixel = &first.image[(row * width + column) * channels..][..channels];
                        out[marker.role * channels..][..channels].copy_from_slice(pixel);
                    }
                }
            }
        }
        Some(HostImages { bytes: bytes.into(), map })
    }

    /// The frame with its overlay as further channels.
    fn overlays(&self, episodes: &[(&Observation, &Context, Corner)]) -> Option<HostImages> {
        let (map, colours) = (self.context()?, self.frame.channels);
        let mut bytes = vec![0; episodes.len() * map.values()];
        for (&(first, context, corner), out) in episodes.iter().zip(bytes.chunks_exact_mut(map.values())) {
            for (line, out) in
                self.lines(&first.image, corner).zip(out.chunks_exact_mut(map.width * map.channels))
            {
                spread(line, colours, out, map.channels);
            }
            for marker in &context.markers {
                let (plane, shade) = match self.overlay {
                    Overlay::Grey => (0, 1.0 - marker.role as f32 / self.roles as f32),
                    Overlay::Planes => (marker.role, 1.0),
                };
                let x = marker.x * self.frame.width as f32 - corner[1] as f32;
                let y = marker.y * self.frame.height as f32 - corner[0] as f32;
                for (row, column, covered) in
                    (Square { x, y, side: self.marker_side }).pixels(map.height, map.width)
                {
                    let value = &mut out[(row * map.width + column) * map.channels + colours + plane];
                    *value = (*value).max((255.0 * shade * covered).round() as u8);
                }
            }
        }
        Some(HostImages { bytes: bytes.into(), map })
    }
}

/// Copies pixels of `narrow` channels to the front of zeroed pixels of `wide` channels.
fn spread(line: &[u8], narrow: usize, out: &mut [u8], wide: usize) {
    let mut done = 0;
    if narrow == 3 {
        // A word at a time is several times faster than three bytes.
        done = line.len() / 3 - 1;
        for (pixel, out) in line.windows(4).step_by(3).zip(out.chunks_exact_mut(wide)) {
            let word = u32::from_le_bytes([pixel[0], pixel[1], pixel[2], pixel[3]]) & 0x00ff_ffff;
            out[..4].copy_from_slice(&word.to_le_bytes());
        }
    }
    for (pixel, out) in
        line[done * narrow..].chunks_exact(narrow).zip(out[done * wide..].chunks_exact_mut(wide))
    {
        out[..narrow].copy_from_slice(pixel);
    }
}
