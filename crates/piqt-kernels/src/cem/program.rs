//! What a backend runs: the layers of a head, with offsets into one buffer of weights.

use std::hash::{Hash, Hasher};

use crate::op::{Map, Op};

/// The settings of the cross-entropy method.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Search {
    /// Candidates for each state in each iteration.
    pub samples: usize,
    /// At least 1 and at most `samples`.
    pub elites: usize,
    /// Rounds of drawing, scoring and refitting.
    pub iterations: usize,
    /// The spread of the first iteration, whose mean is zero.
    pub initial_std: f32,
    /// Keeps the refitted spread from collapsing.
    pub variance_floor: f32,
}

// A GPU kernel is compiled for its settings, and found again by them. No float here is NaN.
impl Eq for Search {}

impl Hash for Search {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (
            self.samples,
            self.elites,
            self.iterations,
            self.initial_std.to_bits(),
            self.variance_floor.to_bits(),
        )
            .hash(state);
    }
}

impl Eq for Op {}

impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Conv(conv) => conv.hash(state),
            Self::Pool { size, stride } => (size, stride).hash(state),
            Self::Affine => {}
            Self::LayerNorm { epsilon } => epsilon.to_bits().hash(state),
            Self::SoftArgmax { peak } => peak.hash(state),
        }
    }
}

/// An op, then ReLU if `relu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    pub op: Op,
    pub relu: bool,
    pub input: Map,
    pub output: Map,
    /// Where the weight starts in the packed buffer: a multiple of 16. Unused if the op has none.
    pub weight: usize,
    /// Likewise for the bias.
    pub bias: usize,
}

/// Additive conditioning: `merged[cell, c] = shared[cell, c] + own[class[cell] * channels + c]`.
///
/// There is one class unless the first convolution was split, in which case cells whose windows
/// overlap the zero padding alike share one.
#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub map: Map,
    pub class: Vec<usize>,
    /// Where the packed buffer holds `class` too, as floats.
    pub table: usize,
    pub relu: bool,
}

/// How to score an action in a state.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub features: Map,
    pub state_dim: usize,
    pub action_dim: usize,
    /// Once a state, from its features to `shared`. With no stage, the features are `shared`.
    pub shared: Option<Stage>,
    /// Once a candidate, from the vector `[state, action]` to `own`. All are on 1×1 maps.
    pub action: Vec<Stage>,
    pub merge: Merge,
    /// Once a candidate, from the merged map to one logit. Empty if the merged map is the logit.
    pub head: Vec<Stage>,
}

impl Program {
    /// The multiply-adds of one candidate, with direct convolutions.
    pub fn multiply_adds(&self) -> usize {
        self.action.iter().chain(&self.head).map(|stage| stage.op.multiply_adds(stage.input)).sum()
    }

    /// The most values that one candidate's activations take at any stage.
    pub fn widest(&self) -> usize {
        let stages = self.action.iter().chain(&self.head);
        stages.map(|s| s.input.values().max(s.output.values())).fold(self.merge.map.values(), usize::max)
    }
}

/// The tensors of one call, as a backend holds them. All are f32.
pub struct Inputs<T> {
    /// `[batch, height, width, channels]`
    pub features: T,
    /// `[batch, state_dim + 2 * action_dim]`: the state, the lowest safe action, the highest.
    pub state_and_bounds: T,
    /// `[packed]`
    pub weights: T,
}
