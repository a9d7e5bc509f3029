//! The `[model]` section of the configuration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What follows a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Norm {
    /// No norm.
    None,
    /// Each channel over the batch.
    Batch,
    /// Each cell over its channels.
    Layer,
}

/// How the markers are drawn beside the first frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overlay {
    /// The neck gets each marker's coordinates, its offset from the gripper in the image, and the roles.
    None,
    /// One plane, in which the shade gives the role.
    Grey,
    /// A plane for each role.
    Planes,
}

/// What a close-up is cut from, and round what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Closeup {
    /// The first frame, round each marker.
    Markers,
    /// The current frame, round the fingertips.
    Gripper,
}

/// What the predictive-information loss takes as the past and the future.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CebForm {
    /// The representation of `(s, a)`, and the lagged one of `(s′, a′)` with the reward.
    Paper,
    /// The towers' outputs, and the arm's pose some steps on.
    Camera,
}

/// A layer has one of `conv`, `dense`, `pool` and `soft_argmax`, or with none of them is a bare norm and ReLU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LayerConfig {
    /// A convolution's output channels.
    pub conv: Option<usize>,
    /// Output channels of a convolution that covers its input.
    pub dense: Option<usize>,
    /// A max pool's side.
    pub pool: Option<usize>,
    /// Values a channel: 2 for its expected position, 3 for its peak too.
    pub soft_argmax: Option<usize>,
    /// A convolution's side.
    pub kernel: Option<usize>,
    /// 1 for a convolution unless given, and a pool's side.
    pub stride: Option<usize>,
    /// Zeros round a convolution's input; 0 unless given.
    pub pad: Option<usize>,
    /// None unless given.
    pub norm: Option<Norm>,
    /// Whether a ReLU follows; true unless given.
    pub relu: Option<bool>,
}

/// The `[model]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    /// The `[height, width]` that the network sees: drawn at random in training, central in acting. Without it,
    /// the whole frame.
    pub crop: Option<[usize; 2]>,
    /// In training, the crop moves by up to this many pixels past each edge of the frame, which repeats there.
    pub shift: usize,
    /// How many of the newest observations it sees, up to 16: their images as channels, their states in the
    /// neck.
    pub frames: usize,
    /// How markers are drawn beside the first frame.
    pub overlay: Overlay,
    /// A marker's side in an overlay, as a share of the frame's height.
    pub marker_size: f64,
    /// Squares that are cut from the frames.
    pub closeups: Vec<Closeup>,
    /// A close-up's side, as a share of the frame's height.
    pub closeup_size: f64,
    /// Layers on the current frame.
    pub image_tower: Vec<LayerConfig>,
    /// Layers on the first frame and any overlay. They run only if there is an overlay or a sentence gates
    /// them, and must end at the image tower's height and width.
    pub context_tower: Vec<LayerConfig>,
    /// Layers on the close-ups, laid one under another. They must end at the image tower's height and width.
    pub closeup_tower: Vec<LayerConfig>,
    /// Whether the state joins the neck's input too.
    pub state_in_neck: bool,
    /// Layers on the sentence's embedding, if a sentence tells the task.
    pub sentence_tower: Vec<LayerConfig>,
    /// 0 adds the sentence at the merge. Otherwise it scales each channel after this many layers of the context
    /// tower, and joins the neck's input.
    pub sentence_gate: usize,
    /// Layers on the towers' outputs and any vectors, joined by channel.
    pub neck: Vec<LayerConfig>,
    /// Hidden widths from the state and action to the vector that is added to every cell of the neck's output:
    /// the merge.
    pub action_mlp: Vec<usize>,
    /// Layers after the merge.
    pub head: Vec<LayerConfig>,
    /// Hidden widths from the head to Q's logit.
    pub q_mlp: Vec<usize>,
    /// A linear head on the neck's output predicts the state's change over each of these numbers of steps, or
    /// to the episode's end if that is sooner.
    pub foresight_steps: Vec<usize>,
    /// The predictive-information loss's past and future. Set `ceb.weight` with it: 0.3 suits `camera`, and
    /// 0.01 or less `paper`.
    pub ceb_form: CebForm,
    /// In the `camera` form, the future is the state's values at these indices.
    pub ceb_state: Vec<usize>,
    /// Hidden widths of each CEB head.
    pub ceb_mlp: Vec<usize>,
    /// The output size of each CEB head.
    pub ceb_dim: usize,
    /// After each hidden layer of the three MLPs.
    pub mlp_norm: Norm,
    /// The share of itself that a running statistic keeps each pass.
    pub batch_norm_decay: f64,
    /// The ε of both norms.
    pub norm_epsilon: f64,
}
