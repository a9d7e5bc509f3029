//! Layer norm, the per-channel affine map, and the moments that batch norm trains on.
//!
//! Rows are cells, with one value a channel. Gradients of parameters are added to.

use pulp::Simd;

use super::kernel::Gradients;
use super::simd::Lanes;

/// Rows whose statistics are taken together, in one vector of square roots.
const ROWS: usize = 8;

/// The mean of each of up to `ROWS` rows, and the reciprocal of its standard deviation. Without an
/// `epsilon` they are 0 and 1, which leaves only the affine map.
#[inline(always)]
fn statistics<S: Simd>(simd: S, x: &[f32], width: usize, epsilon: Option<f32>) -> [[f32; ROWS]; 2] {
    let (mut means, mut variances) = ([0.0; ROWS], [0.0; ROWS]);
    let Some(epsilon) = epsilon else { return [means, [1.0; ROWS]] };
    let share = 1.0 / width as f32;
    for ((row, mean), variance) in x.chunks_exact(width).zip(&mut means).zip(&mut variances) {
        // One pass. Measuring from the row's first value keeps a large mean from cancelling.
        let (mut sum, mut squares) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
        for_lanes!(S, at in width => {
            let deviation = (Lanes::load(simd, row, at) - row[0]).within(at);
            (sum, squares) = (sum + deviation, deviation.mul_add(deviation, squares));
        });
        let offset = sum.sum() * share;
        (*mean, *variance) = (row[0] + offset, squares.sum() * share - offset * offset);
    }
    for variance in &mut variances {
        *variance = 1.0 / (variance.abs() + epsilon).sqrt();
    }
    [means, variances]
}

/// Layer norm if there is an `epsilon`, else only the affine map.
#[inline(always)]
pub(super) fn forward<S: Simd>(
    simd: S,
    x: &[f32],
    epsilon: Option<f32>,
    [weight, bias]: [&[f32]; 2],
    relu: bool,
    y: &mut [f32],
) {
    let (width, bias) = (weight.len(), &bias[..weight.len()]);
    for (x, y) in x.chunks(ROWS * width).zip(y.chunks_mut(ROWS * width)) {
        let [means, scales] = statistics(simd, x, width, epsilon);
        let rows = means.into_iter().zip(scales);
        for ((x, y), (mean, scale)) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)).zip(rows) {
            for_lanes!(S, at in width => {
                let normal = (Lanes::load(simd, x, at) - mean) * scale;
                normal.mul_add(Lanes::load(simd, weight, at), Lanes::load(simd, bias, at)).relu_if(relu).store(y, at);
            });
        }
    }
}

#[inline(always)]
pub(super) fn backward<S: Simd>(
    simd: S,
    x: &[f32],
    epsilon: Option<f32>,
    weight: &[f32],
    dy: &[f32],
    out: Gradients,
) {
    let width = weight.len();
    let rows = x.chunks_exact(width).zip(dy.chunks_exact(width)).zip(out.input.chunks_exact_mut(width));
    let [mut means, mut scales] = [[0.0; ROWS]; 2];
    for (i, ((row, dy), dx)) in rows.enumerate() {
        if i % ROWS == 0 {
            [means, scales] = statistics(simd, &x[i * width..], width, epsilon);
        }
        let (x, mean, scale) = (row, means[i % ROWS], scales[i % ROWS]);
        let (mut sum, mut along) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
        for_lanes!(S, at in width => {
            let (normal, dy) = ((Lanes::load(simd, x, at) - mean) * scale, Lanes::load(simd, dy, at));
            (dy * normal).add_to(out.weight, at);
            dy.add_to(out.bias, at);
            let dnormal = dy * Lanes::load(simd, weight, at);
            (sum, along) = (sum + dnormal, dnormal.mul_add(normal, along));
            dnormal.store(dx, at);
        });
        if epsilon.is_some() {
            // Normalising removes the gradient's mean and its part along the normalised row.
            let (sum, along) = (sum.sum() / width as f32, along.sum() / width as f32);
            for_lanes!(S, at in width => {
                let normal = (Lanes::load(simd, x, at) - mean) * scale;
                ((Lanes::load(simd, dx, at) - sum - normal * along) * scale).store(dx, at);
            });
        }
    }
}

/// One map's mean of every channel, then its variance of every channel.
#[inline(always)]
pub(super) fn moments<S: Simd>(simd: S, x: &[f32], y: &mut [f32]) {
    let (means, variances) = y.split_at_mut(y.len() / 2);
    let width = means.len();
    let share = width as f32 / x.len() as f32;
    means.fill(0.0);
    variances.fill(0.0);
    // Partial sums over short runs keep f32's precision on a large map.
    for run in x.chunks(64 * width) {
        for_lanes!(S, at in width => {
            let mut sum = Lanes::splat(simd, 0.0);
            for row in run.chunks_exact(width) {
                sum = sum + Lanes::load(simd, row, at);
            }
            (sum * share).add_to(means, at);
        });
    }
    for run in x.chunks(64 * width) {
        for_lanes!(S, at in width => {
            let (mean, mut sum) = (Lanes::load(simd, means, at), Lanes::splat(simd, 0.0));
            for row in run.chunks_exact(width) {
                let deviation = Lanes::load(simd, row, at) - mean;
                sum = deviation.mul_add(deviation, sum);
            }
            (sum * share).add_to(variances, at);
        });
    }
}

#[inline(always)]
pub(super) fn moments_backward<S: Simd>(simd: S, x: &[f32], y: &[f32], dy: &[f32], dx: &mut [f32]) {
    let (dmeans, dvariances) = dy.split_at(dy.len() / 2);
    let width = dmeans.len();
    let share = width as f32 / x.len() as f32;
    for (x, dx) in x.chunks_exact(width).zip(dx.chunks_exact_mut(width)) {
        for_lanes!(S, at in width => {
            let deviation = Lanes::load(simd, x, at) - Lanes::load(simd, y, at);
            let sum = (deviation * 2.0).mul_add(Lanes::load(simd, dvariances, at), Lanes::load(simd, dmeans, at));
            (sum * share).store(dx, at);
        });
    }
}
