//! A network with its optimiser.

use burn::module::Module;
use burn::tensor::Tensor;
use piqt_model::weights;
use piqt_train::Optimizer;
use piqt_train::config::{LearnerConfig, OptimizerKind};

pub struct Trained<M> {
    /// Under autodiff.
    pub network: M,
    /// The same outside it, which passes gradients on and takes none.
    pub frozen: M,
    weights: Tensor<1>,
    optimizer: Optimizer,
}

impl<M: Module> Trained<M> {
    /// With Adam, whose β₁ is `momentum`.
    pub fn new(network: M, learning_rate: f64, decay_steps: u64, momentum: f64) -> Self {
        let (optimizer, weights) = (OptimizerKind::Adam, weights::flatten(&network));
        let config = LearnerConfig {
            batch: 1,
            micro_batch: 1,
            optimizer,
            learning_rate,
            decay_steps,
            momentum,
            weight_decay: 0.0,
        };
        Self { optimizer: Optimizer::new(config, &weights), frozen: network.valid(), network, weights }
    }

    pub fn descend(&mut self, loss: Tensor<1>, taken: u64) {
        let gradient = weights::flatten_gradients(&self.network, &loss.backward());
        self.weights = self.optimizer.step(self.weights.clone(), gradient, taken);
        self.assign();
    }

    /// The weights, then the optimiser's moments. After changing them, call [`Self::assign`].
    pub fn state(&mut self) -> impl Iterator<Item = &mut Tensor<1>> {
        std::iter::once(&mut self.weights).chain(&mut self.optimizer.moments)
    }

    pub fn assign(&mut self) {
        [&mut self.network, &mut self.frozen]
            .into_iter()
            .for_each(|copy| weights::assign(copy, &self.weights));
    }
}
