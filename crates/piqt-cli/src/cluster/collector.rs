//! The collector's process: it claims episodes, plays them with the newest weights, and pushes them.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use piqt_cluster::Role;
use piqt_core::{Ending, Seed, say};
use piqt_train::{Behaviour, Collector};

use super::run::Joined;
use crate::args::WorkerArgs;
use crate::interrupt::interrupted;

/// It claims about this long a stretch of episodes at once, since each stretch sets its environments up anew.
const STRETCH_SECONDS: f64 = 0.25;
const MOST_A_THREAD: u64 = 64;

pub fn collect(args: &WorkerArgs) -> Result<()> {
    let Some(mut joined) = Joined::new(args, Role::Collector)? else { return Ok(()) };
    let collector = Collector::new(joined.environments()?, Seed(joined.config.seed))?;
    let ((mut latest, device), config) = (joined.policy(args)?, joined.config.collect);
    let threads = rayon::current_num_threads() as u64;
    let mut stretch = threads;
    joined.member.work(&interrupted, |member, (index, pulse)| {
        let Some(count @ 1..) = member.shards[index].claim(stretch) else { return Ok(None) };
        let behaviour = if pulse.filling {
            Behaviour::Scripted
        } else {
            let Some(snapshot) = latest.get(member, Some((index, pulse))) else { return Ok(None) };
            Behaviour::exploring(snapshot, &device, config)
        };
        let (since, mut steps) = (Instant::now(), 0);
        let episodes = collector.collect(behaviour, member.numbers(count), &interrupted);
        let fitting = count as f64 * STRETCH_SECONDS / since.elapsed().as_secs_f64();
        stretch = (fitting as u64).clamp(threads, MOST_A_THREAD * threads);
        for played in episodes {
            let (episode, score) = played?;
            if episode.ending == Ending::Diverged {
                say!("the physics diverged in an episode, which is dropped");
                continue;
            }
            // Episodes can be dear, so they outwait the servers.
            while !member.push(&episode, score)? && !interrupted() {
                member.listen()?;
                sleep(Duration::from_secs_f64(STRETCH_SECONDS));
            }
            steps += episode.steps();
        }
        Ok(Some(steps))
    })
}
