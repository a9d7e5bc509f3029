//! The von Mises-Fisher distribution on the unit sphere in `dim` dimensions.

use std::f64::consts::{PI, TAU};

use burn::tensor::{Tensor, TensorData};
use rand::{Rng, RngExt};
use rand_distr::{Beta, Distribution, StandardNormal};

/// `log C` in the density `C exp(κ μᵀz)`.
pub fn log_normalizer(dim: usize, kappa: f64) -> f64 {
    let order = dim as f64 / 2.0 - 1.0;
    order * kappa.ln() - (order + 1.0) * TAU.ln() - log_bessel_i(order, kappa)
}

/// `log I(x)` of a whole or half order, by the power series, summed in logarithms since the
/// terms overflow.
fn log_bessel_i(order: f64, x: f64) -> f64 {
    let start = if order.fract() == 0.0 { 0.0 } else { PI.sqrt().ln() };
    let log_factorial = (0..order.ceil() as usize).fold(start, |sum, k| sum + (order - k as f64).ln());
    let mut term = order * (x / 2.0).ln() - log_factorial;
    let (mut sum, mut k) = (term, 0.0);
    while term > sum - 40.0 {
        k += 1.0;
        term += (x * x / 4.0 / (k * (k + order))).ln();
        sum = sum.max(term) + (-(sum - term).abs()).exp().ln_1p();
    }
    sum
}

/// `count` draws whose mean direction is the first axis, by Wood's rejection sampler (1994).
pub fn sample_around_first_axis(count: usize, dim: usize, kappa: f64, rng: &mut impl Rng) -> TensorData {
    let free = (dim - 1) as f64;
    let b = free / (2.0 * kappa + (4.0 * kappa * kappa + free * free).sqrt());
    let mode = (1.0 - b) / (1.0 + b);
    let log_density = |w: f64| kappa * w + free * (1.0 - mode * w).ln();
    let proposal = Beta::new(free / 2.0, free / 2.0).expect("a sphere has at least two dimensions");
    let mut samples = vec![0.0_f32; count * dim];
    for sample in samples.chunks_exact_mut(dim) {
        let cosine = loop {
            let z = proposal.sample(rng);
            let w = (1.0 - (1.0 + b) * z) / (1.0 - (1.0 - b) * z);
            if log_density(w) - log_density(mode) >= rng.random::<f64>().ln() {
                break w;
            }
        };
        sample[1..].fill_with(|| rng.sample(StandardNormal));
        let length = sample.iter().map(|&x| f64::from(x * x)).sum::<f64>().sqrt();
        let scale = ((1.0 - cosine * cosine).sqrt() / length) as f32;
        sample.iter_mut().for_each(|x| *x *= scale);
        sample[0] = cosine as f32;
    }
    TensorData::new(samples, [count, dim])
}

/// Scales each row to unit length.
pub fn normalize(rows: Tensor<2>) -> Tensor<2> {
    rows.clone() / (rows.square().sum_dim(1) + 1e-20).sqrt()
}

/// Moves draws from around the first axis to around `mean` by a Householder reflection, through
/// which the gradient reaches `mean`.
///
/// # Shapes
/// - `samples`, `mean` (of unit rows), output: `[batch, dim]`
pub fn reflect_onto(samples: Tensor<2>, mean: Tensor<2>) -> Tensor<2> {
    let dim = mean.dims()[1];
    let first_axis = TensorData::new((0..dim).map(|i| f32::from(i == 0)).collect(), [1, dim]);
    let normal = normalize(Tensor::from_data(first_axis, &samples.device()) - mean);
    let along = (samples.clone() * normal.clone()).sum_dim(1);
    samples - normal * (along * 2.0)
}
