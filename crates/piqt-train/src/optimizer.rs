//! Adam, and SGD with momentum, on a flat vector of weights.

use burn::optim::{AdamConfig, AdamState, AdaptiveMomentumState, Optimizer as _};
use burn::tensor::Tensor;

use crate::config::{LearnerConfig, OptimizerKind, decay};

/// The state of Adam or SGD.
pub struct Optimizer {
    config: LearnerConfig,
    /// Adam's two moments, or SGD's velocity. They start at zero.
    pub moments: Vec<Tensor<1>>,
}

impl Optimizer {
    /// For weights of this size and on their device.
    pub fn new(config: LearnerConfig, weights: &Tensor<1>) -> Self {
        let count = if config.optimizer == OptimizerKind::Adam { 2 } else { 1 };
        Self { config, moments: (0..count).map(|_| weights.zeros_like()).collect() }
    }

    /// The weights after one more step, when `taken` have been taken before.
    pub fn step(&mut self, weights: Tensor<1>, gradient: Tensor<1>, taken: u64) -> Tensor<1> {
        let rate = self.config.learning_rate * decay(taken, self.config.decay_steps);
        let first = self.moments.remove(0);
        match self.config.optimizer {
            OptimizerKind::Sgd => {
                let velocity = first * self.config.momentum + gradient;
                self.moments = vec![velocity.clone()];
                weights - velocity * rate
            }
            OptimizerKind::Adam => {
                let adam =
                    AdamConfig::new().with_beta_1(self.config.momentum as f32).with_epsilon(1e-8).build();
                let state =
                    AdamState::new(AdaptiveMomentumState::new(taken as usize, first, self.moments.remove(0)));
                let (weights, state) = adam.step(rate, weights, gradient, Some(state));
                let state = state.expect("Adam returns its state").momentum;
                self.moments = vec![state.moment_1, state.moment_2];
                weights
            }
        }
    }
}
