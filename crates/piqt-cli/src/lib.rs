//! The `piqt` command: arguments, configuration, progress and reports.

mod args;
mod clip;
mod commands;
pub mod config;
mod device;
mod log;
mod progress;
mod run_folder;
mod tensorboard;
pub mod workloads;
pub mod world;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::args::{Cli, Command};

/// Runs the command line. Anything that the user can put right is one message and exit code 2.
pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        // A reader such as `head` may stop early.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    // The main thread is one of the pool's, so there are never more busy threads than asked for.
    let threads = cli.threads.map_or(0, usize::from);
    rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global()?;
    match cli.command {
        Command::Train(args) => commands::train(args)?,
        Command::Eval(args) => commands::eval(args)?,
        Command::Watch(args) => commands::watch(args)?,
        Command::Tasks(args) => commands::tasks(args)?,
        Command::Embed(args) => commands::embed(args)?,
        Command::Bench(args) => commands::bench(args)?,
        Command::Doctor(args) => return commands::doctor(args),
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a command's result on standard output: `value` as JSON, or else `text`.
fn print(json: bool, value: &impl serde::Serialize, text: impl std::fmt::Display) -> Result<()> {
    let output = if json { serde_json::to_string(value)? } else { text.to_string() };
    Ok(writeln!(std::io::stdout(), "{output}")?)
}
