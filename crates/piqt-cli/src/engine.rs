//! What moves a run on: the roles in this process, or a cluster's.

use anyhow::Result;
use piqt_core::Split;
use piqt_train::{Evaluation, Round, Trainer};

use crate::place::Place;
use crate::run_folder::{RunFolder, checkpoint};

pub type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

pub trait Engine {
    /// Takes on the checkpoint of a `resumed` run.
    fn begin(
        &mut self,
        trainer: &mut Trainer,
        place: Option<&Place>,
        folder: &RunFolder,
        resumed: bool,
    ) -> Result<()>;

    /// The words after `piqt` that start this kind of engine.
    fn command(&self) -> String {
        "train".into()
    }

    /// As [`Trainer::round`].
    fn round(&mut self, trainer: &mut Trainer, steps: u64, episodes: u64, stop: Stop) -> Result<Round>;

    /// Any evaluation for the log, with its step, after a round that began at step `before`.
    fn evaluation(&mut self, trainer: &Trainer, before: u64, stop: Stop)
    -> Result<Option<(u64, Evaluation)>>;

    fn replay_bytes(&mut self, trainer: &Trainer) -> u64;

    fn save(&mut self, trainer: &mut Trainer, folder: &RunFolder) -> Result<()>;

    /// No round follows. `finished` is whether the budget is spent.
    fn end(&mut self, _finished: bool) {}
}

pub struct OneProcess;

impl Engine for OneProcess {
    fn begin(
        &mut self,
        trainer: &mut Trainer,
        _: Option<&Place>,
        folder: &RunFolder,
        resumed: bool,
    ) -> Result<()> {
        if resumed { trainer.restore(&checkpoint(&folder.path)) } else { Ok(()) }
    }

    fn round(&mut self, trainer: &mut Trainer, steps: u64, episodes: u64, stop: Stop) -> Result<Round> {
        trainer.round(steps, episodes, &stop)
    }

    fn evaluation(
        &mut self,
        trainer: &Trainer,
        before: u64,
        stop: Stop,
    ) -> Result<Option<(u64, Evaluation)>> {
        let (run, step) = (trainer.config.run, trainer.counters.step);
        if step.checked_div(run.eval_steps) <= before.checked_div(run.eval_steps) {
            return Ok(None);
        }
        Ok(trainer.evaluate(Split::Train, run.eval_episodes, stop)?.map(|evaluation| (step, evaluation)))
    }

    fn replay_bytes(&mut self, trainer: &Trainer) -> u64 {
        trainer.replay.bytes() as u64
    }

    fn save(&mut self, trainer: &mut Trainer, folder: &RunFolder) -> Result<()> {
        folder.save(trainer)
    }
}
