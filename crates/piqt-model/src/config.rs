//! The `[model]` section of the configuration.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Norm {
    None,
    Batch,
    Layer,
}

/// How the markers are drawn beside the first frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overlay {
    /// They are not drawn: the neck gets their coordinates and roles.
    None,
    /// One plane, in which the shade gives the role.
    Grey,
    /// A plane for each role.
    Planes,
}

/// What a close-up is cut from, and round what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Closeup {
    /// The first frame, round each marker.
    Markers,
    /// The current frame, round the fingertips.
    Gripper,
}

/// What the predictive-information loss takes as the past and the future.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CebForm {
    /// The representation of `(s, a)`, and the lagged one of `(s′, a′)` with the reward.
    Paper,
    /// The towers' outputs, and the arm's pose some steps on. Only pixels link the two, so the towers
    /// have to learn to see.
    Camera,
}

/// One of `conv`, `dense`, `pool` and `soft_argmax`, or with none of them a bare norm and ReLU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LayerConfig {
    /// Output channels.
    pub conv: Option<usize>,
    /// Output channels of a convolution that covers its input.
    pub dense: Option<usize>,
    /// The window's side.
    pub pool: Option<usize>,
    /// Values a channel: 2 for its position, 3 for its peak too.
    pub soft_argmax: Option<usize>,
    pub kernel: Option<usize>,
    pub stride: Option<usize>,
    pub pad: Option<usize>,
    pub norm: Option<Norm>,
    pub relu: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    /// The height and width that the network sees of each frame; all of it if absent.
    pub crop: Option<[usize; 2]>,
    /// In training, the crop moves by up to this many pixels past each edge of the frame.
    pub shift: usize,
    /// How many of the newest observations it sees: their images as channels, their states in the neck.
    pub frames: usize,
    pub overlay: Overlay,
    /// A marker's side, as a share of the frame's height.
    pub marker_size: f64,
    pub closeups: Vec<Closeup>,
    /// A close-up's side, likewise.
    pub closeup_size: f64,
    /// On the current frame.
    pub image_tower: Vec<LayerConfig>,
    /// On the first frame and any overlay.
    pub context_tower: Vec<LayerConfig>,
    /// On the close-ups, one under another.
    pub closeup_tower: Vec<LayerConfig>,
    /// Whether the state joins the towers' outputs, as well as the action.
    pub state_in_neck: bool,
    /// On the sentence's embedding. Its output is added at the merge.
    pub sentence_tower: Vec<LayerConfig>,
    /// Unless it is zero, the sentence scales each channel after this many layers of the context tower,
    /// and joins the towers' outputs in place of the merge.
    pub sentence_gate: usize,
    /// On the towers' concatenated outputs, up to the merge.
    pub neck: Vec<LayerConfig>,
    /// Hidden widths from the state and action to the merge.
    pub action_mlp: Vec<usize>,
    /// After the merge. Its output is the representation that Q reads.
    pub head: Vec<LayerConfig>,
    /// Hidden widths from the representation to the logit.
    pub q_mlp: Vec<usize>,
    /// The foresight head predicts the state's change over each of these numbers of steps.
    pub foresight_steps: Vec<usize>,
    pub ceb_form: CebForm,
    /// In the `camera` form, the future is the state's values at these indices.
    pub ceb_state: Vec<usize>,
    /// Hidden widths of each CEB head.
    pub ceb_mlp: Vec<usize>,
    pub ceb_dim: usize,
    /// After every hidden layer of the MLPs.
    pub mlp_norm: Norm,
    pub batch_norm_decay: f64,
    pub norm_epsilon: f64,
}
