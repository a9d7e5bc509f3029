//! The evaluator's process: it measures the policy every `run.eval_steps`, and the learner logs the result.

use anyhow::{Result, ensure};
use piqt_cluster::Role;
use piqt_core::{Seed, Split};
use piqt_train::Behaviour;

use super::run::Joined;
use crate::args::WorkerArgs;
use crate::interrupt::interrupted;

pub fn evaluate(args: &WorkerArgs) -> Result<()> {
    let Some(mut joined) = Joined::new(args, Role::Evaluator)? else { return Ok(()) };
    let (run, seed) = (joined.config.run, Seed(joined.config.seed));
    ensure!(run.eval_steps > 0, "the run has run.eval_steps=0, so there is nothing for an evaluator to do");
    let (make_env, (mut latest, device), mut period) = (joined.environments()?, joined.policy(args)?, 0);
    joined.member.work(&interrupted, |member, heard @ (_, pulse)| {
        // A learner that resumes may go back to an earlier period.
        let now = pulse.versions[0].step / run.eval_steps;
        if now <= std::mem::replace(&mut period, now) {
            return Ok(None);
        }
        let Some(snapshot) = latest.get(member, Some(heard)) else { return Ok(None) };
        let behaviour = Behaviour::greedy(snapshot, &device);
        let evaluation =
            piqt_train::evaluate(&*make_env, behaviour, Split::Train, run.eval_episodes, seed, &interrupted)?;
        let Some(evaluation) = evaluation else { return Ok(None) };
        let bytes = serde_json::to_vec(&(snapshot.info.step, &evaluation))?;
        member.shards.iter_mut().find_map(|shard| shard.send_evaluation(&bytes));
        Ok(Some((evaluation.mean_steps * evaluation.episodes as f64) as usize))
    })
}
