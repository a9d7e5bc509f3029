//! What a policy is told: the sizes, each step's observation, and the episode's task context.

use serde::{Deserialize, Serialize};

/// The length of a sentence's embedding.
pub const EMBEDDING_DIM: usize = 384;

/// The size of an image stored row by row, channels last, one byte a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageShape {
    /// In pixels.
    pub height: usize,
    /// In pixels.
    pub width: usize,
    /// Three for each colour camera, and one for each grey one.
    pub channels: usize,
}

impl ImageShape {
    /// The size of one frame.
    pub fn bytes(&self) -> usize {
        self.height * self.width * self.channels
    }
}

/// The sizes of an environment's observations and actions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    /// All zero if there is no camera.
    pub image: ImageShape,
    /// The values in an observation's state.
    pub state_dim: usize,
    /// Every action value lies in [-1, 1]; the environment scales it to its own units.
    pub action_dim: usize,
    /// The most markers that a task has.
    pub markers: usize,
    /// How many kinds of marker the tasks use, such as "pick this" and "put it near this".
    pub marker_roles: usize,
    /// The size of a sentence's embedding; zero if no sentence tells the task.
    pub embedding_dim: usize,
    /// Whether observations say where in the image the gripper is.
    pub locates_gripper: bool,
}

/// A box of actions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// Each value's least.
    pub low: Vec<f32>,
    /// Each value's greatest.
    pub high: Vec<f32>,
}

impl Bounds {
    /// Allows every action.
    pub fn full(action_dim: usize) -> Self {
        Self { low: vec![-1.0; action_dim], high: vec![1.0; action_dim] }
    }

    /// Moves each value to the nearest safe one.
    pub fn clip(&self, action: &mut [f32]) {
        for ((value, low), high) in action.iter_mut().zip(&self.low).zip(&self.high) {
            *value = value.clamp(*low, *high);
        }
    }
}

/// What a real robot would know at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// In the spec's [`ImageShape`].
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
    /// Arm and gripper state, scaled to about unit range.
    pub state: Vec<f32>,
    /// Where the fingertips are in the image, measured like a [`Marker`]. A robot with a calibrated
    /// camera knows this from its joints.
    pub gripper: Option<[f32; 2]>,
    /// The actions that are safe now.
    pub bounds: Bounds,
}

/// The centre of a target's bounding box in the episode's first frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// Below [`Spec::marker_roles`].
    pub role: usize,
    /// From the left edge (0) to the right edge (1).
    pub x: f32,
    /// From the top edge (0) to the bottom edge (1).
    pub y: f32,
}

/// A thing's box in a frame, as a simulator knows it. No policy is told this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sight {
    /// Which of its world's objects it is, or `None` for the gripper.
    pub kind: Option<usize>,
    /// Left, top, right and bottom, measured like a [`Marker`].
    pub edges: [f32; 4],
}

/// What tells the policy its task. It is fixed at the start of the episode.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    /// The target's comes first.
    pub markers: Vec<Marker>,
    /// Empty unless the task is told by language.
    pub sentence: String,
    /// The sentence as a frozen encoder embeds it, of unit length.
    pub embedding: Vec<f32>,
}
