//! How a policy reads named arrays, and in what units it answers.

use anyhow::{Context as _, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::adapted::Embed;
use super::fields::{Fields, Value, finite};
use super::names::{self, ACTION_HIGH, ACTION_LOW, EMBEDDING, GRIPPER, IMAGE, INSTRUCTION, MARKERS, STATE};
use super::picture::{Layout, Picture};
use super::rewards::Rewards;
use super::space::{Form, Space};
use crate::{Bounds, Context, ImageShape, Marker, Observation, Spec};

/// Past this a scaled state value grows only as its logarithm, so that one that hardly moved in the
/// survey neither swamps the network later nor is lost.
pub const STATE_LIMIT: f32 = 3.0;

/// An observation's image, and how it is laid out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Camera {
    /// Its name in an observation.
    pub key: String,
    /// As it came in training. Any size and layout with as many channels will do later.
    pub form: Form,
    /// The floats that are black and white.
    pub range: [f32; 2],
}

/// An observation's array of numbers, and how it is scaled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vector {
    /// Its name in an observation.
    pub key: String,
    /// Of the array, which the network sees flat.
    pub shape: Vec<usize>,
    /// The network sees `(value - centre) / spread`.
    pub centre: Vec<f32>,
    /// Positive, one a value.
    pub spread: Vec<f32>,
}

/// It is stored with the policy, so training, evaluation, the server, Python and ONNX all read alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    /// What the network reads: the cameras as channels of one image, and the vectors end to end.
    pub spec: Spec,
    /// In the order of their channels.
    pub cameras: Vec<Camera>,
    /// In the order of their values in the state.
    pub vectors: Vec<Vector>,
    /// The key of the sentence that tells the task.
    pub instruction: Option<String>,
    /// Of the array that the environment takes.
    pub action_shape: Vec<usize>,
    /// What -1 and 1 stand for.
    pub action: Bounds,
    /// How its rewards become those that Q is learned from.
    pub rewards: Rewards,
    /// Whether a flag or a reward marks a success.
    pub tells_success: bool,
}

/// What was made of a command.
#[derive(Clone, Debug, PartialEq)]
pub struct Grounded {
    /// Its skill and objects, such as `move soda near fruit`.
    pub reading: String,
    /// On the objects, where the detector found them.
    pub markers: Vec<Marker>,
}

impl Grounded {
    /// A row of x, y and role for each marker.
    pub fn rows(&self) -> Value {
        let values = self.markers.iter().flat_map(|&Marker { role, x, y }| [x, y, role as f32]);
        Value::Floats(vec![self.markers.len(), 3], values.collect())
    }
}

/// Finds what a command asks for in a frame, given where the fingertips are in it, or says why it cannot.
pub type Ground = dyn Fn(&str, &Picture, Option<[f32; 2]>) -> Result<Grounded> + Send + Sync;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Image,
    Numbers,
    Text,
}

/// The field of this kind that is called `key`, or else the only one with a name like it.
fn find<'a>(fields: &'a Fields, key: &str, kind: Kind) -> Result<Option<&'a Value>> {
    let kind_of = |value: &Value| match value {
        Value::Text(_) => Kind::Text,
        _ if Layout::of(value.shape()).is_some() => Kind::Image,
        _ => Kind::Numbers,
    };
    if let Some(value) = fields.get(key) {
        return Ok(Some(value));
    }
    let mut alike =
        fields.iter().filter(|(name, value)| names::are_alike(name, key) && kind_of(value) == kind);
    match (alike.next(), alike.next()) {
        (Some((one, _)), Some((other, _))) => bail!("both `{one}` and `{other}` could be `{key}`; keep one"),
        (found, _) => Ok(found.map(|(_, value)| value)),
    }
}

fn require<'a>(fields: &'a Fields, key: &str, kind: Kind) -> Result<&'a Value> {
    find(fields, key, kind)?.with_context(|| {
        let keys: Vec<_> = fields.keys().take(32).map(|key| format!("`{key:.80}`")).collect();
        format!("the policy reads `{key}`, but the observation has only [{}]", keys.join(", "))
    })
}

impl Camera {
    /// Its image in an observation.
    pub fn picture<'a>(&self, fields: &'a Fields) -> Result<Picture<'a>> {
        let value = require(fields, &self.key, Kind::Image)?;
        let read = || {
            if let (Value::Floats(_, values), Form::Bytes { .. }) = (value, &self.form) {
                let outside = values.iter().find(|value| !(-0.01..=1.01).contains(*value));
                ensure!(
                    outside.is_none(),
                    "it holds {}; give uint8, or floats from 0 to 1",
                    outside.unwrap_or(&0.0)
                );
            }
            let (picture, trained) = (Picture::new(value, self.range)?, self.layout().image().channels);
            ensure!(
                picture.shape.channels == trained,
                "it has {} channels, not {trained}",
                picture.shape.channels
            );
            Ok(picture)
        };
        read().with_context(|| format!("the image `{}` is wrong", self.key))
    }

    /// The order and sizes of its axes.
    pub fn layout(&self) -> Layout {
        Layout::of(self.form.shape()).expect("a camera's form is an image's")
    }
}

impl Interface {
    /// That of an environment that already speaks the network's terms.
    pub fn native(spec: &Spec) -> Self {
        let (ImageShape { height, width, channels }, count) = (spec.image, spec.state_dim);
        let form = Form::Bytes { shape: vec![height, width, channels] };
        Self {
            spec: spec.clone(),
            cameras: vec![Camera { key: IMAGE.into(), form, range: [0.0, 1.0] }],
            vectors: vec![Vector {
                key: STATE.into(),
                shape: vec![count],
                centre: vec![0.0; count],
                spread: vec![1.0; count],
            }],
            instruction: (spec.embedding_dim > 0).then(|| INSTRUCTION.into()),
            action_shape: vec![spec.action_dim],
            action: Bounds::full(spec.action_dim),
            rewards: Rewards::Sparse([0.0, 1.0]),
            tells_success: true,
        }
    }

    /// Checks that the parts of a stored one agree.
    pub fn validate(&self) -> Result<()> {
        let Self { spec, cameras, vectors, action, .. } = self;
        let channels = cameras
            .iter()
            .map(|camera| Layout::of(camera.form.shape()).map(|layout| layout.image().channels));
        let whole = |vector: &Vector| vector.centre.len() == vector.spread.len();
        let agree = channels.sum::<Option<usize>>() == Some(spec.image.channels)
            && vectors.iter().all(whole)
            && vectors.iter().map(|vector| vector.centre.len()).sum::<usize>().max(1) == spec.state_dim
            && [action.low.len(), action.high.len(), self.action_shape.iter().product()]
                == [spec.action_dim; 3]
            && self.instruction.is_some() == (spec.embedding_dim > 0);
        ensure!(agree, "its description of the observations and actions contradicts itself");
        Space::bounds(action.low.clone(), action.high.clone()).map(drop)
    }

    /// The observations and actions that it was made for.
    pub fn space(&self) -> Space {
        let floats = |key: &str, shape| (key.to_owned(), Form::Floats { shape, range: None });
        let fields = (self.cameras.iter().map(|camera| (camera.key.clone(), camera.form.clone())))
            .chain(self.vectors.iter().map(|vector| floats(&vector.key, vector.shape.clone())))
            .chain(self.instruction.clone().map(|key| (key, Form::Text)))
            .chain((self.spec.markers > 0).then(|| floats(MARKERS, vec![3 * self.spec.markers])))
            .chain(self.spec.locates_gripper.then(|| floats(GRIPPER, vec![2])));
        Space {
            fields: fields.collect(),
            action_shape: self.action_shape.clone(),
            action: Some(self.action.clone()),
        }
    }

    /// The task, from an episode's first observation.
    pub fn context(&self, fields: &Fields, embed: &Embed) -> Result<Context> {
        let mut context = Context::default();
        if let Some(key) = &self.instruction {
            if let Some(given) = find(fields, EMBEDDING, Kind::Numbers)? {
                context.embedding = given.exactly(EMBEDDING, self.spec.embedding_dim)?.into();
            } else {
                let text = require(fields, key, Kind::Text)?.text();
                context.sentence = text.with_context(|| format!("`{key}` must be text"))?.into();
                context.embedding = embed(&context.sentence)?;
            }
        }
        if self.spec.markers > 0 {
            let (value, Spec { markers, marker_roles, .. }) =
                (require(fields, MARKERS, Kind::Numbers)?, &self.spec);
            let [rows, width] = marker_rows(value.shape())?;
            ensure!(rows <= *markers, "`markers` has {rows} rows, and the policy reads {markers}");
            for (index, row) in value.exactly(MARKERS, rows * width)?.chunks(width).enumerate() {
                let role = row.get(2).map_or(index as f32, |role| *role);
                if role >= 0.0 {
                    ensure!(
                        index == context.markers.len(),
                        "marker {index} follows one that is absent; put those last"
                    );
                    ensure!(
                        role < *marker_roles as f32,
                        "marker {index} has the role {role}; the last is {}",
                        marker_roles - 1
                    );
                    let [x, y] = place(MARKERS, [row[0], row[1]])?;
                    context.markers.push(Marker { role: role as usize, x, y });
                }
            }
        }
        Ok(context)
    }

    /// Whether the policy reads markers, and the observation has none.
    pub fn lacks_markers(&self, fields: &Fields) -> bool {
        self.spec.markers > 0 && matches!(find(fields, MARKERS, Kind::Numbers), Ok(None))
    }

    /// Gives an observation the markers that `command` calls for in the first camera's frame, at its full size.
    pub fn ground(&self, fields: &mut Fields, command: &str, ground: &Ground) -> Result<Grounded> {
        let camera = self.cameras.first().context("a command needs a camera, and the policy has none")?;
        let grounded = ground(command, &camera.picture(fields)?, self.gripper(fields)?)?;
        fields.insert(MARKERS.into(), grounded.rows());
        Ok(grounded)
    }

    /// The instruction or command in an observation.
    pub fn sentence<'a>(&self, fields: &'a Fields) -> Option<&'a str> {
        find(fields, self.instruction.as_deref().unwrap_or(INSTRUCTION), Kind::Text).ok()??.text()
    }

    /// `step` is how many actions the episode has had.
    pub fn observe(&self, fields: &Fields, step: usize) -> Result<Observation> {
        let size = [self.spec.image.height, self.spec.image.width];
        let pictures = self.cameras.iter().map(|camera| Ok(camera.picture(fields)?.resized(size)));
        let mut state = Vec::with_capacity(self.spec.state_dim);
        for Vector { key, centre, spread, .. } in &self.vectors {
            let values = require(fields, key, Kind::Numbers)?.exactly(key, centre.len())?;
            let scaled = values
                .iter()
                .zip(centre)
                .zip(spread)
                .map(|((value, centre), spread)| (value - centre) / spread);
            state.extend(scaled.map(|value| {
                let near = value.clamp(-STATE_LIMIT, STATE_LIMIT);
                near + (value - near).abs().min(f32::MAX).ln_1p().copysign(value)
            }));
        }
        if self.vectors.is_empty() {
            // A robot that senses nothing of itself still has a clock.
            state.push(Self::CLOCK * step as f32 / (step as f32 + Self::CLOCK));
        }
        let safe = self.safe(fields)?;
        Ok(Observation {
            image: Picture::stack(pictures.collect::<Result<_>>()?),
            state,
            gripper: self.gripper(fields)?,
            bounds: Bounds { low: self.scale_in(&safe.low)?, high: self.scale_in(&safe.high)? },
        })
    }

    fn gripper(&self, fields: &Fields) -> Result<Option<[f32; 2]>> {
        let gripper = self.spec.locates_gripper.then(|| {
            let numbers = require(fields, GRIPPER, Kind::Numbers)?.exactly(GRIPPER, 2)?;
            place(GRIPPER, [numbers[0], numbers[1]])
        });
        gripper.transpose()
    }

    /// The clock's value rises towards this, and is half way there after this many steps.
    pub const CLOCK: f32 = 4.0;

    /// The actions that the observation allows, in the environment's units.
    pub fn safe(&self, fields: &Fields) -> Result<Bounds> {
        let mut safe = self.action.clone();
        let sides =
            [(ACTION_LOW, &mut safe.low, f32::max as fn(_, _) -> _), (ACTION_HIGH, &mut safe.high, f32::min)];
        for (key, side, tighter) in sides {
            if let Some(value) = find(fields, key, Kind::Numbers)? {
                let given = value.exactly(key, side.len())?;
                side.iter_mut().zip(&*given).for_each(|(side, given)| *side = tighter(*side, *given));
            }
        }
        if let Some(index) = safe.low.iter().zip(&safe.high).position(|(low, high)| low > high) {
            bail!(
                "`{ACTION_LOW}` and `{ACTION_HIGH}` leave nothing of action dimension {index}, which runs from {} to {}",
                self.action.low[index],
                self.action.high[index]
            );
        }
        Ok(safe)
    }

    /// The middle of each action dimension, and half its length.
    pub fn action_scale(&self) -> impl Iterator<Item = (f32, f32)> {
        self.action
            .low
            .iter()
            .zip(&self.action.high)
            .map(|(low, high)| ((low + high) / 2.0, (high - low) / 2.0))
    }

    /// From the environment's units to [-1, 1].
    pub fn scale_in(&self, action: &[f32]) -> Result<Vec<f32>> {
        ensure!(
            action.len() == self.spec.action_dim,
            "it has {} values, not {}",
            action.len(),
            self.spec.action_dim
        );
        finite(action)?;
        let scale =
            |(value, (middle, half)): (&f32, (f32, f32))| (value - middle) / half.max(f32::MIN_POSITIVE);
        Ok(action.iter().zip(self.action_scale()).map(|each| scale(each).clamp(-1.0, 1.0)).collect())
    }

    /// The other way. Rounding never takes the result outside `safe`.
    pub fn scale_out(&self, action: &[f32], safe: &Bounds) -> Vec<f32> {
        let mut out: Vec<_> = action
            .iter()
            .zip(self.action_scale())
            .map(|(value, (middle, half))| middle + half * value)
            .collect();
        safe.clip(&mut out);
        out
    }
}

/// A point may lie a little outside the frame, but one in pixels would lie far outside.
fn place(key: &str, point: [f32; 2]) -> Result<[f32; 2]> {
    ensure!(
        point.iter().all(|share| (-2.0..=3.0).contains(share)),
        "`{key}` holds {point:?}; measure it from 0 to 1 across the image, not in pixels"
    );
    Ok(point)
}

/// How many markers an array of this shape holds, and how many values each has.
pub(super) fn marker_rows(shape: &[usize]) -> Result<[usize; 2]> {
    match *shape {
        [2] => Ok([1, 2]),
        [rows, width @ 2..=3] => Ok([rows, width]),
        [values] if values % 3 == 0 => Ok([values / 3, 3]),
        _ => bail!("`markers` has the shape {shape:?}, but takes x, y and a role for each"),
    }
}
