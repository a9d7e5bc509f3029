//! The learner: the online network, its losses and its optimiser. Only here is there autodiff.

use burn::tensor::{Device, Tensor};
use piqt_algo::{Ceb, bellman_loss, foresight_loss, ranking_loss};
use piqt_core::{Role, Seed};
use piqt_kernels::{Input, Kernels};
use piqt_model::{Agent, Architecture, Pass, matrix, weights};

use crate::config::{Config, RankingConfig, decay};
use crate::losses::{BELLMAN, Losses};
use crate::optimizer::Optimizer;
use crate::updater::Labelled;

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

    /// `agent` is the learner's own, or a copy of it outside autodiff.
    pub(crate) fn losses(&self, agent: &Agent, batch: Labelled, pass: &mut Pass) -> Losses {
        let (q, states) = (&agent.q, batch.states);
        let features = q.encode(&states, pass);
        let representations = q.represent(features.clone(), states.state.clone(), batch.actions, pass);
        let logits = q.logits(representations.clone(), pass);
        let mut losses = Losses::new(logits.clone(), batch.targets.clone());
        losses.add(BELLMAN, 1.0, bellman_loss(logits, batch.targets));

        if let Some((future, noise)) = batch.future {
            let past = agent.past.forward_rows(representations.flatten(1, 3), pass);
            let terms = self.ceb.terms(past, agent.future.forward_rows(future, pass), noise);
            losses.add("ceb", self.ceb_weight, terms.loss.clone());
            losses.ceb = Some(terms);
        }
        if let Some((changes, head)) = batch.changes.zip(agent.foresight.as_ref()) {
            let foreseen = head.forward(Input::Maps(features.clone().narrow(0, 0, changes.dims()[0])), pass);
            losses.add("foresight", self.foresight_weight, foresight_loss(foreseen.flatten(1, 3), changes));
        }
        if let Some(actions) = batch.ranked {
            let rows = actions.dims()[0];
            let scores = q.score(features.narrow(0, 0, rows), states.state.narrow(0, 0, rows), actions, pass);
            let weight = self.ranking.weight * decay(self.step, self.ranking.fade_steps);
            losses.add("ranking", weight, ranking_loss(scores, self.ranking.sharpness as f32));
        }
        losses
    }

    /// One forward and backward pass, which also moves batch norm's running statistics.
    pub fn gradient(&mut self, batch: Labelled, kernels: Kernels) -> (Tensor<1>, Losses) {
        let mut pass = Pass::training(kernels);
        let losses = self.losses(&self.agent, batch, &mut pass);
        let gradient = weights::flatten_gradients(&self.agent, &losses.total().backward());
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
