//! The learner: the online network and its optimiser. Only here is there autodiff.

use burn::module::Module;
use burn::tensor::{Device, Tensor};
use piqt_core::{Role, Seed};
use piqt_kernels::Kernels;
use piqt_model::{Agent, Architecture, Pass, matrix, weights};

use crate::config::Config;
use crate::labelled::Labelled;
use crate::losses::Losses;
use crate::objective::{Objective, Part};
use crate::optimizer::Optimizer;

/// The online network and its optimiser.
pub struct Learner {
    /// The Q-network and the auxiliary losses' heads.
    pub agent: Agent,
    pub(crate) optimizer: Optimizer,
    /// Gradient steps taken.
    pub step: u64,
    /// The Q-network's share of the weights, at their front.
    q_weights: usize,
    /// The weight decay of each weight, if there is any.
    decays: Option<Tensor<1>>,
    objective: Objective,
    device: Device,
    /// Further devices, which share a step's passes.
    pub helpers: Vec<Device>,
    batch_norm_decay: f64,
}

impl Learner {
    /// The run's seed decides the initial weights.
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
            objective: Objective::new(config, &architecture.spec),
            batch_norm_decay: config.model.batch_norm_decay,
            device: device.clone(),
            helpers: Vec::new(),
            agent,
        }
    }

    /// `agent` is the learner's own, or a copy of it outside autodiff.
    pub(crate) fn losses(&self, agent: &Agent, batch: Labelled, pass: &mut Pass) -> Losses {
        self.objective.losses(agent, &self.device, batch.into(), self.step, pass)
    }

    /// The mean gradient of a step's parts, and one part's losses. Each part is a forward and backward pass on
    /// one of the devices, with every future of the step as its negatives. `None` if `stop` cut it short.
    pub fn gradient(
        &mut self,
        parts: Vec<Labelled>,
        kernels: Kernels,
        stop: &(impl Fn() -> bool + Sync),
    ) -> Option<(Tensor<1>, Losses)> {
        let Self { agent, objective, device, helpers, step, batch_norm_decay, .. } = self;
        let futures = Option::<Vec<_>>::from_iter(parts.iter().map(|part| part.future.clone()));
        let (futures, count) = (futures.map(|futures| Tensor::cat(futures, 0)), parts.len());
        let mut shares = vec![Vec::new(); count.min(1 + helpers.len())];
        for (index, labelled) in parts.into_iter().enumerate() {
            let futures = futures.clone().map(|futures| (futures, index * labelled.rows()));
            shares[index % (1 + helpers.len())].push(Part { labelled, futures });
        }
        let sum = |agent: &mut Agent, device: &Device, parts: Vec<Part>| {
            let mut sum = None::<(Tensor<1>, Losses)>;
            for part in parts {
                if sum.is_some() && stop() {
                    return None;
                }
                let mut pass = Pass::training(kernels);
                let losses = objective.losses(agent, device, part, *step, &mut pass);
                let gradient = weights::flatten_gradients(agent, &losses.total().backward());
                pass.update_statistics(agent, *batch_norm_decay);
                sum = Some((sum.into_iter().fold(gradient, |own, (sum, _)| own + sum), losses));
            }
            sum
        };
        // Only the learner's own device moves batch norm's running statistics.
        let own = shares.remove(0);
        let (gradient, losses) = std::thread::scope(|scope| {
            let threads = Vec::from_iter(helpers.iter().zip(shares).map(|(helper, parts)| {
                let mut copy = agent.clone().fork(&helper.clone().autodiff());
                scope.spawn(move || Some(sum(&mut copy, helper, parts)?.0))
            }));
            let (mut gradient, losses) = sum(agent, device, own)?;
            for thread in threads {
                let theirs = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                gradient = gradient + theirs.to_device(device);
            }
            Some((gradient, losses))
        })?;
        Some((gradient / count as f32, losses))
    }

    /// `gradient`, then `update`.
    pub(crate) fn learn(
        &mut self,
        parts: Vec<Labelled>,
        stop: &(impl Fn() -> bool + Sync),
    ) -> Option<(Tensor<1>, Losses)> {
        let (gradient, losses) = self.gradient(parts, Kernels::Tuned, stop)?;
        Some((self.update(gradient), losses))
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
