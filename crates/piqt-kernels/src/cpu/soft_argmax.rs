//! The spatial soft-argmax of one map, and its gradient.

use pulp::Simd;

use super::simd::{Lanes, Span};
use crate::op::{Map, SOFT_ARGMAX_SHARPNESS, coordinate};

pub(super) struct SoftArgmax {
    input: Map,
    peak: bool,
    rows: Vec<f32>,
    columns: Vec<f32>,
}

/// The softmax of some channels over the map.
struct Softmax<S: Simd> {
    peak: Lanes<S>,
    total: Lanes<S>,
    row: Lanes<S>,
    column: Lanes<S>,
}

impl SoftArgmax {
    pub fn new(input: Map, peak: bool) -> Self {
        let axis = |size| (0..size).map(|i| coordinate(i, size)).collect();
        Self { input, peak, rows: axis(input.height), columns: axis(input.width) }
    }

    /// Gives `visit` each cell's index and weight before the division by the total.
    #[inline(always)]
    fn softmax<S: Simd>(
        &self,
        simd: S,
        x: &[f32],
        at: Span,
        mut visit: impl FnMut(usize, Lanes<S>),
    ) -> Softmax<S> {
        let (Map { width, channels, .. }, zero) = (self.input, Lanes::splat(simd, 0.0));
        let mut peak = Lanes::splat(simd, f32::NEG_INFINITY);
        for cell in x.chunks_exact(channels) {
            peak = peak.max(Lanes::load(simd, cell, at));
        }
        let (mut total, mut row, mut column) = (zero, zero, zero);
        for (i, line) in x.chunks_exact(width * channels).enumerate() {
            let mut in_line = zero;
            for (j, (cell, &position)) in line.chunks_exact(channels).zip(&self.columns).enumerate() {
                let weight = ((Lanes::load(simd, cell, at) - peak) * SOFT_ARGMAX_SHARPNESS).exp_negative();
                visit(i * width + j, weight);
                in_line = in_line + weight;
                column = weight.mul_add(Lanes::splat(simd, position), column);
            }
            total = total + in_line;
            row = in_line.mul_add(Lanes::splat(simd, self.rows[i]), row);
        }
        Softmax { peak, total, row: row / total, column: column / total }
    }

    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, x: &[f32], relu: bool, y: &mut [f32]) {
        let channels = self.input.channels;
        for_lanes!(S, at in channels => {
            let softmax = self.softmax(simd, x, at, |_, _| ());
            softmax.row.relu_if(relu).store(y, at);
            softmax.column.relu_if(relu).store(&mut y[channels..], at);
            if self.peak {
                softmax.peak.relu_if(relu).store(&mut y[2 * channels..], at);
            }
        });
    }

    #[inline(always)]
    pub fn backward<S: Simd>(&self, simd: S, x: &[f32], dy: &[f32], dx: &mut [f32]) {
        let Map { width, channels, .. } = self.input;
        for_lanes!(S, at in channels => {
            let softmax = self.softmax(simd, x, at, #[inline(always)] |cell, weight| weight.store(&mut dx[cell * channels..], at));
            let scale = Lanes::splat(simd, SOFT_ARGMAX_SHARPNESS) / softmax.total;
            let (drow, dcolumn) = (Lanes::load(simd, dy, at) * scale, Lanes::load(simd, &dy[channels..], at) * scale);
            let mut unclaimed = if self.peak { Lanes::load(simd, &dy[2 * channels..], at) } else { Lanes::splat(simd, 0.0) };
            let lines = x.chunks_exact(width * channels).zip(dx.chunks_exact_mut(width * channels));
            for ((x, dx), &row) in lines.zip(&self.rows) {
                let of_row = drow * (Lanes::splat(simd, row) - softmax.row);
                for ((x, dx), &column) in x.chunks_exact(channels).zip(dx.chunks_exact_mut(channels)).zip(&self.columns) {
                    let pull = dcolumn.mul_add(Lanes::splat(simd, column) - softmax.column, of_row);
                    let claimed = unclaimed.where_equal(Lanes::load(simd, x, at), softmax.peak);
                    unclaimed = unclaimed - claimed;
                    Lanes::load(simd, dx, at).mul_add(pull, claimed).store(dx, at);
                }
            }
        });
    }
}
