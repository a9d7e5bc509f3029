//! The learner's step: sample, label, losses, update, lag.

use burn::tensor::{Device, Tensor};
use piqt_core::{Role, Seed, Stream};
use piqt_kernels::{Kernels, is_cpu};
use piqt_model::{Architecture, weights};

use crate::batch::Batch;
use crate::config::Config;
use crate::learner::Learner;
use crate::losses::Losses;
use crate::updater::Updater;

/// A learner and the updater that feeds it, on one device.
pub struct Learning {
    pub learner: Learner,
    pub updater: Updater,
    seed: Seed,
    passes: u64,
    on_cpu: bool,
}

impl Learning {
    pub fn new(architecture: &Architecture, config: &Config, device: &Device) -> Self {
        let learner = Learner::new(architecture, config, device);
        let updater = Updater::new(architecture, config, weights::flatten(&learner.agent.q));
        Self {
            learner,
            updater,
            seed: Seed(config.seed),
            passes: config.learner.passes() as u64,
            on_cpu: is_cpu(device),
        }
    }

    /// Takes up to `steps` gradient steps, fewer if `stop` says so, and returns the last losses.
    ///
    /// The updater labels the next batch while the learner works on this one, so a label may be one
    /// step behind the lagged networks, as in the paper's asynchronous system.
    pub fn run(
        &mut self,
        steps: u64,
        sample: &(impl Fn(&mut Stream) -> Batch + Sync),
        stop: &(impl Fn() -> bool + Sync),
    ) -> Option<Losses> {
        let Self { learner, updater, seed, passes, on_cpu } = self;
        let label = |updater: &Updater, pass: u64| {
            let rng = &mut seed.stream(Role::Learning, pass);
            updater.label(sample(rng), rng)
        };
        let (first, end) = (learner.step * *passes, (learner.step + steps) * *passes);
        let (mut next, mut sum, mut last) = (Some(label(updater, first)), None::<Tensor<1>>, None);
        for pass in first + 1..=end {
            let Some(batch) = next.take() else { break };
            let learn = || {
                let (gradient, losses) = learner.gradient(batch, Kernels::Tuned);
                last = Some(losses);
                sum = Some(sum.take().into_iter().fold(gradient, Tensor::add));
                let whole = sum.take_if(|_| pass.is_multiple_of(*passes))?;
                Some(learner.update(whole / *passes as f32))
            };
            let label_next = || (pass < end && !stop()).then(|| label(updater, pass));
            // A GPU's queue already overlaps the two, and its streams belong to threads.
            let (online, labelled) =
                if *on_cpu { rayon::join(learn, label_next) } else { ({ learn }(), label_next()) };
            next = labelled;
            if let Some(online) = online {
                updater.follow(online, learner.step);
            }
        }
        last
    }
}
