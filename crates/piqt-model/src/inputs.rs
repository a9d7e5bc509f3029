//! From observations to a network's input: cropping, the overlay, close-ups and the task's vectors.

use anyhow::{Result, ensure};
use piqt_core::{Context, ImageShape, Marker, Observation, Spec, Square};
use piqt_kernels::Map;
use rand::{Rng, RngExt};

use crate::config::{Closeup, ModelConfig, Overlay};
use crate::states::{HostImages, HostStates, HostTasks};

/// The factor that brings a marker's place, and its offset from the gripper, to about unit size.
pub const MARKER_UNIT: f32 = 4.0;
/// The factor on the offset before it is squashed.
pub const MARKER_SQUASH: f32 = 12.0;

/// A crop's first row and column in its frame. A shifted crop may hang over the edge.
type Corner = [i32; 2];

/// One step of an episode, as the network is to see it.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    /// The observations so far, or at least the last `model.frames` of them.
    pub seen: &'a [Observation],
    /// The episode's first observation.
    pub first: &'a Observation,
    /// What tells the task.
    pub context: &'a Context,
    /// Where the frames are cropped.
    pub corner: Corner,
}

impl<'a> Moment<'a> {
    /// The observation this many steps ago, or the oldest.
    fn ago(&self, steps: usize) -> &'a Observation {
        &self.seen[self.seen.len().saturating_sub(1 + steps)]
    }
}

/// Crops frames, draws overlays and cuts close-ups.
#[derive(Clone, Debug)]
pub struct Preprocessor {
    spec: Spec,
    crop: [usize; 2],
    shift: i32,
    frames: usize,
    /// How the markers reach the network.
    pub overlay: Overlay,
    /// Whether a sentence gates the context tower.
    pub gated: bool,
    /// In pixels.
    pub marker_side: f32,
    /// In pixels.
    pub closeup_side: usize,
    /// Each close-up, with the index of its marker.
    pub closeups: Vec<(Closeup, usize)>,
}

impl Preprocessor {
    pub(crate) fn new(config: &ModelConfig, spec: &Spec) -> Result<Self> {
        let ImageShape { height, width, .. } = spec.image;
        let sighted = spec.image.bytes() > 0;
        let crop = config.crop.filter(|_| sighted).unwrap_or([height, width]);
        ensure!(
            !sighted || (1..=height).contains(&crop[0]) && (1..=width).contains(&crop[1]),
            "model.crop is {crop:?}, but must fit in the image, which is [{height}, {width}]"
        );
        let count =
            |kind| if kind == Closeup::Gripper { usize::from(spec.locates_gripper) } else { spec.markers };
        Ok(Self {
            spec: spec.clone(),
            crop,
            shift: config.shift as i32,
            frames: config.frames,
            overlay: if sighted && spec.markers > 0 { config.overlay } else { Overlay::None },
            gated: sighted && spec.embedding_dim > 0 && config.sentence_gate > 0,
            marker_side: config.marker_size as f32 * height as f32,
            closeup_side: (config.closeup_size * height as f64).ceil() as usize,
            closeups: config
                .closeups
                .iter()
                .flat_map(|&kind| (0..count(kind)).map(move |marker| (kind, marker)))
                .collect(),
        })
    }

    /// The image tower's input, if there is a camera: the frames as channels, oldest first.
    pub fn image(&self) -> Option<Map> {
        let map = Map::new([self.crop[0], self.crop[1], self.spec.image.channels * self.frames]);
        (map.values() > 0).then_some(map)
    }

    /// The context tower's input, if there is an overlay or a sentence gates it.
    pub fn context(&self) -> Option<Map> {
        let planes = match self.overlay {
            Overlay::None if self.gated => 0,
            Overlay::None => return None,
            Overlay::Grey => 1,
            Overlay::Planes => self.spec.marker_roles,
        };
        Some(Map { channels: self.spec.image.channels + planes, ..self.image()? })
    }

    /// The close-up tower's input, if there is one: the close-ups one under another.
    pub fn closeup(&self) -> Option<Map> {
        let map =
            Map::new([self.closeups.len() * self.closeup_side, self.closeup_side, self.spec.image.channels]);
        (map.values() > 0).then_some(map)
    }

    /// How many values describe the markers. An overlay takes their place.
    pub fn marker_values(&self) -> usize {
        if self.overlay == Overlay::None {
            self.values_a_marker() * self.spec.markers + self.spec.marker_roles
        } else {
            0
        }
    }

    /// How many values hold the states before the present one.
    pub fn past_values(&self) -> usize {
        (self.frames - 1) * self.spec.state_dim
    }

    fn values_a_marker(&self) -> usize {
        if self.spec.locates_gripper { 6 } else { 2 }
    }

    /// How many pixels the crop leaves out along each axis.
    fn slack(&self) -> Corner {
        [self.spec.image.height - self.crop[0], self.spec.image.width - self.crop[1]]
            .map(|pixels| pixels as i32)
    }

    /// The crop that a policy acts on.
    pub fn centre(&self) -> Corner {
        self.slack().map(|slack| slack / 2)
    }

    /// A crop to train on.
    pub fn random_corner(&self, rng: &mut impl Rng) -> Corner {
        self.slack().map(|slack| rng.random_range(-self.shift..=slack + self.shift))
    }

    /// Appends the crop to `out`. Past the frame, its edge repeats.
    fn cut(&self, image: &[u8], [top, left]: Corner, out: &mut Vec<u8>) {
        let (ImageShape { height, width, channels }, [tall, wide]) = (self.spec.image, self.crop);
        let [before, after] =
            [-left, left + wide as i32 - width as i32].map(|over| over.clamp(0, wide as i32) as usize);
        let start = left.clamp(0, width as i32) as usize * channels;
        for row in top..top + tall as i32 {
            let line =
                &image[row.clamp(0, height as i32 - 1) as usize * width * channels..][..width * channels];
            (0..before).for_each(|_| out.extend_from_slice(&line[..channels]));
            out.extend_from_slice(&line[start..][..(wide - before - after) * channels]);
            (0..after).for_each(|_| out.extend_from_slice(&line[line.len() - channels..]));
        }
    }

    /// What the network sees at each moment.
    pub fn states(&self, moments: &[Moment]) -> HostStates {
        let (mut state_and_bounds, mut past) = (Vec::new(), Vec::new());
        for moment in moments {
            let Observation { state, bounds, .. } = moment.ago(0);
            state_and_bounds.extend(state.iter().chain(&bounds.low).chain(&bounds.high));
            past.extend((1..self.frames).rev().flat_map(|steps| &moment.ago(steps).state));
        }
        HostStates {
            images: self.images(moments),
            closeups: self.closeups(moments),
            markers: self.markers(moments),
            past,
            state_and_bounds,
        }
    }

    fn images(&self, moments: &[Moment]) -> Option<HostImages> {
        let (map, colours) = (self.image()?, self.spec.image.channels);
        let (mut bytes, mut frame) = (Vec::with_capacity(moments.len() * map.values()), Vec::new());
        for moment in moments {
            if self.frames == 1 {
                self.cut(&moment.ago(0).image, moment.corner, &mut bytes);
                continue;
            }
            let start = bytes.len();
            bytes.resize(start + map.values(), 0);
            for (index, steps) in (0..self.frames).rev().enumerate() {
                frame.clear();
                self.cut(&moment.ago(steps).image, moment.corner, &mut frame);
                spread(&frame, colours, &mut bytes[start + index * colours..], map.channels);
            }
        }
        Some(HostImages { bytes: bytes.into(), map })
    }

    /// What tells each moment's task.
    pub fn tasks(&self, moments: &[Moment]) -> HostTasks {
        // An embedding has unit length, and a network learns best from values of about unit size.
        let scale = (self.spec.embedding_dim as f32).sqrt();
        let embeddings =
            moments.iter().flat_map(|moment| &moment.context.embedding).map(|value| value * scale);
        HostTasks { overlays: self.overlays(moments), embeddings: embeddings.collect() }
    }

    /// Each marker's place and its offset from the gripper, then which roles there are. A squashed copy
    /// of the offset makes the last few pixels, which decide a grasp, count.
    fn markers(&self, moments: &[Moment]) -> Vec<f32> {
        let (width, each) = (self.marker_values(), self.values_a_marker());
        let mut rows = vec![0.0; moments.len() * width];
        for (moment, row) in moments.iter().zip(rows.chunks_exact_mut(width.max(1))) {
            for (index, &Marker { role, x, y }) in moment.context.markers.iter().enumerate() {
                let [dx, dy] = moment.ago(0).gripper.map_or([0.0; 2], |[left, top]| [x - left, y - top]);
                let [x, y, right, down] = [x - 0.5, y - 0.5, dx, dy].map(|share| MARKER_UNIT * share);
                let values = [x, y, right, down, (MARKER_SQUASH * dx).tanh(), (MARKER_SQUASH * dy).tanh()];
                row[index * each..][..each].copy_from_slice(&values[..each]);
                row[self.spec.markers * each + role] = 1.0;
            }
        }
        rows
    }

    /// Past the frame they are black, and so are those of a marker that the task lacks.
    fn closeups(&self, moments: &[Moment]) -> Option<HostImages> {
        let (map, ImageShape { height, width, channels }) = (self.closeup()?, self.spec.image);
        // The part of a close-up that is inside the frame, and where in the frame that starts.
        let window = |centre: f32, size: usize| {
            let (side, size) = (self.closeup_side as i32, size as i32);
            let start = ((centre * size as f32 - side as f32 / 2.0).round() as i32).clamp(-side, size);
            ((-start).max(0) as usize..side.min(size - start) as usize, start.max(0) as usize)
        };
        let mut bytes = vec![0; moments.len() * map.values()];
        let each =
            moments.iter().flat_map(|moment| self.closeups.iter().map(move |closeup| (moment, closeup)));
        for ((moment, &(kind, marker)), out) in
            each.zip(bytes.chunks_exact_mut(map.values() / self.closeups.len()))
        {
            let marker = moment.context.markers.get(marker).map(|marker| [marker.x, marker.y]);
            let (frame, Some([x, y])) = (match kind {
                Closeup::Markers => (moment.first, marker),
                Closeup::Gripper => (moment.ago(0), moment.ago(0).gripper),
            }) else {
                continue;
            };
            let ((rows, top), (columns, left)) = (window(y, height), window(x, width));
            for (row, line) in rows.zip(frame.image.chunks_exact(width * channels).skip(top)) {
                let run = &line[left * channels..][..columns.len() * channels];
                out[(row * map.width + columns.start) * channels..][..run.len()].copy_from_slice(run);
            }
        }
        Some(HostImages { bytes: bytes.into(), map })
    }

    /// The first frame with its overlay as further channels.
    fn overlays(&self, moments: &[Moment]) -> Option<HostImages> {
        let (map, colours) = (self.context()?, self.spec.image.channels);
        let (mut bytes, mut frame) = (vec![0; moments.len() * map.values()], Vec::new());
        for (&Moment { first, context, corner, .. }, out) in
            moments.iter().zip(bytes.chunks_exact_mut(map.values()))
        {
            frame.clear();
            self.cut(&first.image, corner, &mut frame);
            spread(&frame, colours, out, map.channels);
            for marker in context.markers.iter().filter(|_| self.overlay != Overlay::None) {
                let (plane, shade) = if self.overlay == Overlay::Grey {
                    (0, 1.0 - marker.role as f32 / self.spec.marker_roles as f32)
                } else {
                    (marker.role, 1.0)
                };
                let x = marker.x * self.spec.image.width as f32 - corner[1] as f32;
                let y = marker.y * self.spec.image.height as f32 - corner[0] as f32;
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

/// Copies pixels of `narrow` channels to the zeroed front of pixels of `wide` channels.
fn spread(line: &[u8], narrow: usize, out: &mut [u8], wide: usize) {
    if narrow == wide {
        return out.copy_from_slice(line);
    }
    let mut done = 0;
    if narrow == 3 {
        // A word at a time is several times faster than three bytes.
        done = line.len() / 3 - 1;
        for (pixel, out) in line.windows(4).step_by(3).zip(out.chunks_exact_mut(wide)) {
            let word = u32::from_le_bytes([pixel[0], pixel[1], pixel[2], pixel[3]]) & 0x00ff_ffff;
            let old = u32::from_le_bytes([out[0], out[1], out[2], out[3]]);
            out[..4].copy_from_slice(&(old | word).to_le_bytes());
        }
    }
    for (pixel, out) in line[done * narrow..].chunks_exact(narrow).zip(out[done * wide..].chunks_mut(wide)) {
        out[..narrow].copy_from_slice(pixel);
    }
}
