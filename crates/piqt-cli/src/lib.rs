//! The `piqt` command: arguments, configuration, progress and reports.

mod args;
mod canvas;
mod clip;
pub mod cluster;
pub mod commander;
mod commands;
pub mod config;
mod detected;
mod device;
mod engine;
mod exhibits;
mod folder;
mod interrupt;
mod log;
mod measure;
mod photo;
mod place;
mod player;
mod progress;
mod report;
pub mod run_folder;
mod sim2real;
mod stored;
mod study;
mod supply;
mod tensorboard;
mod training;
pub mod workloads;
pub mod world;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use clap::Parser;
use piqt_core::say;

use crate::args::{Cli, ClusterCommand, Command, Sim2realCommand};

/// Runs the command line. Anything that the user can put right is one message and exit code 2.
/// `launcher` is the program and arguments that start piqt again.
pub fn main(arguments: impl IntoIterator<Item = OsString>, launcher: Vec<OsString>) -> u8 {
    run(Cli::parse_from(arguments), launcher).unwrap_or_else(|error| {
        // A reader such as `head` may stop early.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return 0;
        }
        say!("error: {error:#}");
        2
    })
}

fn run(mut cli: Cli, launcher: Vec<OsString>) -> Result<u8> {
    if let Command::Cluster(ClusterCommand::Up(args)) = &cli.command {
        // The workers take a core each.
        let cores = u16::try_from(std::thread::available_parallelism()?.get())?;
        cli.threads.get_or_insert(cores.saturating_sub(args.collectors + args.updaters).max(1));
    }
    // The main thread is one of the pool's, so there are never more busy threads than asked for. A
    // server's only waits for connections.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(cli.threads.map_or(0, usize::from));
    if matches!(cli.command, Command::Serve(_)) { pool } else { pool.use_current_thread() }.build_global()?;
    match cli.command {
        Command::Train(args) => commands::train(args)?,
        Command::Eval(args) => commands::eval(args)?,
        Command::Watch(args) => commands::watch(args)?,
        Command::Study(args) => commands::study(args)?,
        Command::Report(args) => commands::report(args)?,
        Command::Probe(args) => commands::probe(args)?,
        Command::Cluster(command) => commands::cluster(command, launcher)?,
        Command::Dataset(command) => commands::dataset(command)?,
        Command::Serve(args) => commands::serve(args)?,
        Command::Export(args) => commands::export(&args)?,
        Command::Locate(args) => commands::locate(&args)?,
        Command::Read(args) => commands::read(&args)?,
        Command::Sim2real(Sim2realCommand::Train(args)) => sim2real::train(&args)?,
        Command::Sim2real(Sim2realCommand::Photos(args)) => sim2real::write_photos(&args)?,
        Command::Tasks(args) => commands::tasks(args)?,
        Command::Embed(args) => commands::embed(args)?,
        Command::Settings => print(false, &(), commands::settings()?)?,
        Command::Completions(args) => commands::completions(&args)?,
        Command::Bench(args) => commands::bench(args)?,
        Command::Doctor(args) => return commands::doctor(args),
    }
    Ok(0)
}

/// Prints a command's result on standard output: `value` as JSON, or else `text`.
fn print(json: bool, value: &impl serde::Serialize, text: impl std::fmt::Display) -> Result<()> {
    let output = if json { serde_json::to_string(value)? } else { text.to_string() };
    Ok(writeln!(std::io::stdout(), "{output}")?)
}
