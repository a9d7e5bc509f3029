//! The Bellman updater: it owns the lagged networks, and labels transitions with what the losses
//! need to know of the future.

use burn::tensor::Tensor;
use piqt_algo::bellman_targets;
use piqt_core::{Seed, Spec, Stream};
use piqt_kernels::Noise;
use piqt_model::{Architecture, CebForm, Frozen, matrix};
use rand::Rng;

use crate::batch::Batch;
use crate::config::{Config, TargetConfig};
use crate::labelled::Labelled;
use crate::policy::fused;

/// The lagged networks, and the labelling that they serve.
pub struct Updater {
    /// The Polyak average of the online network. It is also the policy.
    pub first: Frozen,
    /// `first` as it was about `lag` steps ago.
    pub second: Frozen,
    /// What `second` becomes next.
    pub(crate) queued: Tensor<1>,
    /// The weights of `first` and `second` before they last moved.
    pub(crate) before: [Tensor<1>; 2],
    config: TargetConfig,
    /// Of the predictive-information loss, if it is on.
    form: Option<CebForm>,
    spec: Spec,
}

impl Updater {
    /// Both lagged networks start from these flat `weights`.
    pub fn new(architecture: &Architecture, config: &Config, weights: Tensor<1>) -> Self {
        Self {
            first: Frozen::new(architecture, weights.clone()),
            second: Frozen::new(architecture, weights.clone()),
            before: [weights.clone(), weights.clone()],
            queued: weights,
            config: config.target,
            form: (config.ceb.weight > 0.0).then_some(config.model.ceb_form),
            spec: architecture.spec.clone(),
        }
    }

    /// Adds each transition's Bellman target and its future.
    pub fn label(&self, batch: Batch, rng: &mut Stream) -> Labelled {
        let (device, rows) = (&self.first.device(), batch.rewards.len());
        let column = |values| matrix(values, 1, device).reshape([rows]);
        let tasks = batch.present.tasks.clone().upload(rows, device);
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

        let future = self.form.map(|form| match form {
            CebForm::Paper => {
                let (representations, _) = self.first.evaluate(features, next.state, best.actions);
                Tensor::cat(vec![representations, rewards.unsqueeze_dim(1)], 1)
            }
            CebForm::Camera => matrix(batch.later, 1, device).reshape([rows as isize, -1]),
        });
        Labelled { present: batch.present, targets, future, seed: Seed::draw(rng) }
    }

    /// Does `work` with the lagged networks as they were a step ago.
    pub(crate) fn as_before<T>(&mut self, work: impl FnOnce(&Self) -> T) -> T {
        let now = [self.first.weights(), self.second.weights()];
        self.set_weights(self.before.clone());
        let done = work(self);
        self.set_weights(now);
        done
    }

    pub(crate) fn set_weights(&mut self, [first, second]: [Tensor<1>; 2]) {
        self.first.set_weights(first);
        self.second.set_weights(second);
    }

    /// Moves the lagged networks on, after gradient step `step` gave the `online` weights.
    pub fn follow(&mut self, online: Tensor<1>, step: u64) {
        self.before = [self.first.weights(), self.second.weights()];
        self.first.follow(online, 1.0 - self.config.polyak);
        // Passing through the queue, `second` is one to two periods old: `lag` on average.
        if step.is_multiple_of((2 * self.config.lag).div_ceil(3)) {
            self.second.set_weights(std::mem::replace(&mut self.queued, self.first.weights()));
        }
    }
}
