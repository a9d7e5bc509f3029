//! Direct convolution and its gradients, a cache-sized group of images at a time.

use pulp::Simd;

use super::kernel::Source;
use super::memory::Scratch;
use super::product::{Finish, Offsets, Product, Rows};
use super::simd::Lanes;
use crate::op::{Conv, Map, Op};

/// About how many output cells one product covers.
const CELLS: usize = 240;

/// The index tables of one convolution on one input size.
pub(super) struct Direct {
    conv: Conv,
    input: Map,
    padded: Map,
    output: Map,
    /// How many images the tables cover.
    group: usize,
    /// Where each output cell's window starts in the padded input.
    windows: Offsets,
    /// Where each row of the weight reads within a window.
    taps: Offsets,
    /// The start of each row in a matrix with one column an output channel.
    rows: Offsets,
}

impl Direct {
    pub fn new(conv: Conv, input: Map, images: usize) -> Self {
        let output = Op::Conv(conv).output(input);
        let padded = Map::new([input.height + 2 * conv.pad, input.width + 2 * conv.pad, input.channels]);
        let (line, group) = (padded.width * input.channels, (CELLS / output.cells()).clamp(1, images));
        let windows = Offsets::grid(&[
            (group, padded.values()),
            (output.height, conv.stride * line),
            (output.width, conv.stride * input.channels),
        ]);
        let taps = Offsets::grid(&[(conv.kernel[0], line), (conv.kernel[1] * input.channels, 1)]);
        let rows = Offsets::grid(&[((group * output.cells()).max(conv.fan_in(input)), conv.channels)]);
        Self { conv, input, padded, output, group, windows, taps, rows }
    }

    pub fn forward(&self, x: Source, weight: &[f32], bias: &[f32], relu: bool, y: &mut [f32]) {
        let channels = self.conv.channels;
        for (x, y) in
            x.chunks(self.group * self.input.values()).zip(y.chunks_mut(self.group * self.output.values()))
        {
            self.with_padded(x, |x| {
                for cells in blocks(y.len() / channels) {
                    Product {
                        a: x,
                        rows: self.windows.range(cells.clone()),
                        depth: self.taps.all(),
                        b: weight,
                        b_rows: Rows::InOrder(channels),
                        columns: channels,
                        out_rows: self.rows.range(cells),
                        finish: Finish::Activate { bias, relu },
                    }
                    .run(y);
                }
            });
        }
    }

    /// Adds to the weight's gradient.
    pub fn weight_gradient(&self, x: Source, dy: &[f32], dweight: &mut [f32]) {
        let channels = self.conv.channels;
        for (x, dy) in
            x.chunks(self.group * self.input.values()).zip(dy.chunks(self.group * self.output.values()))
        {
            self.with_padded(x, |x| {
                for cells in blocks(dy.len() / channels) {
                    Product {
                        a: x,
                        rows: self.taps.all(),
                        depth: self.windows.range(cells.clone()),
                        b: &dy[cells.start * channels..],
                        b_rows: Rows::InOrder(channels),
                        columns: channels,
                        out_rows: self.rows.range(0..self.conv.fan_in(self.input)),
                        finish: Finish::Accumulate,
                    }
                    .run(dweight);
                }
            });
        }
    }

    /// Adds each output cell's gradient back over its window, one kernel row at a time, into a
    /// zeroed `dx`. `transposed` is the weight with one row an output channel.
    pub fn input_gradient(&self, dy: &[f32], transposed: &[f32], dx: &mut [f32]) {
        let (run, line) =
            (self.conv.kernel[1] * self.input.channels, self.padded.width * self.input.channels);
        let depth = Offsets::grid(&[(self.conv.channels, 1)]);
        let scatter = |dy: &[f32], padded: &mut [f32]| {
            for cells in blocks(dy.len() / self.conv.channels) {
                for row in 0..self.conv.kernel[0] {
                    Product {
                        a: dy,
                        rows: self.rows.range(cells.clone()),
                        depth: depth.all(),
                        b: &transposed[row * run..],
                        b_rows: Rows::InOrder(self.conv.fan_in(self.input)),
                        columns: run,
                        out_rows: self.windows.range(cells.clone()),
                        finish: Finish::Accumulate,
                    }
                    .run(&mut padded[row * line..]);
                }
            }
        };
        for (dy, dx) in
            dy.chunks(self.group * self.output.values()).zip(dx.chunks_mut(self.group * self.input.values()))
        {
            if self.conv.pad == 0 {
                scatter(dy, dx);
                continue;
            }
            let mut padded = Scratch::zeroed(dx.len() / self.input.values() * self.padded.values());
            scatter(dy, &mut padded);
            for (index, row) in dx.chunks_mut(self.input.width * self.input.channels).enumerate() {
                row.copy_from_slice(&padded[self.padded_row(index)..][..row.len()]);
            }
        }
    }

    /// Where row `index`, counted through a group's images, starts in the padded copy.
    fn padded_row(&self, index: usize) -> usize {
        let (image, row, pad) = (index / self.input.height, index % self.input.height, self.conv.pad);
        image * self.padded.values() + ((row + pad) * self.padded.width + pad) * self.input.channels
    }

    #[inline(always)]
    fn pad(&self, x: Source, padded: &mut [f32]) {
        let (line, mut done) = (self.input.width * self.input.channels, 0);
        for index in 0..x.len() / line {
            let start = self.padded_row(index);
            padded[done..start].fill(0.0);
            done = start + line;
            x.part(index * line, line).convert(&mut padded[start..done]);
        }
        padded[done..].fill(0.0);
    }

    /// Calls `work` with `x` as zero-padded floats, copying only if it is not that already.
    fn with_padded(&self, x: Source, work: impl FnOnce(&[f32])) {
        if let (Source::Floats(x), 0) = (x, self.conv.pad) {
            return work(x);
        }
        let mut padded = Scratch::new(x.len() / self.input.values() * self.padded.values());
        if self.conv.pad == 0 {
            x.copy_to(&mut padded);
        } else {
            vectorized!(|_simd| self.pad(x, &mut padded));
        }
        work(&padded);
    }
}

/// Cuts a large map into runs of cells that stay in cache.
fn blocks(cells: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let block = if cells <= 2 * CELLS { cells } else { CELLS };
    (0..cells).step_by(block).map(move |start| start..cells.min(start + block))
}

/// Adds to the bias's gradient.
pub(super) fn bias_gradient(dy: &[f32], dbias: &mut [f32]) {
    for dy in dy.chunks(CELLS * dbias.len()) {
        vectorized!(|simd| add_rows(simd, dy, dbias));
    }
}

#[inline(always)]
fn add_rows<S: Simd>(simd: S, rows: &[f32], sum: &mut [f32]) {
    for_lanes!(S, at in sum.len() => {
        let mut total = Lanes::splat(simd, 0.0);
        for row in rows.chunks_exact(sum.len()) {
            total = total + Lanes::load(simd, row, at);
        }
        total.add_to(sum, at);
    });
}

/// A row-major matrix's transpose, by blocks that stay in cache.
pub(super) fn transpose(matrix: &[f32], columns: usize) -> Vec<f32> {
    let rows = matrix.len() / columns;
    let mut transposed = vec![0.0; matrix.len()];
    for (block, matrix) in matrix.chunks(16 * columns).enumerate() {
        for (column, out) in transposed.chunks_exact_mut(rows).enumerate() {
            for (out, row) in out[16 * block..].iter_mut().zip(matrix.chunks_exact(columns)) {
                *out = row[column];
            }
        }
    }
    transposed
}
