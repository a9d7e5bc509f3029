//! `piqt cluster`

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use piqt_cluster::{Cluster, Hub};
use piqt_core::say;

use super::train::train_with;
use crate::args::{ClusterCommand, CollectorArgs, ServerArgs};
use crate::cluster::{self, Crew, Leader, Status};

fn servers(args: &ServerArgs) -> Result<Cluster> {
    cluster::servers(args.redis.as_deref(), &args.run)
}

/// `launcher` is how to start piqt again.
pub fn cluster(command: ClusterCommand, launcher: Vec<OsString>) -> Result<()> {
    match command {
        ClusterCommand::Up(args) => {
            let crew = Crew::new(&args, launcher)?;
            train_with(args.train, Box::new(Leader::new(crew.cluster()?, args.lead, Some(crew))))
        }
        ClusterCommand::Learner(args) => {
            let cluster = servers(&args.servers)?;
            if args.train.resume.is_none() {
                Hub::check(&cluster, None)?;
            }
            train_with(args.train, Box::new(Leader::new(cluster, args.lead, None)))
        }
        ClusterCommand::Collector(CollectorArgs { worker, dataset: Some(dataset), demonstrations }) => {
            cluster::feed(&worker, &dataset, demonstrations)
        }
        ClusterCommand::Collector(args) => cluster::collect(&args.worker),
        ClusterCommand::Updater(args) => cluster::update(&args),
        ClusterCommand::Evaluator(args) => cluster::evaluate(&args),
        ClusterCommand::Status(args) => {
            let status = Status::read(&servers(&args.servers)?)?;
            crate::print(args.json, &status, &status)
        }
        ClusterCommand::Clear(args) => clear(&servers(&args)?),
    }
}

fn clear(cluster: &Cluster) -> Result<()> {
    let mut shards = cluster.connect()?;
    let is_live = shards.iter_mut().any(|shard| shard.pulse().is_some_and(|pulse| !pulse.finished));
    ensure!(!is_live, "`{}` has a learner at work; stop it first", cluster.run);
    for shard in &mut shards {
        let keys = shard.clear().with_context(|| format!("{} does not answer", shard.name()))?;
        say!("{}: removed {keys} keys", shard.name());
    }
    Ok(())
}
