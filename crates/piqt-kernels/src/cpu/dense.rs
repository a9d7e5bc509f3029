//! Forward passes that beat the general product on some dense layers.

use pulp::Simd;

use super::memory::Scratch;
use super::product::{Finish, Offsets, Product, Rows};
use super::simd::Lanes;

/// Rows that leave out the same inputs. More would share fewer zeros, and fewer reuse a weight too little.
const GROUP: usize = 8;

/// A layer with one output, such as Q's last, which as a product would use one lane.
#[inline(always)]
pub(super) fn one_output<S: Simd>(simd: S, x: &[f32], weight: &[f32], bias: f32, relu: bool, y: &mut [f32]) {
    for (row, y) in x.chunks_exact(weight.len()).zip(y) {
        let mut sum = Lanes::splat(simd, 0.0);
        for_lanes!(S, at in row.len() => {
            sum = Lanes::load(simd, row, at).mul_add(Lanes::load(simd, weight, at), sum);
        });
        let sum = sum.sum() + bias;
        *y = if relu && sum < 0.0 { 0.0 } else { sum };
    }
}

/// Leaves out each input that is zero throughout a group of rows, which changes no sum. One state's
/// candidates are so alike that a ReLU silences mostly the same units in all of them.
pub(super) fn skipping_zeros(x: &[f32], weight: &[f32], bias: &[f32], relu: bool, y: &mut [f32]) {
    let (inputs, outputs) = (weight.len() / bias.len(), bias.len());
    let [rows, out_rows] = [inputs, outputs].map(|stride| Offsets::grid(&[(GROUP, stride)]));
    let (mut union, mut depth) = (Scratch::new(inputs), Offsets::grid(&[]));
    for (x, y) in x.chunks(GROUP * inputs).zip(y.chunks_mut(GROUP * outputs)) {
        vectorized!(|simd| union_of_rows(simd, x, &mut union));
        depth.set_to_nonzero(&union);
        let count = y.len() / outputs;
        Product {
            a: x,
            rows: rows.range(0..count),
            depth: depth.all(),
            b: weight,
            b_rows: Rows::AtDepth(outputs),
            columns: outputs,
            out_rows: out_rows.range(0..count),
            finish: Finish::Activate { bias, relu },
        }
        .run(y);
    }
}

/// The bits that are set in any row, which unlike a maximum miss neither a NaN nor a negative value.
#[inline(always)]
fn union_of_rows<S: Simd>(simd: S, rows: &[f32], union: &mut [f32]) {
    let width = union.len();
    let count = rows.len() / width;
    for_lanes!(S, at in width => {
        let mut bits = simd.splat_f32s(0.0);
        for row in 0..count {
            bits = simd.or_f32s(bits, Lanes::load(simd, &rows[row * width..], at).1);
        }
        Lanes(simd, bits).store(union, at);
    });
}
