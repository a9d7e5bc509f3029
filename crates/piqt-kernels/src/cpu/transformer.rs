//! A transformer's blocks, for inference.
//!
//! Tokens lie along the vector lanes, in panels of `[features, tokens]`. Weights are then the left
//! matrix of each product just as they are stored, and no norm or softmax sums across lanes.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::memory::Scratch;
use super::product::{Finish, Offsets, Product, Rows};
use super::simd::Lanes;
use crate::transformer::{Gelu, Style};

/// Tokens in a panel. A shorter one is padded to a multiple of `VECTOR`.
const PANEL: usize = 64;
const VECTOR: usize = 16;
/// The part of a weight that one product takes, so that it and its share of the panel stay in cache.
const OUTPUTS: usize = 48;
const INPUTS: usize = 768;

/// A weight and a bias.
type Pair<'a> = [&'a [f32]; 2];

struct Panel {
    tokens: Range<usize>,
    columns: usize,
    x: Scratch,
}

/// `x` and the result are `[tokens, width]`. Each block's parts are in the order of `Block::parts`.
pub(crate) fn transform(blocks: &[[Pair; 8]], style: Style, x: &[f32], sees: &[Range<usize>]) -> Vec<f32> {
    let width = x.len() / sees.len();
    let panel = |(index, rows): (usize, &[f32])| {
        let (first, count) = (index * PANEL, rows.len() / width);
        let columns = count.next_multiple_of(VECTOR);
        let mut x = Scratch::zeroed(width * columns);
        for (token, row) in rows.chunks(width).enumerate() {
            x[token..].iter_mut().step_by(columns).zip(row).for_each(|(x, value)| *x = *value);
        }
        Panel { tokens: first..first + count, columns, x }
    };
    let mut panels: Vec<_> = x.par_chunks(PANEL * width).enumerate().map(panel).collect();
    for &[query, key, value, mix, mix_norm, up, down, down_norm] in blocks {
        let project = |panel: &Panel| {
            let x = panel.entering(mix_norm, style);
            [query, key, value].map(|pair| panel.dense(pair, x.as_deref().unwrap_or(&panel.x), None))
        };
        let projected: Vec<_> = panels.par_iter().map(project).collect();
        panels.par_iter_mut().zip(&projected).for_each(|(panel, [query, ..])| {
            let (mut attended, size) = (Scratch::zeroed(query.len()), width / style.heads);
            attended.par_chunks_mut(size * panel.columns).enumerate().for_each(|(head, out)| {
                let head = Head { features: head * size..(head + 1) * size, width, projected: &projected };
                head.attend(query, &sees[panel.tokens.clone()], out);
            });
            panel.leave(panel.dense(mix, &attended, None), mix_norm, style);
            let x = panel.entering(down_norm, style);
            let inner = panel.dense(up, x.as_deref().unwrap_or(&panel.x), Some(style.gelu));
            panel.leave(panel.dense(down, &inner, None), down_norm, style);
        });
    }
    let mut y = vec![0.0; x.len()];
    y.par_chunks_mut(PANEL * width).zip(&panels).for_each(|(rows, panel)| {
        for (token, row) in rows.chunks_mut(width).enumerate() {
            row.iter_mut().zip(panel.x[token..].iter().step_by(panel.columns)).for_each(|(y, x)| *y = *x);
        }
    });
    y
}

impl Panel {
    fn normed(&self, pair: Pair, epsilon: f32) -> Scratch {
        let mut y = Scratch::new(self.x.len());
        vectorized!(|simd| norm(simd, &self.x, pair, epsilon, &mut y));
        y
    }

    /// What a branch reads, if that is not the tokens as they are.
    fn entering(&self, norm: Pair, style: Style) -> Option<Scratch> {
        style.norm_first.then(|| self.normed(norm, style.epsilon))
    }

    fn leave(&mut self, branch: Scratch, norm: Pair, style: Style) {
        self.x.iter_mut().zip(&*branch).for_each(|(x, change)| *x += change);
        if !style.norm_first {
            self.x = self.normed(norm, style.epsilon);
        }
    }

    fn dense(&self, [weight, bias]: Pair, x: &[f32], gelu: Option<Gelu>) -> Scratch {
        let (columns, inputs) = (self.columns, x.len() / self.columns);
        let [rows, out_rows] = [inputs, columns].map(|stride| Offsets::grid(&[(OUTPUTS, stride)]));
        let (depth, mut y) = (Offsets::grid(&[(INPUTS, 1)]), Scratch::new(bias.len() * columns));
        let parts = weight.par_chunks(OUTPUTS * inputs).zip(bias.par_chunks(OUTPUTS));
        y.par_chunks_mut(OUTPUTS * columns).zip(parts).for_each(|(y, (weight, bias))| {
            y.chunks_mut(columns).zip(bias).for_each(|(row, bias)| row.fill(*bias));
            for start in (0..inputs).step_by(INPUTS) {
                Product {
                    a: &weight[start..],
                    rows: rows.range(0..bias.len()),
                    depth: depth.range(0..INPUTS.min(inputs - start)),
                    b: &x[start * columns..],
                    b_rows: Rows::InOrder(columns),
                    columns,
                    out_rows: out_rows.range(0..bias.len()),
                    finish: Finish::Accumulate,
                }
                .run(y);
            }
            if let Some(gelu) = gelu {
                vectorized!(|simd| activate(simd, gelu, y));
            }
        });
        y
    }
}

struct Head<'a> {
    features: Range<usize>,
    width: usize,
    /// Each panel's queries, keys and values.
    projected: &'a [[Scratch; 3]],
}

impl Head<'_> {
    /// Adds to `out` what a panel's tokens take from those that each `sees`.
    fn attend(&self, query: &[f32], sees: &[Range<usize>], out: &mut [f32]) {
        let (size, columns) = (self.features.len(), query.len() / self.width);
        let all = sees.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let all = all.expect("a panel has a token");
        let mut scores = Scratch::new(all.len() * columns);
        let (along, out_rows) = (Offsets::grid(&[(PANEL, 1)]), Offsets::grid(&[(PANEL.max(size), columns)]));
        // For each panel in sight: its part, where its scores start, its tokens and its features.
        let pieces = |part: usize| {
            let (along, all) = (&along, &all);
            (all.start / PANEL..all.end.div_ceil(PANEL)).map(move |index| {
                let (matrix, first) = (&self.projected[index][part], index * PANEL);
                let (start, end) = (all.start.max(first), all.end.min(first + PANEL));
                let stride = matrix.len() / self.width;
                let matrix = &matrix[self.features.start * stride + start - first..];
                let features = Offsets::grid(&[(size, stride)]);
                (matrix, (start - all.start) * columns, end - start, along.range(0..end - start), features)
            })
        };
        for (keys, at, count, tokens, features) in pieces(1) {
            Product {
                a: keys,
                rows: tokens,
                depth: features.all(),
                b: &query[self.features.start * columns..],
                b_rows: Rows::InOrder(columns),
                columns,
                out_rows: out_rows.range(0..count),
                finish: Finish::Store,
            }
            .run(&mut scores[at..]);
        }
        for (column, seen) in sees.iter().enumerate() {
            for key in (all.start..seen.start).chain(seen.end..all.end) {
                scores[(key - all.start) * columns + column] = f32::NEG_INFINITY;
            }
        }
        vectorized!(|simd| softmax(simd, &mut scores, columns, (size as f32).sqrt().recip()));
        for (values, at, _, tokens, features) in pieces(2) {
            Product {
                a: values,
                rows: features.all(),
                depth: tokens,
                b: &scores[at..],
                b_rows: Rows::InOrder(columns),
                columns,
                out_rows: out_rows.range(0..size),
                finish: Finish::Accumulate,
            }
            .run(out);
        }
    }
}

/// Down each column.
#[inline(always)]
fn softmax<S: Simd>(simd: S, scores: &mut [f32], columns: usize, scale: f32) {
    for_lanes!(S, at in columns => {
        let (mut peak, mut total) = (Lanes::splat(simd, f32::NEG_INFINITY), Lanes::splat(simd, 0.0));
        for row in scores.chunks_exact(columns) {
            peak = peak.max(Lanes::load(simd, row, at));
        }
        for row in scores.chunks_exact_mut(columns) {
            let weight = ((Lanes::load(simd, row, at) - peak) * scale).exp_negative();
            weight.store(row, at);
            total = total + weight;
        }
        let share = Lanes::splat(simd, 1.0) / total;
        for row in scores.chunks_exact_mut(columns) {
            (Lanes::load(simd, row, at) * share).store(row, at);
        }
    });
}

/// Layer norm down each column.
#[inline(always)]
fn norm<S: Simd>(simd: S, x: &[f32], [weight, bias]: Pair, epsilon: f32, y: &mut [f32]) {
    let (columns, share) = (x.len() / bias.len(), (bias.len() as f32).recip());
    for_lanes!(S, at in columns => {
        let [mut sum, mut squares] = [Lanes::splat(simd, 0.0); 2];
        for row in x.chunks_exact(columns) {
            sum = sum + Lanes::load(simd, row, at);
        }
        let mean = sum * share;
        for row in x.chunks_exact(columns) {
            let centred = Lanes::load(simd, row, at) - mean;
            squares = centred.mul_add(centred, squares);
        }
        let scale = Lanes::splat(simd, 1.0) / Lanes(simd, simd.sqrt_f32s((squares * share + epsilon).1));
        for (index, (row, y)) in x.chunks_exact(columns).zip(y.chunks_exact_mut(columns)).enumerate() {
            ((Lanes::load(simd, row, at) - mean) * scale * weight[index] + bias[index]).store(y, at);
        }
    });
}

/// Either kind is `relu(x) - |x| · tail(|x|)`.
#[inline(always)]
fn activate<S: Simd>(simd: S, gelu: Gelu, values: &mut [f32]) {
    for_lanes!(S, at in values.len() => {
        let x = Lanes::load(simd, values, at);
        let size = x.max(x * -1.0);
        let tail = match gelu {
            Gelu::Quick => {
                let odds = (size * -1.702).exp_negative();
                odds / (odds + 1.0)
            }
            // Abramowitz and Stegun's 26.2.17, which is within 1e-7.
            Gelu::Exact => {
                let t = Lanes::splat(simd, 1.0) / (size * 0.231_641_9 + 1.0);
                let mut series = Lanes::splat(simd, 0.0);
                for coefficient in [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53] {
                    series = (series + coefficient) * t;
                }
                series * (size * size * -0.5).exp_negative() * 0.398_942_3
            }
        };
        (x.relu_if(true) - size * tail).store(values, at);
    });
}
