//! A Q-network that is only ever run: a lagged copy, or the one that acts.

use std::sync::OnceLock;

use burn::tensor::{Device, Tensor};
use piqt_kernels::{Head, Kernels};

use crate::architecture::Architecture;
use crate::network::{Layers, QNetwork};
use crate::stack::Pass;
use crate::states::States;
use crate::weights;

/// It lives outside autodiff, so no gradient can reach it and no graph can leak from it. It is not
/// `Clone`: a copy is made on purpose, from its weights.
pub struct Frozen {
    network: QNetwork,
    weights: Tensor<1>,
    head: OnceLock<Head>,
}

impl Frozen {
    /// `weights` are a Q-network's, [flattened](weights::flatten), on the device to run on.
    pub fn new(architecture: &Architecture, weights: Tensor<1>) -> Self {
        let weights = weights.without_autodiff();
        let mut network = QNetwork::new(architecture, None, &weights.device());
        weights::assign(&mut network, &weights);
        Self { network, weights, head: OnceLock::new() }
    }

    /// Takes on other flat weights, on the same device.
    pub fn set_weights(&mut self, weights: Tensor<1>) {
        self.weights = weights.without_autodiff();
        weights::assign(&mut self.network, &self.weights);
        self.head = OnceLock::new();
    }

    /// Moves every weight and batch-norm statistic `rate` of the way to `online`.
    pub fn follow(&mut self, online: Tensor<1>, rate: f64) {
        self.set_weights((online - self.weights.clone()) * rate + self.weights.clone());
    }

    /// Flattened.
    pub fn weights(&self) -> Tensor<1> {
        self.weights.clone()
    }

    /// Where it runs.
    pub fn device(&self) -> Device {
        self.weights.device()
    }

    /// The network itself, for passes that it has no method for.
    pub fn network(&self) -> &QNetwork {
        &self.network
    }

    /// What an inference pass runs.
    pub fn layers(&self) -> Layers {
        self.network.layers(&self.device())
    }

    /// The feature maps at the merge.
    pub fn encode(&self, states: &States) -> Tensor<4> {
        self.network.encode(states, &mut Pass::inference(Kernels::Tuned))
    }

    /// The representation and the logit of one action a state.
    ///
    /// # Shapes
    /// - `actions`: `[batch, action_dim]`
    /// - outputs: `[batch, width]` and `[batch]`
    pub fn evaluate(
        &self,
        features: Tensor<4>,
        state: Tensor<2>,
        actions: Tensor<2>,
    ) -> (Tensor<2>, Tensor<1>) {
        let pass = &mut Pass::inference(Kernels::Tuned);
        let representations = self.network.represent(features, state, actions.unsqueeze_dim(1), pass);
        (representations.clone().flatten(1, 3), self.network.logits(representations, pass))
    }

    /// The head to search with, packed once for each set of weights.
    pub fn head(&self) -> &Head {
        self.head.get_or_init(|| self.network.pack_head(&self.device()))
    }
}
