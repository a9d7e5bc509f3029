//! The predictive-information loss: the contrastive conditional entropy bottleneck (CEB) between
//! a past `x` and its future `y`.

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;

use crate::vmf::{log_normalizer, normalize, reflect_onto};

/// The loss's constants.
#[derive(Clone, Copy, Debug)]
pub struct Ceb {
    kappa_e: f64,
    kappa_b: f64,
    beta: f64,
    /// The part of `log e - log b` that is constant, with `κₑ` added so that nothing large is left
    /// to cancel in f32.
    constant: f64,
}

/// One value a pair, `[rows]`, for each term.
pub struct CebTerms {
    /// What is minimised: β times the residual, less the information.
    pub loss: Tensor<1>,
    /// `log e(z|x) - log b(z|y)`: what z keeps of the past that the future does not explain.
    pub residual: Tensor<1>,
    /// The estimate of the predictive information, at most the logarithm of the batch size.
    pub information: Tensor<1>,
    /// The estimate for every past (row) paired with every future (column).
    all_pairs: Tensor<2>,
}

impl Ceb {
    /// For encoders on the sphere in `dim` dimensions.
    pub fn new(dim: usize, kappa_e: f64, kappa_b: f64, beta: f64) -> Self {
        let constant = log_normalizer(dim, kappa_e) + kappa_e - log_normalizer(dim, kappa_b);
        Self { kappa_e, kappa_b, beta, constant }
    }

    /// `past` and `future` are the forward and backward heads' outputs, before normalising.
    /// `noise` is drawn with `κₑ` around the first axis. The pasts may be a part of the batch, from row `first`.
    ///
    /// # Shapes
    /// - `past`, `noise`: `[rows, dim]`
    /// - `future`: `[batch, dim]`
    pub fn terms(&self, past: Tensor<2>, future: Tensor<2>, noise: Tensor<2>, first: usize) -> CebTerms {
        let ([rows, dim], batch) = (past.dims(), future.dims()[0]);
        assert_eq!([noise.dims(), future.dims()], [[rows, dim], [batch, dim]]);
        // The reflection keeps angles, so 1 - μₑᵀz is the noise's own, taken here from its sine.
        let sine_squared = noise.clone().narrow(1, 1, dim - 1).square().sum_dim(1);
        let cosine = noise.clone().narrow(1, 0, 1);
        let off_centre = (sine_squared + (cosine - 1.0).square()) * (self.kappa_e / 2.0);

        let (z, mean_b) = (reflect_onto(noise, normalize(past)) * self.kappa_b, normalize(future));
        let own = (z.clone() * mean_b.clone().narrow(0, first, rows)).sum_dim(1);
        let residual = ((self.constant - off_centre) - own).reshape([rows]);
        let all_pairs =
            log_softmax(z.matmul(mean_b.transpose()), 1).narrow(1, first, rows) + (batch as f64).ln();
        let information = diagonal(all_pairs.clone());
        CebTerms {
            loss: residual.clone() * self.beta - information.clone(),
            residual,
            information,
            all_pairs,
        }
    }
}

impl CebTerms {
    /// The same estimate with each past given another pair's future: what chance looks like.
    pub fn shuffled_information(&self) -> Tensor<1> {
        diagonal(self.all_pairs.clone().without_autodiff().roll_dim(1, 1))
    }
}

fn diagonal(square: Tensor<2>) -> Tensor<1> {
    let [size, _] = square.dims();
    let indices = Tensor::arange(0..size as i64, &square.device()).reshape([size, 1]);
    square.gather(1, indices).reshape([size])
}
