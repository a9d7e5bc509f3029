//! The learner: the online network, its losses and its optimiser. Only here is there autodiff.

use anyhow::Result;
use burn::tensor::activation::sigmoid;
use burn::tensor::{Device, Tensor};
use piqt_algo::{Ceb, CebTerms, bellman_loss, foresight_loss, ranking_loss};
use piqt_core::{Role, Seed};
use piqt_kernels::{Input, Kernels};
use piqt_model::{Agent, Architecture, Pass, matrix, weights};

use crate::config::{Config, RankingConfig, decay};
use crate::optimizer::Optimizer;
use crate::to_host;
use crate::updater::Labelled;

/// One pass's losses. They stay on the device until someone asks.
pub struct Losses {
    pub total: Tensor<1>,
    logits: Tensor<1>,
    targets: Tensor<1>,
    bellman: Tensor<1>,
    ranking: Option<Tensor<1>>,
    foresight: Option<Tensor<1>>,
    ceb: Option<CebTerms>,
}

impl Losses {
    /// Named batch means, in one read from the device.
    pub fn read(self) -> Result<Vec<(&'static str, f64)>> {
        let q = sigmoid(self.logits.without_autodiff());
        let td_error = (q.clone() - self.targets).abs();
        let mut values =
            vec![("loss", self.total), ("bellman_loss", self.bellman), ("q", q), ("td_error", td_error)];
        values.extend(self.ranking.map(|loss| ("ranking_loss", loss)));
        values.extend(self.foresight.map(|loss| ("foresight_loss", loss)));
        if let Some(ceb) = self.ceb {
            values.push(("predictive_information_shuffled", ceb.shuffled_information()));
            values.extend([
                ("predictive_information", ceb.information),
                ("ceb_loss", ceb.loss),
                ("ceb_residual", ceb.residual),
            ]);
        }
        let (names, means): (Vec<_>, _) =
            values.into_iter().map(|(name, rows)| (name, rows.without_autodiff().mean())).unzip();
        Ok(names.into_iter().zip(to_host(Tensor::cat(means, 0))?.into_iter().map(f64::from)).collect())
    }
}

pub struct Learner {
    pub agent: Agent,
    pub(crate) optimizer: Optimizer,
    /// Gradient steps taken.
    pub step: u64,
    /// The Q-network's share of the weights, at their front.
    q_weights: usize,
    /// The weight decay of each weight, if there is any.
    decays: Option<Tensor<1>>,
    ceb: Ceb,
    ceb_weight: f64,
    ranking: RankingConfig,
    foresight_weight: f64,
    batch_norm_decay: f64,
}

impl Learner {
    pub fn new(architecture: &Architecture, config: &Config, device: &Device) -> Self {
        let agent = Agent::new(
            architecture,
            &mut Seed(config.seed).stream(Role::Weights, 0),
            &device.clone().autodiff(),
        );
        let decays = (config.learner.weight_decay > 0.0).then(|| {
            let of = |entry: weights::Entry| {
                vec![f32::from(entry.is_matrix()) * config.learner.weight_decay as f32; entry.values()]
            };
            matrix(weights::layout(&agent).into_iter().flat_map(of).collect(), 1, device).flatten(0, 1)
        });
        Self {
            optimizer: Optimizer::new(config.learner, &weights::flatten(&agent)),
            step: 0,
            q_weights: weights::layout(&agent.q).iter().map(weights::Entry::values).sum(),
            decays,
            ceb: Ceb::new(config.model.ceb_dim, config.ceb.kappa_e, config.ceb.kappa_b, config.ceb.beta),
            ceb_weight: config.ceb.weight,
            ranking: config.ranking,
            foresight_weight: config.foresight.weight,
            batch_norm_decay: config.model.batch_norm_decay,
            agent,
        }
    }

    pub fn losses(&self, batch: Labelled, pass: &mut Pass) -> Losses {
        let (q, states) = (&self.agent.q, batch.states);
        let features = q.encode(&states, pass);
        let representations = q.represent(features.clone(), states.state.clone(), batch.actions, pass);
        let logits = q.logits(representations.clone(), pass);
        let bellman = bellman_loss(logits.clone(), batch.targets.clone());
        let mut each = bellman.clone();

        let ceb = batch.future.map(|(future, noise)| {
            let past = self.agent.past.forward_rows(representations.flatten(1, 3), pass);
            let terms = self.ceb.terms(past, self.agent.future.forward_rows(future, pass), noise);
            each = each.clone() + terms.loss.clone() * self.ceb_weight;
            terms
        });
        let mut total = each.mean();

        let foresight = batch.changes.zip(self.agent.foresight.as_ref()).map(|(changes, head)| {
            let foreseen = head.forward(Input::Maps(features.clone().narrow(0, 0, changes.dims()[0])), pass);
            let loss = foresight_loss(foreseen.flatten(1, 3), changes).mean();
            total = total.clone() + loss.clone() * self.foresight_weight;
            loss
        });
        let ranking = batch.ranked.map(|actions| {
            let rows = actions.dims()[0];
            let scores = q.score(features.narrow(0, 0, rows), states.state.narrow(0, 0, rows), actions, pass);
            let loss = ranking_loss(scores, self.ranking.sharpness as f32).mean();
            total = total.clone()
                + loss.clone() * (self.ranking.weight * decay(self.step, self.ranking.fade_steps));
            loss
        });
        Losses { total, logits, targets: batch.targets, bellman, ranking, foresight, ceb }
    }

    /// One forward and backward pass, which also moves batch norm's running statistics.
    pub fn gradient(&mut self, batch: Labelled, kernels: Kernels) -> (Tensor<1>, Losses) {
        let mut pass = Pass::training(kernels);
        let losses = self.losses(batch, &mut pass);
        let gradient = weights::flatten_gradients(&self.agent, &losses.total.backward());
        pass.update_statistics(&mut self.agent, self.batch_norm_decay);
        (gradient, losses)
    }

    /// Takes a gradient step, and returns the Q-network's new weights.
    pub fn update(&mut self, mut gradient: Tensor<1>) -> Tensor<1> {
        let old = weights::flatten(&self.agent);
        if let Some(decays) = &self.decays {
            gradient = gradient + old.clone() * decays.clone();
        }
        let new = self.optimizer.step(old, gradient, self.step);
        weights::assign(&mut self.agent, &new);
        self.step += 1;
        new.narrow(0, 0, self.q_weights)
    }
}
