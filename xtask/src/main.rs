//! `cargo xtask`: builds `piqt` in release and forwards to it, or runs the project's checks.

#![allow(clippy::print_stderr)]

mod ci;
mod gpu_check;
#[cfg(test)]
mod layering;
mod process;

use std::process::ExitCode;

use crate::process::{Result, build_piqt, hand_over};

const USAGE: &str = "\
usage: cargo xtask COMMAND [ARGS]

  train, eval, watch, or any other of piqt's  build piqt, then run that command
  bench-cem, bench-train, bench-sim           build piqt, then run that benchmark
  gpu-check                                   doctor, benchmarks and a short training on the GPU
  ci                                          formatting, lints and every test";

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let command = args.first().and_then(|command| command.to_str()).unwrap_or_default();
    let forward = |words: &[&str]| hand_over(build_piqt(&args)?, words, &args[1..]);
    let outcome: Result<()> = match command {
        "bench-cem" | "bench-train" | "bench-sim" => forward(&command.split('-').collect::<Vec<_>>()),
        "gpu-check" => gpu_check::run(&args[1..]),
        "ci" if args.len() == 1 => ci::run(),
        "help" | "--help" | "-h" => {
            println!("{USAGE}");
            Ok(())
        }
        "" | "ci" => Err(USAGE.into()),
        _ => forward(&[command]),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}
