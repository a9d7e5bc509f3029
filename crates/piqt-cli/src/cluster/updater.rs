//! The Bellman updater's process: it draws transitions from a shard, labels them, and queues them there.

use anyhow::Result;
use burn::tensor::Tensor;
use piqt_cluster::{Label, Role, Sampler};
use piqt_core::Seed;
use piqt_model::matrix;
use piqt_train::{Batch, PolicyInfo, Updater};

use super::run::Joined;
use crate::args::WorkerArgs;
use crate::interrupt::interrupted;

pub fn update(args: &WorkerArgs) -> Result<()> {
    let Some(joined) = Joined::new(args, Role::Updater)? else { return Ok(()) };
    let (device, Joined { mut member, config, .. }) = (joined.device(args)?, joined);
    let (info, layout) =
        (PolicyInfo::new(&config, &member.manifest.interface, 0), member.manifest.layout.clone());
    let (architecture, count) = (info.architecture()?, info.weights()?);
    let mut updater = Updater::new(&architecture, &config, Tensor::zeros([count], &device));
    let mut sampler =
        Sampler::new(member.shards.len(), layout.clone(), config.shares(), config.replay.own_examples);
    let rng = &mut Seed(config.seed).stream(piqt_core::Role::Learning, member.numbers(1).start);
    let mut versions = [None; 2];
    member.work(&interrupted, |member, heard @ (_, pulse)| {
        if pulse.filling {
            return Ok(None);
        }
        let Some(index) = sampler.choose(&mut member.shards, pulse.queue, rng) else { return Ok(None) };
        for (which, network) in [&mut updater.first, &mut updater.second].into_iter().enumerate() {
            if let Some(weights) = member.pull(heard, which, versions[which], count) {
                network.set_weights(matrix(weights.values, 1, &device).flatten(0, 1));
                versions[which] = Some(weights.version);
            }
        }
        let [Some(version), Some(_)] = versions else { return Ok(None) };
        let Some(drawn) = sampler.draw(index, &mut member.shards[index], rng) else { return Ok(None) };
        let rows = Vec::from_iter(drawn.excerpts.iter().map(|excerpt| layout.row(excerpt)));
        let batch = Batch::of_rows(&rows, drawn.examples, &architecture.preprocessor, &config, rng);
        let label = Label { step: version.step, bytes: updater.label(batch, rng).to_bytes()? };
        Ok(member.shards[index].offer(label, pulse.queue).map(|()| rows.len()))
    })
}
