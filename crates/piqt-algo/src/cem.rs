//! The cross-entropy method in plain tensors: the definition that the fused op is checked against.

use burn::tensor::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The least variance that a refit leaves, so that the search never collapses to a point.
pub const VARIANCE_FLOOR: f32 = 1e-4;

/// The sizes of a search.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cem {
    /// Candidates in each iteration, up to 1,024.
    pub samples: usize,
    /// How many of the best the Gaussian is refitted to.
    pub elites: usize,
    /// Up to 16.
    pub iterations: usize,
    /// The first iteration's spread round zero. Actions run from -1 to 1.
    pub initial_std: f64,
}

/// Where a search ended.
pub struct Fit {
    /// The best sample of the last iteration, `[batch, action_dim]`.
    pub actions: Tensor<2>,
    /// Its score, `[batch]`.
    pub scores: Tensor<1>,
    /// The elites' mean, `[batch, 1, action_dim]`.
    pub mean: Tensor<3>,
    /// The elites' variance, before the floor.
    pub variance: Tensor<3>,
}

impl Cem {
    /// Maximises `score` in each state, within that state's bounds.
    ///
    /// # Shapes
    /// - `score`: `[batch, samples, action_dim]` to `[batch, samples]`
    /// - `low`, `high`: `[batch, action_dim]`
    /// - `noise`: `[batch, iterations, samples, action_dim]`, standard normal
    pub fn maximise(
        &self,
        score: impl Fn(Tensor<3>) -> Tensor<2>,
        low: Tensor<2>,
        high: Tensor<2>,
        noise: Tensor<4>,
    ) -> Fit {
        let [batch, action_dim] = low.dims();
        assert_eq!(noise.dims(), [batch, self.iterations, self.samples, action_dim]);
        let [low, high] =
            [low, high].map(|bound| bound.unsqueeze_dim::<3>(1).expand([batch, self.samples, action_dim]));
        let refit = |last: Option<Fit>, normal: Tensor<4>| {
            let normal = normal.squeeze_dim::<3>(1);
            let drawn = match last {
                None => normal * self.initial_std,
                Some(fit) => normal * fit.variance.clamp_min(VARIANCE_FLOOR).sqrt() + fit.mean,
            };
            let actions = drawn.max_pair(low.clone()).min_pair(high.clone());
            let (scores, best) = score(actions.clone()).topk_with_indices(self.elites, 1);
            let elites =
                actions.gather(1, best.unsqueeze_dim::<3>(2).expand([batch, self.elites, action_dim]));
            let (variance, mean) = elites.clone().var_mean_bias(1);
            let (actions, scores) =
                (elites.narrow(1, 0, 1).squeeze_dim(1), scores.narrow(1, 0, 1).squeeze_dim(1));
            Some(Fit { actions, scores, mean, variance })
        };
        noise.iter_dim(1).fold(None, refit).expect("a search has at least one iteration")
    }
}
