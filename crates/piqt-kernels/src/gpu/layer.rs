//! One layer on a batch of maps, and its backward pass.

use burn::tensor::Shape;
use burn_cubecl::kernel::slice;
use burn_cubecl::ops::reshape;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::columns::{self, Term};
use super::stage::{self, coordinate, passed};
use super::{arg, covering, empty, norm, product, threads};
use crate::cem::program::Stage;
use crate::op::{Op, SOFT_ARGMAX_SHARPNESS};

/// Runs a stage on `maps` maps of the first buffer. The other two hold its weight and its bias.
pub(crate) fn forward(stage: Stage, buffers: [&CubeTensor; 3], maps: usize, y: &CubeTensor) {
    match stage.op {
        Op::Conv(_) => product::convolve(stage, buffers, 0, maps, y),
        Op::LayerNorm { .. } => norm::forward(stage, buffers, maps * stage.input.cells(), y),
        _ => {
            let ([x, weights, biases], items) = (buffers.map(arg), stage::items(stage, maps));
            // SAFETY: an item reads and writes within its own map, and there are `maps` of those.
            unsafe {
                items_forward::launch_unchecked(
                    &y.client,
                    covering(y, items),
                    threads(),
                    x,
                    arg(y),
                    weights,
                    biases,
                    items,
                    stage,
                )
            }
        }
    }
}

#[cube(launch_unchecked)]
fn items_forward(
    x: &[f32],
    y: &mut [f32],
    weights: &[f32],
    biases: &[f32],
    items: usize,
    #[comptime] stage: Stage,
) {
    if ABSOLUTE_POS < items {
        stage::run(x, y, weights, biases, ABSOLUTE_POS, stage, 1_usize);
    }
}

/// From `x`, the weight, `y` and `dy`: the gradients of the input, if `to_input`, and of any weight and bias.
pub(crate) fn backward(
    stage: Stage,
    buffers: [&CubeTensor; 4],
    maps: usize,
    to_input: bool,
) -> [Option<CubeTensor>; 3] {
    let ([x, weight, y, dy], rows) = (buffers, maps * stage.input.cells());
    let of_rows = |extra, normed| {
        columns::sum(Term::Gradient { relu: stage.relu, normed }, [x, extra, y, dy], rows, 1.0)
    };
    let by_items = || {
        let dx = empty(x, stage.input.batch(maps));
        let items = if let Op::Pool { .. } = stage.op {
            maps * stage.input.values()
        } else {
            stage::items(stage, maps)
        };
        let [x, weight, y, dy] = buffers.map(arg);
        // SAFETY: as in `forward`.
        unsafe {
            items_backward::launch_unchecked(
                &dx.client,
                covering(&dx, items),
                threads(),
                x,
                weight,
                y,
                dy,
                arg(&dx),
                items,
                stage,
            )
        };
        dx
    };
    let (dx, both) = match stage.op {
        Op::Conv(_) => (
            to_input.then(|| product::input_gradient(stage, [weight, y, dy], maps)),
            product::weight_gradient(stage, [x, y, dy], maps),
        ),
        Op::LayerNorm { .. } => {
            let [dx, seen] = norm::backward(stage, buffers, rows);
            (Some(dx), of_rows(&seen, true))
        }
        Op::Affine => (to_input.then(by_items), of_rows(x, false)),
        Op::Pool { .. } | Op::SoftArgmax { .. } => return [to_input.then(by_items), None, None],
    };
    let (shape, channels) = (weight.meta.shape().clone(), stage.output.channels);
    let piece = |start: usize, shape: Shape| {
        Some(reshape(
            slice(both.clone(), std::slice::from_ref(&(start..start + shape.num_elements()))),
            shape,
        ))
    };
    [dx, piece(0, shape.clone()), piece(shape.num_elements(), [channels].into())]
}

#[cube(launch_unchecked)]
fn items_backward(
    x: &[f32],
    weight: &[f32],
    y: &[f32],
    dy: &[f32],
    dx: &mut [f32],
    items: usize,
    #[comptime] stage: Stage,
) {
    let item = ABSOLUTE_POS;
    if item < items {
        match comptime!(stage.op) {
            Op::Pool { size, stride } => dx[item] = pool(x, y, dy, item, stage, size, stride),
            Op::SoftArgmax { peak } => soft_argmax(x, y, dy, dx, item, stage, peak),
            _ => dx[item] = passed(y, dy, item, stage.relu) * weight[item % stage.input.channels],
        }
    }
}

/// The gradients of the windows in which input `item` is the first to reach the peak.
#[cube]
fn pool(
    x: &[f32],
    y: &[f32],
    dy: &[f32],
    item: usize,
    #[comptime] stage: Stage,
    #[comptime] size: usize,
    #[comptime] stride: usize,
) -> f32 {
    let (input, output, overlap) = comptime!((stage.input, stage.output, size.div_ceil(stride)));
    let (map, channel) = (item / comptime!(input.values()), item % input.channels);
    let cell = item / input.channels % comptime!(input.cells());
    let (row, column, value) = (cell / input.width, cell % input.width, x[item]);
    let mut total = f32::new(0.0_f32);
    for window in 0..comptime!(overlap * overlap) {
        // Before the first window these wrap round, past the output's size.
        let (i, j) = (row / stride - window / overlap, column / stride - window % overlap);
        if i < output.height && j < output.width && row < i * stride + size && column < j * stride + size {
            let at = ((map * output.height + i) * output.width + j) * input.channels + channel;
            if y[at] == value {
                let mut claimed = passed(y, dy, at, stage.relu);
                for earlier in 0..(row - i * stride) * size + column - j * stride {
                    let (r, c) = (i * stride + earlier / size, j * stride + earlier % size);
                    if c < input.width {
                        let other =
                            x[((map * input.height + r) * input.width + c) * input.channels + channel];
                        claimed = select(other == value, 0.0_f32, claimed);
                    }
                }
                total += claimed;
            }
        }
    }
    total
}

#[cube]
fn soft_argmax(
    x: &[f32],
    y: &[f32],
    dy: &[f32],
    dx: &mut [f32],
    item: usize,
    #[comptime] stage: Stage,
    #[comptime] with_peak: bool,
) {
    let (input, channels) = comptime!((stage.input, stage.input.channels));
    let start = item / channels * comptime!(input.values()) + item % channels;
    let out = item / channels * stage.output.channels + item % channels;
    let softmax = stage::softmax(x, start, input);
    let (down, across) = (passed(y, dy, out, stage.relu), passed(y, dy, out + channels, stage.relu));
    let mut unclaimed = f32::new(0.0_f32);
    if with_peak {
        unclaimed = passed(y, dy, out + 2 * channels, stage.relu);
    }
    for cell in 0..comptime!(input.cells()) {
        let value = x[start + cell * channels];
        let weight = ((value - softmax.peak) * SOFT_ARGMAX_SHARPNESS).exp() / softmax.total;
        let pull = down * (coordinate(cell / input.width, input.height) - softmax.row)
            + across * (coordinate(cell % input.width, input.width) - softmax.column);
        let claimed = select(value == softmax.peak, unclaimed, 0.0_f32);
        unclaimed -= claimed;
        dx[start + cell * channels] = weight * pull * SOFT_ARGMAX_SHARPNESS + claimed;
    }
}

/// Every column's mean, then every column's variance.
pub(crate) fn moments(x: &CubeTensor, rows: usize) -> CubeTensor {
    let share = 1.0 / rows as f32;
    let means = columns::sum(Term::Value, [x; 4], rows, share);
    columns::sum(Term::Deviation, [x, &means, x, x], rows, share)
}

pub(crate) fn moments_backward([x, y, dy]: [&CubeTensor; 3], rows: usize) -> CubeTensor {
    let (dx, items) = (empty(x, x.meta.shape().clone()), x.meta.shape().num_elements());
    let ([x, y, dy], share) = ([x, y, dy].map(arg), 1.0 / rows as f32);
    spread::launch(
        &dx.client,
        covering(&dx, items),
        threads(),
        x,
        y,
        dy,
        arg(&dx),
        items,
        share,
        items / rows,
    );
    dx
}

#[cube(launch)]
fn spread(
    x: &[f32],
    y: &[f32],
    dy: &[f32],
    dx: &mut [f32],
    items: usize,
    share: f32,
    #[comptime] columns: usize,
) {
    let (item, column) = (ABSOLUTE_POS, ABSOLUTE_POS % columns);
    if item < items {
        dx[item] = (dy[column] + 2.0 * (x[item] - y[column]) * dy[columns + column]) * share;
    }
}
