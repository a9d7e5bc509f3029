//! The Bellman updater: it owns the lagged networks, and labels transitions with what the losses
//! need to know of the future.

use burn::tensor::Tensor;
use piqt_algo::{bellman_targets, vmf};
use piqt_core::{Spec, Stream};
use piqt_kernels::Noise;
use piqt_model::{Architecture, Frozen, States, matrix, unless_empty};
use rand::Rng;

use crate::batch::Batch;
use crate::config::{CebConfig, Config, TargetConfig};
use crate::policy::fused;

/// Everything that one pass of the learner reads, on the device and outside autodiff.
#[derive(Clone)]
pub struct Labelled {
    pub states: States,
    /// `[batch, 1, action_dim]`
    pub actions: Tensor<3>,
    pub targets: Tensor<1>,
    /// `[first rows, 1 + rivals, action_dim]`, if there is a ranking loss and a success to rank.
    pub ranked: Option<Tensor<3>>,
    /// `[first rows, steps * state_dim]`, likewise for the foresight loss.
    pub changes: Option<Tensor<2>>,
    /// For the predictive-information loss, if it is on: the lagged representation of `(s′, a′)`
    /// with the reward, and the noise that becomes z.
    pub future: Option<(Tensor<2>, Tensor<2>)>,
}

pub struct Updater {
    /// The Polyak average of the online network. It is also the policy.
    pub first: Frozen,
    /// `first` as it was about `lag` steps ago.
    pub second: Frozen,
    /// What `second` becomes next.
    pub(crate) queued: Tensor<1>,
    config: TargetConfig,
    ceb: CebConfig,
    ceb_dim: usize,
    spec: Spec,
}

impl Updater {
    pub fn new(architecture: &Architecture, config: &Config, weights: Tensor<1>) -> Self {
        Self {
            first: Frozen::new(architecture, weights.clone()),
            second: Frozen::new(architecture, weights.clone()),
            queued: weights,
            config: config.target,
            ceb: config.ceb,
            ceb_dim: config.model.ceb_dim,
            spec: architecture.spec.clone(),
        }
    }

    pub fn label(&self, batch: Batch, rng: &mut Stream) -> Labelled {
        let (device, rows, action_dim) = (&self.first.device(), batch.rewards.len(), self.spec.action_dim);
        let column = |values| matrix(values, 1, device).reshape([rows]);
        let tasks = batch.tasks.upload(rows, device);
        let next = batch.next.upload(&tasks, &self.spec, device);

        let features = self.first.encode(&next);
        let noise = Noise::new(rng.next_u64());
        let best = self.first.head().search(
            features.clone(),
            next.state_and_bounds.clone(),
            fused(self.config.cem),
            noise,
        );
        let (_, second) =
            self.second.evaluate(self.second.encode(&next), next.state.clone(), best.actions.clone());
        let rewards = column(batch.rewards);
        let mut targets = bellman_targets(
            rewards.clone(),
            column(batch.continues),
            [best.logits, second],
            self.config.discount as f32,
        );
        if self.config.return_floor {
            targets = targets.max_pair(column(batch.returns).clamp_max(1.0));
        }

        let future = (self.ceb.weight > 0.0).then(|| {
            let (representations, _) = self.first.evaluate(features, next.state, best.actions);
            let noise = vmf::sample_around_first_axis(rows, self.ceb_dim, self.ceb.kappa_e, rng);
            (
                Tensor::cat(vec![representations, rewards.unsqueeze_dim(1)], 1),
                Tensor::from_data(noise, device),
            )
        });
        Labelled {
            states: batch.current.upload(&tasks, &self.spec, device),
            actions: matrix(batch.actions, action_dim, device).unsqueeze_dim(1),
            ranked: unless_empty(batch.ranked, batch.examples, device)
                .map(|ranked| ranked.reshape([batch.examples as isize, -1, action_dim as isize])),
            changes: unless_empty(batch.changes, batch.examples, device),
            targets,
            future,
        }
    }

    /// Moves the lagged networks on, after gradient step `step` gave the `online` weights.
    pub fn follow(&mut self, online: Tensor<1>, step: u64) {
        self.first.follow(online, 1.0 - self.config.polyak);
        // Passing through the queue, `second` is one to two periods old: `lag` on average.
        if step.is_multiple_of((2 * self.config.lag).div_ceil(3)) {
            self.second.set_weights(std::mem::replace(&mut self.queued, self.first.weights()));
        }
    }
}
