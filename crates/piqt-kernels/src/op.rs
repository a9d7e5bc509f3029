//! The layer kinds that the kernels know, and the shapes that they produce.

/// The size of one feature map, stored row by row with channels last. A vector is a 1×1 map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    /// Rows.
    pub height: usize,
    /// Columns.
    pub width: usize,
    /// Values in each cell.
    pub channels: usize,
}

impl Map {
    /// From its three sizes.
    pub fn new([height, width, channels]: [usize; 3]) -> Self {
        Self { height, width, channels }
    }

    /// A map of one cell.
    pub fn vector(channels: usize) -> Self {
        Self::new([1, 1, channels])
    }

    /// Height times width.
    pub fn cells(&self) -> usize {
        self.height * self.width
    }

    /// Cells times channels.
    pub fn values(&self) -> usize {
        self.cells() * self.channels
    }

    /// The shape of a tensor that holds `count` of these maps.
    pub fn batch(&self, count: usize) -> [usize; 4] {
        [count, self.height, self.width, self.channels]
    }
}

/// A convolution with zero padding. A dense layer is one whose kernel covers its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// Of its output.
    pub channels: usize,
    /// Height and width.
    pub kernel: [usize; 2],
    /// Cells from one window to the next.
    pub stride: usize,
    /// Zeros on each side.
    pub pad: usize,
}

impl Conv {
    /// The convolution that covers `input`.
    pub fn dense(input: Map, channels: usize) -> Self {
        Self { channels, kernel: [input.height, input.width], stride: 1, pad: 0 }
    }

    /// How many values one output reads: the rows of the weight matrix.
    pub fn fan_in(&self, input: Map) -> usize {
        self.kernel[0] * self.kernel[1] * input.channels
    }
}

/// Soft-argmax multiplies its input by this before the softmax, so that peaks form early in training.
pub const SOFT_ARGMAX_SHARPNESS: f32 = 4.0;
/// Soft-argmax coordinates run from minus this to this, which gives them about unit spread.
pub const SOFT_ARGMAX_SPAN: f32 = 3.0;

/// The soft-argmax coordinate of cell `index` along an axis of `size` cells.
pub fn coordinate(index: usize, size: usize) -> f32 {
    SOFT_ARGMAX_SPAN * (2.0 * index as f32 - (size - 1) as f32) / (size - 1).max(1) as f32
}

/// One step from map to map. Those with parameters have a weight and a bias of one value a channel,
/// but for a convolution's weight: `[kernel row, kernel column, input channel] × output channel`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// A convolution or a dense layer.
    Conv(Conv),
    /// Max pooling. A last window that hangs over the edge counts, if it starts inside.
    Pool {
        /// A window's side.
        size: usize,
        /// Cells from one window to the next.
        stride: usize,
    },
    /// `weight * x + bias`: batch norm with fixed statistics.
    Affine,
    /// Normalises each cell over its channels, then as `Affine`.
    LayerNorm {
        /// Added to the variance.
        epsilon: f32,
    },
    /// A 1×1 map of every channel's expected row, then every channel's expected column, then
    /// with `peak` every channel's largest value.
    SoftArgmax {
        /// Whether each channel gives three values, not two.
        peak: bool,
    },
}

impl Op {
    /// The output's size, or `None` if the window is larger than the input.
    pub fn try_output(&self, input: Map) -> Option<Map> {
        let sizes = [input.height, input.width];
        Some(match *self {
            Self::Conv(Conv { channels, kernel, stride, pad }) => {
                let out = |axis: usize| Some((sizes[axis] + 2 * pad).checked_sub(kernel[axis])? / stride + 1);
                Map::new([out(0)?, out(1)?, channels])
            }
            Self::Pool { size, stride } => {
                let out =
                    |n: usize| Some((n.checked_sub(size)?.div_ceil(stride) + 1).min(n.div_ceil(stride)));
                Map::new([out(sizes[0])?, out(sizes[1])?, input.channels])
            }
            Self::Affine | Self::LayerNorm { .. } => input,
            Self::SoftArgmax { peak } => Map::vector(input.channels * (2 + usize::from(peak))),
        })
    }

    /// The output's size, for an input that is known to fit.
    pub fn output(&self, input: Map) -> Map {
        self.try_output(input).expect("a network is checked against its input when it is built")
    }

    /// The multiply-adds of the direct method on one map; only convolutions count.
    pub fn multiply_adds(&self, input: Map) -> usize {
        match self {
            Self::Conv(conv) => self.output(input).values() * conv.fan_in(input),
            _ => 0,
        }
    }
}
