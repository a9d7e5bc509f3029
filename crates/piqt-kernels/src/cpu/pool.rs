//! Max pooling of one map, and its gradient.

use std::ops::Range;

use pulp::Simd;

use super::simd::Lanes;
use crate::op::Map;

#[derive(Clone, Copy)]
pub(super) struct Pool {
    pub size: usize,
    pub stride: usize,
    pub input: Map,
    pub output: Map,
}

impl Pool {
    /// The input rows and columns under output cell `cell`.
    #[inline(always)]
    fn window(&self, cell: usize) -> (Range<usize>, Range<usize>) {
        let (row, column) = (cell / self.output.width * self.stride, cell % self.output.width * self.stride);
        (row..self.input.height.min(row + self.size), column..self.input.width.min(column + self.size))
    }

    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, x: &[f32], relu: bool, y: &mut [f32]) {
        let Map { width, channels, .. } = self.input;
        for (cell, y) in y.chunks_exact_mut(channels).enumerate() {
            let (rows, columns) = self.window(cell);
            for_lanes!(S, at in channels => {
                let mut peak = Lanes::splat(simd, f32::NEG_INFINITY);
                for row in rows.clone() {
                    for column in columns.clone() {
                        peak = peak.max(Lanes::load(simd, &x[(row * width + column) * channels..], at));
                    }
                }
                peak.relu_if(relu).store(y, at);
            });
        }
    }

    /// Adds each output's gradient to the first input that reached its value.
    #[inline(always)]
    pub fn backward<S: Simd>(&self, simd: S, x: &[f32], y: &[f32], dy: &[f32], dx: &mut [f32]) {
        let Map { width, channels, .. } = self.input;
        for (cell, (y, dy)) in y.chunks_exact(channels).zip(dy.chunks_exact(channels)).enumerate() {
            let (rows, columns) = self.window(cell);
            for_lanes!(S, at in channels => {
                let (peak, mut unclaimed) = (Lanes::load(simd, y, at), Lanes::load(simd, dy, at));
                for row in rows.clone() {
                    for column in columns.clone() {
                        let start = (row * width + column) * channels;
                        let claimed = unclaimed.where_equal(Lanes::load(simd, &x[start..], at), peak);
                        claimed.add_to(&mut dx[start..], at);
                        unclaimed = unclaimed - claimed;
                    }
                }
            });
        }
    }
}
