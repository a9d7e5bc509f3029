//! Layer norm and its gradient, with several threads to a row.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::stage::{affine, passed};
use super::{THREADS, arg, covering, empty, threads};
use crate::cem::program::Stage;
use crate::op::Op;

/// The threads that share a row.
pub(super) fn lanes(stage: Stage) -> usize {
    stage.input.channels.div_ceil(8).next_power_of_two().min(32)
}

/// The sum of `part` over the threads of this one's row. Every thread of a workgroup calls it.
#[cube]
fn row_sum(scratch: &mut [f32], part: f32, #[comptime] lanes: usize) -> f32 {
    let thread = UNIT_POS as usize;
    scratch[thread] = part;
    sync_cube();
    let mut total = f32::new(0.0_f32);
    #[unroll]
    for lane in 0..lanes {
        total += scratch[thread / lanes * lanes + lane];
    }
    sync_cube();
    total
}

/// The mean and the spread of the row that starts at `start`.
#[cube]
fn statistics(x: &[f32], scratch: &mut [f32], start: usize, #[comptime] stage: Stage) -> (f32, f32) {
    let epsilon = comptime!(if let Op::LayerNorm { epsilon } = stage.op { epsilon } else { 0.0 });
    let (width, lanes) = comptime!((stage.input.channels, lanes(stage)));
    let mut sum = f32::new(0.0_f32);
    for c in range_stepped(UNIT_POS as usize % lanes, width, lanes) {
        sum += x[start + c];
    }
    let mean = row_sum(scratch, sum, lanes) / comptime!(width as f32);
    let mut squares = f32::new(0.0_f32);
    for c in range_stepped(UNIT_POS as usize % lanes, width, lanes) {
        squares += (x[start + c] - mean) * (x[start + c] - mean);
    }
    (mean, (row_sum(scratch, squares, lanes) / comptime!(width as f32) + epsilon).sqrt())
}

/// Does thread `item`'s share of `rows` rows. Every thread of a workgroup calls it, those past the end too.
#[cube]
pub(super) fn normalize(
    x: &[f32],
    y: &mut [f32],
    weights: &[f32],
    biases: &[f32],
    scratch: &mut [f32],
    item: usize,
    rows: usize,
    #[comptime] stage: Stage,
) {
    let (width, lanes) = comptime!((stage.input.channels, lanes(stage)));
    let start = (item / lanes).min(rows - 1) * width;
    let (mean, spread) = statistics(x, scratch, start, stage);
    if item / lanes < rows {
        for c in range_stepped(item % lanes, width, lanes) {
            y[start + c] = affine((x[start + c] - mean) / spread, weights, biases, c, stage);
        }
    }
}

pub(super) fn forward(stage: Stage, buffers: [&CubeTensor; 3], rows: usize, y: &CubeTensor) {
    let ([x, weights, biases], count) = (buffers.map(arg), covering(y, rows * lanes(stage)));
    // SAFETY: a thread past the last row reads that row and writes nothing.
    unsafe {
        rows_forward::launch_unchecked(&y.client, count, threads(), x, arg(y), weights, biases, rows, stage)
    }
}

#[cube(launch_unchecked)]
fn rows_forward(
    x: &[f32],
    y: &mut [f32],
    weights: &[f32],
    biases: &[f32],
    rows: usize,
    #[comptime] stage: Stage,
) {
    let mut scratch = Shared::<[f32]>::new_slice(THREADS);
    normalize(x, y, weights, biases, &mut scratch, CUBE_POS * THREADS + UNIT_POS as usize, rows, stage);
}

/// From `x`, the weight, `y` and `dy`: the input's gradient, and each row's mean and spread.
pub(super) fn backward(stage: Stage, buffers: [&CubeTensor; 4], rows: usize) -> [CubeTensor; 2] {
    let like = buffers[0];
    let out = [empty(like, like.meta.shape().clone()), empty(like, [2 * rows])];
    let ([x, weight, y, dy], [dx, seen]) = (buffers.map(arg), out.each_ref().map(arg));
    let count = covering(like, rows * lanes(stage));
    // SAFETY: as in `forward`.
    unsafe {
        rows_backward::launch_unchecked(
            &like.client,
            count,
            threads(),
            x,
            weight,
            y,
            dy,
            dx,
            seen,
            rows,
            stage,
        )
    };
    out
}

#[cube(launch_unchecked)]
fn rows_backward(
    x: &[f32],
    weight: &[f32],
    y: &[f32],
    dy: &[f32],
    dx: &mut [f32],
    seen: &mut [f32],
    rows: usize,
    #[comptime] stage: Stage,
) {
    let (width, lanes) = comptime!((stage.input.channels, lanes(stage)));
    let item = CUBE_POS * THREADS + UNIT_POS as usize;
    let (row, lane) = (item / lanes, item % lanes);
    let start = row.min(rows - 1) * width;
    let mut scratch = Shared::<[f32]>::new_slice(THREADS);
    let (mean, spread) = statistics(x, &mut scratch, start, stage);
    let mut sum = f32::new(0.0_f32);
    let mut along = f32::new(0.0_f32);
    for c in range_stepped(lane, width, lanes) {
        let gradient = passed(y, dy, start + c, stage.relu) * weight[c];
        sum += gradient;
        along += gradient * (x[start + c] - mean) / spread;
    }
    let level = row_sum(&mut scratch, sum, lanes) / comptime!(width as f32);
    let slope = row_sum(&mut scratch, along, lanes) / comptime!(width as f32);
    if row < rows {
        for c in range_stepped(lane, width, lanes) {
            let gradient = passed(y, dy, start + c, stage.relu) * weight[c];
            dx[start + c] = (gradient - level - slope * (x[start + c] - mean) / spread) / spread;
        }
        if lane == 0 {
            seen[2 * row] = mean;
            seen[2 * row + 1] = spread;
        }
    }
}
