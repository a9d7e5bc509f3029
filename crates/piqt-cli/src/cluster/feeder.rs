//! A collector of logged episodes. A dataset that fits is pushed once, and again to a server that loses it.
//! A larger one streams at `data.ratio`.

use std::path::Path;

use anyhow::{Context, Result};
use piqt_cluster::{Ring, Role};
use piqt_core::Seed;
use piqt_train::Config;
use rand::Rng;

use super::run::Joined;
use crate::args::WorkerArgs;
use crate::interrupt::interrupted;
use crate::supply;

pub fn feed(args: &WorkerArgs, dataset: &Path, demonstrations: bool) -> Result<()> {
    let Some(Joined { mut member, mut config, sentences, .. }) = Joined::new(args, Role::Feeder)? else {
        return Ok(());
    };
    config.data.demonstrations |= demonstrations;
    let config = Config {
        dataset: Some(dataset.to_str().context("the dataset's path is not Unicode")?.into()),
        ..config
    };
    let supply = supply::gather(&config, None, &sentences, Some(member.manifest.interface.clone()), None)?;
    let logged = supply.logged.expect("the configuration has a dataset");

    // Blocks are numbered on through every pass, and those before `due` are to be pushed.
    let (mut next, mut due, mut owed, mut step) = (0, 0, 0.0, None);
    // The episodes that each shard had when it last answered.
    let mut known = vec![None; member.shards.len()];
    member.work(&interrupted, |member, (_, pulse)| {
        let mut is_full = false;
        for (shard, known) in member.shards.iter_mut().zip(&mut known) {
            let held = shard.survey(Ring::Logged);
            if held.as_ref().is_some_and(|held| known.is_none_or(|known| held.episodes < known)) {
                due = next + logged.blocks() as u64;
            }
            is_full |= held.as_ref().is_some_and(|held| held.first > 0);
            *known = held.map(|held| held.episodes);
        }
        let now = pulse.versions[0].step;
        let taken = now.saturating_sub(step.replace(now).unwrap_or(now));
        owed =
            if is_full { (owed + config.data.ratio * taken as f64).min(logged.steps() as f64) } else { 0.0 };
        if if is_full { owed <= 0.0 } else { next >= due } {
            return Ok(None);
        }

        let (block, mut steps) = (logged.shuffled(Seed(config.seed), next), 0);
        // An episode has the same id and shard in every pass, so none is held twice.
        let ids = &mut Seed(logged.steps()).stream(piqt_core::Role::Reading, block as u64);
        for episode in logged.read(block)? {
            let (id, count) = (ids.next_u64(), member.shards.len());
            let shard = &mut member.shards[id as usize % count];
            if shard.holds(Ring::Logged, id) == Some(false) {
                let packed = member.manifest.layout.pack(&episode, id, None)?;
                shard.push(Ring::Logged, &packed, member.manifest.budgets[Ring::Logged as usize]);
            }
            steps += episode.steps();
        }
        (next, owed) = (next + 1, owed - steps as f64);
        Ok(Some(steps))
    })
}
