//! The learner's step: sample, label, losses, update, lag.

use burn::tensor::Device;
use piqt_core::{Role, Seed, Stream};
use piqt_kernels::is_cpu;
use piqt_model::{Architecture, weights};

use crate::batch::Batch;
use crate::config::Config;
use crate::labelled::Labelled;
use crate::learner::Learner;
use crate::losses::Losses;
use crate::updater::Updater;

/// A learner and the updater that feeds it, on one device.
pub struct Learning {
    /// It owns the online network.
    pub learner: Learner,
    /// It owns the lagged ones.
    pub updater: Updater,
    seed: Seed,
    passes: u64,
    on_cpu: bool,
}

impl Learning {
    /// The lagged networks start as copies of the online one.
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
    /// step behind the lagged networks, as in the paper's asynchronous system. So is the first label if this
    /// call `goes_on` with one that was cut short.
    pub fn run(
        &mut self,
        steps: u64,
        goes_on: bool,
        sample: &(impl Fn(&mut Stream) -> Batch + Sync),
        stop: &(impl Fn() -> bool + Sync),
    ) -> Option<Losses> {
        let Self { learner, updater, seed, passes, on_cpu } = self;
        let end = learner.step + steps;
        let label = |updater: &Updater, step: u64| {
            let part = |pass| {
                let rng = &mut seed.stream(Role::Learning, pass);
                (step < end && !stop()).then(|| updater.label(sample(rng), rng))
            };
            Option::<Vec<_>>::from_iter((step * *passes..(step + 1) * *passes).map(part))
        };
        let first = |updater: &Updater| label(updater, learner.step);
        let (mut next, mut last) = (if goes_on { updater.as_before(first) } else { first(updater) }, None);
        while let Some(parts) = next {
            let after = learner.step + 1;
            let (mut learn, label_next) = (|parts| learner.learn(parts, stop), || label(updater, after));
            // A GPU's queue already overlaps the two, and a split batch is too large to hold twice.
            let (learned, labelled) = if *on_cpu && *passes == 1 {
                rayon::join(|| learn(parts), label_next)
            } else {
                (learn(parts), label_next())
            };
            let Some((online, losses)) = learned else { break };
            updater.follow(online, after);
            (next, last) = (labelled, Some(losses));
        }
        last
    }

    /// One step on transitions that another process labelled.
    pub fn step(&mut self, parts: Vec<Labelled>, stop: &(impl Fn() -> bool + Sync)) -> Option<Losses> {
        let (online, losses) = self.learner.learn(parts, stop)?;
        self.updater.follow(online, self.learner.step);
        Some(losses)
    }
}
