//! Winograd convolution on 6×6 tiles (Lavin and Gray, 2016): 36 multiplications give 4×4 outputs of
//! a 3×3 kernel, in place of 144, or 2×2 outputs of a 5×5 kernel, in place of 100. Both interpolate
//! at 0, ±1, ±2 and infinity, so they share the input transform.

use std::ops::Range;

use pulp::Simd;

use super::memory::Scratch;
use super::product::{Finish, Offsets, Product, Rows};
use super::simd::{Lanes, Span};
use crate::op::{Conv, Map, Op};

const SIDE: usize = 6;
const POINTS: usize = SIDE * SIDE;
/// Tiles transformed at a time: enough to reuse the weights, few enough to stay in cache.
const BLOCK: usize = 24;

pub(super) struct Winograd {
    conv: Conv,
    input: Map,
    output: Map,
    /// The side of a tile's output.
    step: usize,
    /// Tiles down and across an image.
    grid: [usize; 2],
    /// `[point, input channel, output channel]`
    weight: Scratch,
    zeros: Vec<f32>,
    in_rows: Offsets,
    out_rows: Offsets,
    depth: Offsets,
}

/// An offset that lies past any buffer, alone or added to another.
const OUTSIDE: usize = usize::MAX / 4;

/// Where a tile's `N` rows start in a batch of maps, and its columns within a row.
struct Cells<const N: usize> {
    rows: [usize; N],
    columns: [usize; N],
}

impl<const N: usize> Cells<N> {
    /// One vector of a cell. Its range is outside the batch if the cell is outside its map.
    #[inline(always)]
    fn range(&self, row: usize, column: usize, at: Span) -> Range<usize> {
        let start = self.rows[row] + self.columns[column] + at.start;
        start..start + at.len
    }
}

impl Winograd {
    /// Whether the multiplications saved outweigh the transforms, over this many images.
    pub fn pays(conv: Conv, input: Map, images: usize) -> bool {
        let wide = |channels: usize| channels.is_multiple_of(16);
        if conv.stride != 1 || !matches!(conv.kernel, [3, 3] | [5, 5]) || conv.pad >= conv.kernel[0] {
            return false;
        }
        let (output, step) = (Op::Conv(conv).output(input), SIDE + 1 - conv.kernel[0]);
        let tiles = output.height.div_ceil(step) * output.width.div_ceil(step);
        wide(input.channels)
            && wide(conv.channels)
            && tiles * images >= 2 * BLOCK
            && 2 * tiles * POINTS <= output.cells() * conv.kernel[0].pow(2)
    }

    pub fn new(conv: Conv, input: Map, weight: &[f32]) -> Self {
        let (size, matrix) = (conv.kernel[0], input.channels * conv.channels);
        let mut transformed = Scratch::zeroed(POINTS * matrix);
        mix(weight, matrix, |point, tap| share(point, tap, size), &mut transformed);
        let (output, step) = (Op::Conv(conv).output(input), SIDE + 1 - size);
        Self {
            conv,
            input,
            output,
            step,
            grid: [output.height.div_ceil(step), output.width.div_ceil(step)],
            weight: transformed,
            zeros: vec![0.0; input.channels.max(conv.channels)],
            in_rows: Offsets::grid(&[(BLOCK, POINTS * input.channels)]),
            out_rows: Offsets::grid(&[(BLOCK, POINTS * conv.channels)]),
            depth: Offsets::grid(&[(input.channels, 1)]),
        }
    }

    /// The convolution that takes the output's gradient to the input's: the kernel turned half
    /// round, with its channels swapped.
    pub fn reversed(conv: Conv, input: Map, weight: &[f32]) -> Self {
        let matrices = weight.chunks_exact(input.channels * conv.channels).rev();
        let weight: Vec<f32> =
            matrices.flat_map(|matrix| super::conv::transpose(matrix, conv.channels)).collect();
        let reversed = Conv { channels: input.channels, pad: conv.kernel[0] - 1 - conv.pad, ..conv };
        Self::new(reversed, Op::Conv(conv).output(input), &weight)
    }

    /// How many tiles cover the images in `x`.
    fn tiles(&self, x: &[f32]) -> usize {
        x.len() / self.input.values() * self.grid[0] * self.grid[1]
    }

    /// The cells of tile `index` in maps of this size, which are padded by `pad`.
    #[inline(always)]
    fn cells<const N: usize>(&self, index: usize, map: Map, pad: usize) -> Cells<N> {
        let (line, across) = (index as u32 / self.grid[1] as u32, index as u32 % self.grid[1] as u32);
        let (image, down) = (line / self.grid[0] as u32, line % self.grid[0] as u32);
        let mut cells = Cells { rows: [OUTSIDE; N], columns: [OUTSIDE; N] };
        for i in 0..N {
            let row = (down as usize * self.step + i).wrapping_sub(pad);
            let column = (across as usize * self.step + i).wrapping_sub(pad);
            if row < map.height {
                cells.rows[i] = (image as usize * map.height + row) * map.width * map.channels;
            }
            if column < map.width {
                cells.columns[i] = column * map.channels;
            }
        }
        cells
    }

    pub fn forward(&self, x: &[f32], bias: Option<&[f32]>, relu: bool, y: &mut [f32]) {
        let (inputs, outputs, count) = (self.input.channels, self.output.channels, self.tiles(x));
        let bias = bias.unwrap_or(&self.zeros);
        let mut spread = Scratch::new(BLOCK * POINTS * inputs);
        let mut products = Scratch::new(BLOCK * POINTS * outputs);
        for start in (0..count).step_by(BLOCK) {
            let tiles = start..count.min(start + BLOCK);
            self.spread::<SIDE>(x, tiles.clone(), &mut spread);
            for (point, weight) in self.weight.chunks_exact(inputs * outputs).enumerate() {
                Product {
                    a: &spread[point * inputs..],
                    rows: self.in_rows.range(0..tiles.len()),
                    depth: self.depth.all(),
                    b: weight,
                    b_rows: Rows::InOrder(outputs),
                    columns: outputs,
                    out_rows: self.out_rows.range(0..tiles.len()),
                    finish: Finish::Store,
                }
                .run(&mut products[point * outputs..]);
            }
            match self.step {
                4 => vectorized!(|simd| self.gather::<_, 4>(simd, &products, tiles, bias, relu, y)),
                _ => vectorized!(|simd| self.gather::<_, 2>(simd, &products, tiles, bias, relu, y)),
            }
        }
    }

    /// Adds to the gradient of the transformed weight, which `untransform` takes to the weight's.
    pub fn weight_gradient(&self, x: &[f32], dy: &[f32], dweight: &mut [f32]) {
        let (inputs, outputs, count) = (self.input.channels, self.output.channels, self.tiles(x));
        let weight_rows = Offsets::grid(&[(inputs, outputs)]);
        let mut spread = Scratch::new(BLOCK * POINTS * inputs);
        let mut dproducts = Scratch::new(BLOCK * POINTS * outputs);
        for start in (0..count).step_by(BLOCK) {
            let tiles = start..count.min(start + BLOCK);
            self.spread::<SIDE>(x, tiles.clone(), &mut spread);
            match self.step {
                4 => self.spread::<4>(dy, tiles.clone(), &mut dproducts),
                _ => self.spread::<2>(dy, tiles.clone(), &mut dproducts),
            }
            for (point, dweight) in dweight.chunks_exact_mut(inputs * outputs).enumerate() {
                Product {
                    a: &spread[point * inputs..],
                    rows: self.depth.all(),
                    depth: self.in_rows.range(0..tiles.len()),
                    b: &dproducts[point * outputs..],
                    b_rows: Rows::InOrder(POINTS * outputs),
                    columns: outputs,
                    out_rows: weight_rows.all(),
                    finish: Finish::Accumulate,
                }
                .run(dweight);
            }
        }
    }

    /// The number of values in the transformed weight.
    pub fn weights(&self) -> usize {
        self.weight.len()
    }

    pub fn untransform(&self, gradient: &[f32]) -> Vec<f32> {
        let (size, matrix) = (self.conv.kernel[0], gradient.len() / POINTS);
        let mut out = vec![0.0; size * size * matrix];
        mix(gradient, matrix, |tap, point| share(point, tap, size), &mut out);
        out
    }

    /// Takes `N`×`N` tiles to `[tile, point, channel]`: the input's if `N` is 6, and else those of
    /// the output's gradient.
    fn spread<const N: usize>(&self, x: &[f32], tiles: Range<usize>, out: &mut [f32]) {
        vectorized!(|simd| self.spread_with::<_, N>(simd, x, tiles, out));
    }

    #[inline(always)]
    fn spread_with<S: Simd, const N: usize>(&self, simd: S, x: &[f32], tiles: Range<usize>, out: &mut [f32]) {
        let (map, pad) = if N == SIDE { (self.input, self.conv.pad) } else { (self.output, 0) };
        let (zero, vectors) = (Lanes::splat(simd, 0.0), map.channels / S::F32_LANES);
        for (tile, out) in tiles.zip(S::as_mut_simd_f32s(out).0.chunks_exact_mut(POINTS * vectors)) {
            let cells = self.cells::<N>(tile, map, pad);
            for vector in 0..vectors {
                let at = Span { start: vector * S::F32_LANES, len: S::F32_LANES };
                let mut rows = [[zero; SIDE]; N];
                for (i, row) in rows.iter_mut().enumerate() {
                    let mut values = [zero; N];
                    for (j, value) in values.iter_mut().enumerate() {
                        if let Some(cell) = x.get(cells.range(i, j, at)) {
                            *value = Lanes::load(simd, cell, Span { start: 0, ..at });
                        }
                    }
                    *row = to_points(values);
                }
                for j in 0..SIDE {
                    for (i, value) in to_points(column(&rows, j)).into_iter().enumerate() {
                        out[(i * SIDE + j) * vectors + vector] = value.1;
                    }
                }
            }
        }
    }

    /// The output transform, from `[tile, point, channel]`.
    #[inline(always)]
    fn gather<S: Simd, const STEP: usize>(
        &self,
        simd: S,
        products: &[f32],
        tiles: Range<usize>,
        bias: &[f32],
        relu: bool,
        y: &mut [f32],
    ) {
        let vectors = self.output.channels / S::F32_LANES;
        for (tile, products) in tiles.zip(S::as_simd_f32s(products).0.chunks_exact(POINTS * vectors)) {
            let cells = self.cells::<STEP>(tile, self.output, 0);
            for vector in 0..vectors {
                let at = Span { start: vector * S::F32_LANES, len: S::F32_LANES };
                let bias = Lanes::load(simd, bias, at);
                let mut rows = [[bias; STEP]; SIDE];
                for (i, row) in rows.iter_mut().enumerate() {
                    let mut values = [bias; SIDE];
                    for (j, value) in values.iter_mut().enumerate() {
                        *value = Lanes(simd, products[(i * SIDE + j) * vectors + vector]);
                    }
                    *row = output_transform(values);
                }
                for j in 0..STEP {
                    for (i, value) in output_transform::<S, STEP>(column(&rows, j)).into_iter().enumerate() {
                        if let Some(cell) = y.get_mut(cells.range(i, j, at)) {
                            (value + bias).relu_if(relu).store(cell, Span { start: 0, ..at });
                        }
                    }
                }
            }
        }
    }
}

/// Adds `factor(i, j)` times matrix `j` of `from` to matrix `i` of `to`.
fn mix(from: &[f32], matrix: usize, factor: impl Fn(usize, usize) -> f32, to: &mut [f32]) {
    for (i, to) in to.chunks_exact_mut(matrix).enumerate() {
        for (j, from) in from.chunks_exact(matrix).enumerate() {
            let factor = factor(i, j);
            if factor != 0.0 {
                vectorized!(|_simd| to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from));
            }
        }
    }
}

/// The share of a tap of a `size`×`size` kernel in an interpolation point.
fn share(point: usize, tap: usize, size: usize) -> f32 {
    const FINITE: [(f32, f32); 5] = [(0.0, 4.0), (1.0, -6.0), (-1.0, -6.0), (2.0, 24.0), (-2.0, 24.0)];
    let along = |point: usize, tap: usize| {
        FINITE.get(point).map_or(f32::from(tap + 1 == size), |(x, scale)| x.powi(tap as i32) / scale)
    };
    along(point / SIDE, tap / size) * along(point % SIDE, tap % size)
}

#[inline(always)]
fn column<T: Copy, const TALL: usize, const WIDE: usize>(rows: &[[T; WIDE]; TALL], j: usize) -> [T; TALL] {
    let mut column = [rows[0][j]; TALL];
    for (value, row) in column.iter_mut().zip(rows) {
        *value = row[j];
    }
    column
}

/// `term + factor * x`
#[inline(always)]
fn plus<S: Simd>(term: Lanes<S>, factor: f32, x: Lanes<S>) -> Lanes<S> {
    x.mul_add(Lanes::splat(x.0, factor), term)
}

/// The input transform of six values. For fewer, the output transform's transpose.
#[inline(always)]
fn to_points<S: Simd, const N: usize>(values: [Lanes<S>; N]) -> [Lanes<S>; SIDE] {
    let d = &values[..];
    if N < SIDE {
        let (mut at_1, mut at_2) = ([d[0], d[1]], [d[0], d[1] + d[1]]);
        for (power, &value) in d.iter().enumerate().skip(2) {
            at_1[power % 2] = at_1[power % 2] + value;
            at_2[power % 2] = plus(at_2[power % 2], (1 << power) as f32, value);
        }
        return [d[0], at_1[0] + at_1[1], at_1[0] - at_1[1], at_2[0] + at_2[1], at_2[0] - at_2[1], d[N - 1]];
    }
    let (even_1, odd_1) = (plus(d[4], -4.0, d[2]), plus(d[3], -4.0, d[1]));
    let (even_2, odd_2) = (d[4] - d[2], d[3] - d[1]);
    [
        plus(even_2, 4.0, d[0] - d[2]),
        even_1 + odd_1,
        even_1 - odd_1,
        plus(even_2, 2.0, odd_2),
        plus(even_2, -2.0, odd_2),
        plus(d[5] - d[3], -4.0, odd_2),
    ]
}

#[inline(always)]
fn output_transform<S: Simd, const STEP: usize>(m: [Lanes<S>; SIDE]) -> [Lanes<S>; STEP] {
    let (at_1, at_2) = ([m[1] + m[2], m[1] - m[2]], [m[3] + m[4], m[3] - m[4]]);
    let mut out = [m[0] + at_1[0] + at_2[0]; STEP];
    for power in 1..STEP {
        out[power] = plus(at_1[power % 2], (1 << power) as f32, at_2[power % 2]);
    }
    out[STEP - 1] = out[STEP - 1] + m[5];
    out
}
