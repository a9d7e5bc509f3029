//! The arguments of `piqt cluster`.

use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};

use super::{DeviceArg, EncoderArg, PlaceArgs, TrainArgs};

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Start servers and every role on this machine, train, and stop them
    Up(UpArgs),
    /// Start or resume a run on the servers, and take its gradient steps
    Learner(LearnerArgs),
    /// Play episodes for a run, or stream a dataset in
    Collector(CollectorArgs),
    /// Label a run's transitions for its learner
    Updater(WorkerArgs),
    /// Measure a run's policy every run.eval_steps, for its log
    Evaluator(WorkerArgs),
    /// Show each role's rate, the queues and the bottleneck
    Status(StatusArgs),
    /// Remove a run from the servers; its folder stays
    Clear(ServerArgs),
}

#[derive(Args)]
pub struct ServerArgs {
    /// Such as redis://HOST:6379, or rediss:// for TLS. $PIQT_REDIS_PASSWORD is for any without a password [default: $PIQT_REDIS]
    #[arg(long, value_name = "URL[,URL...]")]
    pub redis: Option<String>,
    /// What the run is called on the servers
    #[arg(long, value_name = "NAME", default_value = crate::cluster::RUN)]
    pub run: String,
}

#[derive(Args, Clone, Copy)]
pub struct LeadArgs {
    /// The most labelled batches that wait on each server
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub queue: u32,
    /// Drop a label whose networks are more than this many gradient steps old
    #[arg(long, value_name = "STEPS", default_value_t = 200, value_parser = value_parser!(u64).range(1..))]
    pub staleness: u64,
    /// Leave the replay out of checkpoints, where it is too large to pass through the learner
    #[arg(long)]
    pub no_replay: bool,
}

#[derive(Args)]
pub struct LearnerArgs {
    #[command(flatten)]
    pub servers: ServerArgs,
    #[command(flatten)]
    pub lead: LeadArgs,
    #[command(flatten)]
    pub train: TrainArgs,
}

#[derive(Args)]
pub struct UpArgs {
    /// Processes that play episodes
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub collectors: u16,
    /// Processes that label transitions
    #[arg(long, value_name = "M", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub updaters: u16,
    /// Servers to spread the replay over
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = value_parser!(u16).range(1..=64))]
    pub shards: u16,
    #[command(flatten)]
    pub lead: LeadArgs,
    #[command(flatten)]
    pub train: TrainArgs,
}

/// A worker takes its settings from the run. Any that it is given must agree with them.
#[derive(Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    pub servers: ServerArgs,
    #[command(flatten)]
    pub place: PlaceArgs,
    /// Settings that the run must have
    #[arg(long, value_name = "FILE.toml")]
    pub config: Option<PathBuf>,
    /// One setting that the run must have
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Where the networks run
    #[arg(long, default_value = "auto")]
    pub device: DeviceArg,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Args)]
pub struct CollectorArgs {
    #[command(flatten)]
    pub worker: WorkerArgs,
    /// Stream these logged episodes, and play none
    #[arg(long, value_name = "PATH")]
    pub dataset: Option<PathBuf>,
    /// Each of the dataset's episodes ends in success
    #[arg(long, requires = "dataset")]
    pub demonstrations: bool,
}

#[derive(Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub servers: ServerArgs,
    /// Print the status as JSON
    #[arg(long)]
    pub json: bool,
}
