//! Each layer as independent items of work, on maps in either workgroup or device memory.

use cubecl::prelude::*;

use super::{THREADS, norm};
use crate::cem::program::{Merge, Stage};
use crate::op::{Conv, Map, Op, SOFT_ARGMAX_SHARPNESS, SOFT_ARGMAX_SPAN};

/// How many of `maps` one item of a convolution covers, reusing each weight: as many as leave no thread idle.
pub(super) fn rows(stage: Stage, maps: usize) -> usize {
    let fits = |rows: &usize| maps % rows == 0 && maps / rows * stage.output.values() >= THREADS;
    [8, 4, 2].into_iter().find(fits).unwrap_or(1)
}

/// The items in `maps` maps.
pub(super) fn items(stage: Stage, maps: usize) -> usize {
    match stage.op {
        Op::Conv(_) => maps / rows(stage, maps) * stage.output.values(),
        Op::LayerNorm { .. } => maps * stage.input.cells() * norm::lanes(stage),
        Op::SoftArgmax { .. } => maps * stage.input.channels,
        Op::Pool { .. } | Op::Affine => maps * stage.output.values(),
    }
}

/// About how many times a thread's loops turn for one item.
pub(super) fn turns(stage: Stage) -> usize {
    match stage.op {
        Op::Conv(conv) => conv.kernel[0] * conv.kernel[1] * (stage.input.channels + 2),
        Op::LayerNorm { .. } => 3 * stage.input.channels.div_ceil(norm::lanes(stage)) + 4,
        Op::SoftArgmax { .. } => 2 * stage.input.cells() + 4,
        Op::Pool { size, .. } => (size + 1) * (size + 1),
        Op::Affine => 2,
    }
}

#[cube]
pub(super) fn activate(value: f32, #[comptime] relu: bool) -> f32 {
    if relu { value.max(0.0) } else { value }
}

/// The gradient `dy[at]`, through the ReLU if there is one.
#[cube]
pub(super) fn passed(y: &[f32], dy: &[f32], at: usize, #[comptime] relu: bool) -> f32 {
    if relu { select(y[at] > 0.0, dy[at], 0.0_f32) } else { dy[at] }
}

/// Does one of the [`items`] of a stage that is not a layer norm. `rows` is for a convolution.
#[cube]
pub(super) fn run(
    x: &[f32],
    y: &mut [f32],
    weights: &[f32],
    biases: &[f32],
    item: usize,
    #[comptime] stage: Stage,
    #[comptime] rows: usize,
) {
    match comptime!(stage.op) {
        Op::Conv(conv) => convolve(x, y, weights, item, stage, conv, rows),
        Op::Pool { size, stride } => pool(x, y, item, stage, size, stride),
        Op::SoftArgmax { peak } => soft_argmax(x, y, item, stage, peak),
        _ => y[item] = affine(x[item], weights, biases, item % stage.input.channels, stage),
    }
}

#[cube]
pub(super) fn affine(
    value: f32,
    weights: &[f32],
    biases: &[f32],
    channel: usize,
    #[comptime] stage: Stage,
) -> f32 {
    activate(value * weights[stage.weight + channel] + biases[stage.bias + channel], stage.relu)
}

#[cube]
fn convolve(
    x: &[f32],
    y: &mut [f32],
    weights: &[f32],
    item: usize,
    #[comptime] stage: Stage,
    #[comptime] conv: Conv,
    #[comptime] rows: usize,
) {
    let (input, output) = comptime!((stage.input, stage.output));
    let (inputs, outputs, tall, wide) =
        comptime!((input.values(), output.values(), conv.kernel[0], conv.kernel[1]));
    let (first, at) = (item / outputs * rows, item % outputs);
    let (cell, channel) = (at / conv.channels, at % conv.channels);
    let mut sums = Array::<f32>::new(rows);
    #[unroll]
    for r in 0..rows {
        sums[r] = weights[stage.bias + channel];
    }
    for tap in 0..comptime!(tall * wide) {
        // In the padding these wrap round, past the input's size.
        let row = cell / output.width * conv.stride + tap / wide - conv.pad;
        let column = cell % output.width * conv.stride + tap % wide - conv.pad;
        if row < input.height && column < input.width {
            let start = first * inputs + (row * input.width + column) * input.channels;
            for c in 0..input.channels {
                let weight = weights[stage.weight + (tap * input.channels + c) * conv.channels + channel];
                #[unroll]
                for r in 0..rows {
                    sums[r] += x[start + r * inputs + c] * weight;
                }
            }
        }
    }
    #[unroll]
    for r in 0..rows {
        y[(first + r) * outputs + at] = activate(sums[r], stage.relu);
    }
}

#[cube]
fn pool(
    x: &[f32],
    y: &mut [f32],
    item: usize,
    #[comptime] stage: Stage,
    #[comptime] size: usize,
    #[comptime] stride: usize,
) {
    let (input, output) = comptime!((stage.input, stage.output));
    let start = item / comptime!(output.values()) * comptime!(input.values()) + item % input.channels;
    let cell = item / input.channels % comptime!(output.cells());
    let (top, left) = (cell / output.width * stride, cell % output.width * stride);
    let mut peak = x[start + (top * input.width + left) * input.channels];
    for row in top..(top + size).min(input.height) {
        for column in left..(left + size).min(input.width) {
            peak = peak.max(x[start + (row * input.width + column) * input.channels]);
        }
    }
    y[item] = activate(peak, stage.relu);
}

/// The twin of [`coordinate`](crate::op::coordinate).
#[cube]
pub(super) fn coordinate(index: usize, #[comptime] size: usize) -> f32 {
    (index as f32 * 2.0 - comptime!((size - 1) as f32))
        * comptime!(SOFT_ARGMAX_SPAN / (size - 1).max(1) as f32)
}

/// One channel's softmax over a map, and the place that it expects.
#[derive(CubeType)]
pub(super) struct Softmax {
    pub peak: f32,
    pub total: f32,
    pub row: f32,
    pub column: f32,
}

#[cube]
pub(super) fn softmax(x: &[f32], start: usize, #[comptime] input: Map) -> Softmax {
    let mut peak = x[start];
    for cell in 0..comptime!(input.cells()) {
        peak = peak.max(x[start + cell * input.channels]);
    }
    let mut total = f32::new(0.0_f32);
    let mut row = f32::new(0.0_f32);
    let mut column = f32::new(0.0_f32);
    for cell in 0..comptime!(input.cells()) {
        let weight = ((x[start + cell * input.channels] - peak) * SOFT_ARGMAX_SHARPNESS).exp();
        total += weight;
        row += weight * coordinate(cell / input.width, input.height);
        column += weight * coordinate(cell % input.width, input.width);
    }
    Softmax { peak, total, row: row / total, column: column / total }
}

#[cube]
fn soft_argmax(x: &[f32], y: &mut [f32], item: usize, #[comptime] stage: Stage, #[comptime] with_peak: bool) {
    let (input, channels) = comptime!((stage.input, stage.input.channels));
    let softmax = softmax(x, item / channels * comptime!(input.values()) + item % channels, input);
    let out = item / channels * stage.output.channels + item % channels;
    y[out] = activate(softmax.row, stage.relu);
    y[out + channels] = activate(softmax.column, stage.relu);
    if with_peak {
        y[out + 2 * channels] = activate(softmax.peak, stage.relu);
    }
}

/// A [`Merge`], with its table of classes left in the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Merging {
    pub map: Map,
    table: usize,
    relu: bool,
    /// The size of a candidate's own part.
    own: usize,
}

impl Merging {
    pub fn new(merge: &Merge, action: &[Stage]) -> Self {
        Self {
            map: merge.map,
            table: merge.table,
            relu: merge.relu,
            own: action[action.len() - 1].output.values(),
        }
    }
}

/// Value `item` of the candidates' merged maps. `state` indexes `shared`.
#[cube]
pub(super) fn merge(
    shared: &[f32],
    own: &[f32],
    weights: &[f32],
    state: usize,
    item: usize,
    #[comptime] merging: Merging,
) -> f32 {
    let (values, channels) = comptime!((merging.map.values(), merging.map.channels));
    let at = item % values;
    let class = weights[merging.table + at / channels] as usize;
    activate(
        shared[state * values + at] + own[item / values * merging.own + class * channels + at % channels],
        merging.relu,
    )
}
