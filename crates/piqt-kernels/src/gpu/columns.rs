//! Sums down the columns of a matrix. The order of the additions is fixed, so a run repeats.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::stage::passed;
use super::{BUSY, THREADS, arg, covering, empty, threads};

/// What is summed. All but the first give two sums a column: every column's first, then every second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Value,
    /// The value, and its squared distance from its column's entry in `extra`.
    Deviation,
    /// The gradients of a weight and a bias. With `normed`, `extra` has each row's mean and spread.
    Gradient {
        relu: bool,
        normed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    term: Term,
    rows: usize,
    columns: usize,
    /// A workgroup's columns and rows.
    lanes: usize,
    span: usize,
}

impl Plan {
    fn groups(&self) -> usize {
        self.columns.div_ceil(self.lanes)
    }

    fn parts(&self) -> usize {
        self.rows.div_ceil(self.span)
    }

    fn sums(&self) -> usize {
        if self.term == Term::Value { 1 } else { 2 }
    }
}

/// The sums times `scale`. The buffers are `x`, `extra`, `y` and `dy`; a term that reads fewer takes any.
pub(super) fn sum(term: Term, buffers: [&CubeTensor; 4], rows: usize, scale: f32) -> CubeTensor {
    let like = buffers[0];
    let columns = like.meta.shape().num_elements() / rows;
    let lanes = columns.next_power_of_two().min(32);
    let (height, parts) = (THREADS / lanes, (8 * BUSY).div_ceil(columns.div_ceil(lanes)));
    let plan =
        Plan { term, rows, columns, lanes, span: rows.div_ceil(parts).clamp(32 * height, 4096 * height) };
    let out = empty(like, [plan.parts() * plan.sums() * columns]);
    let ([x, extra, y, dy], count) =
        (buffers.map(arg), covering(like, plan.groups() * plan.parts() * THREADS));
    // SAFETY: rows and columns are checked against the plan, whose sizes are the buffers' own.
    unsafe {
        sum_spans::launch_unchecked(&like.client, count, threads(), x, extra, y, dy, arg(&out), scale, plan)
    };
    add_up(out, plan.parts())
}

/// The sum of a flat tensor's equal parts.
pub(super) fn add_up(values: CubeTensor, parts: usize) -> CubeTensor {
    if parts == 1 { values } else { sum(Term::Value, [&values; 4], parts, 1.0) }
}

#[cube(launch_unchecked)]
fn sum_spans(
    x: &[f32],
    extra: &[f32],
    y: &[f32],
    dy: &[f32],
    out: &mut [f32],
    scale: f32,
    #[comptime] plan: Plan,
) {
    let (height, groups, sums) = comptime!((THREADS / plan.lanes, plan.groups(), plan.sums()));
    let (thread, part) = (UNIT_POS as usize, CUBE_POS / groups);
    let column = CUBE_POS % groups * plan.lanes + thread % plan.lanes;
    let mut first = f32::new(0.0_f32);
    let mut second = f32::new(0.0_f32);
    for turn in 0..comptime!(plan.span.min(plan.rows).div_ceil(height)) {
        let offset = turn * height + thread / plan.lanes;
        let row = part * plan.span + offset;
        if offset < plan.span && row < plan.rows && column < plan.columns {
            let at = row * plan.columns + column;
            let mut value = x[at];
            match comptime!(plan.term) {
                Term::Value => first += value,
                Term::Deviation => {
                    first += value;
                    second += (value - extra[column]) * (value - extra[column]);
                }
                Term::Gradient { relu, normed } => {
                    if normed {
                        value = (value - extra[2 * row]) / extra[2 * row + 1];
                    }
                    let gradient = passed(y, dy, at, relu);
                    first += gradient * value;
                    second += gradient;
                }
            }
        }
    }
    let mut shared = Shared::<[f32]>::new_slice(comptime!(2 * THREADS));
    shared[thread] = first;
    shared[THREADS + thread] = second;
    sync_cube();
    let which = thread / plan.lanes;
    if which < sums && column < plan.columns && part < comptime!(plan.parts()) {
        let mut total = f32::new(0.0_f32);
        for other in 0..height {
            total += shared[which * THREADS + other * plan.lanes + thread % plan.lanes];
        }
        out[(part * sums + which) * plan.columns + column] = total * scale;
    }
}
