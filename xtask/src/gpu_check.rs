//! `cargo xtask gpu-check`: all that the docs say of a GPU, measured with one binary.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::process::{self, Result, build_piqt, json, output};

const USAGE: &str = "\
usage: cargo xtask gpu-check [--binary PIQT] [--device gpu|cuda|cpu] [--only NETWORK] [--minutes M] [--out FOLDER]

Runs from the workspace's root. The peer needs PyTorch in $PIQT_PYTHON, or else in python3.";

pub fn run(args: &[OsString]) -> Result<()> {
    let (mut binary, mut out) = (None, PathBuf::from(format!("runs/gpu-check-{}", std::process::id())));
    let [mut device, mut only, mut minutes] = ["gpu", "", "2"].map(OsString::from);
    for pair in args.chunks(2) {
        match (pair[0].to_str(), pair.get(1).cloned()) {
            (Some("--binary"), Some(value)) => binary = Some(PathBuf::from(value)),
            (Some("--out"), Some(value)) => out = value.into(),
            (Some("--device"), Some(value)) => device = value,
            (Some("--only"), Some(value)) => only = value,
            (Some("--minutes"), Some(value)) => minutes = value,
            _ => return Err(USAGE.into()),
        }
    }
    let binary = binary.map_or_else(|| build_piqt(args), Ok)?;
    let piqt = |words: &str| {
        let mut command = Command::new(&binary);
        command.args(words.split(' ')).arg("--device").arg(&device);
        command
    };
    std::fs::create_dir_all(&out)?;

    let doctor =
        json(&mut piqt("doctor --json")).map_err(|error| format!("{error}; `piqt doctor` shows why"))?;
    let checks = doctor["checks"].as_array().map_or(0, Vec::len);
    println!("{}: all {checks} checks of `piqt doctor` pass.\n", text(&doctor["name"]));
    println!("| case | path | piqt, ms | PyTorch, ms | speed-up |\n|---|---|---|---|---|");
    for benchmark in ["cem", "train"] {
        let path = out.join(format!("{benchmark}.json"));
        std::fs::write(&path, output(piqt(&format!("bench {benchmark} --json")).arg("--only").arg(&only))?)?;
        print_rows(&beside_peer(&path)?);
    }

    let run = out.join("run");
    output(piqt("train").arg("--minutes").arg(&minutes).arg("--out").arg(&run))?;
    let log = std::fs::read_to_string(run.join("metrics.jsonl"))?;
    let last: Value = serde_json::from_str(log.lines().last().unwrap_or_default())?;
    let success = 100.0 * number(&last["eval_success"]);
    println!("\nTraining for {} minutes: {} steps, {success:.1}% success.", minutes.display(), last["step"]);
    Ok(())
}

/// The report with PyTorch's times added or, if the peer cannot run here, as it was.
fn beside_peer(report: &Path) -> Result<Value> {
    let mut peer = Command::new(std::env::var_os("PIQT_PYTHON").unwrap_or("python3".into()));
    peer.args(["benches/torch_peer.py", "--compile", "--json"]).stdin(File::open(report)?);
    process::json(&mut peer).or_else(|error| {
        eprintln!("no times from PyTorch: {error}");
        Ok(serde_json::from_reader(File::open(report)?)?)
    })
}

fn print_rows(report: &Value) {
    for case in report["cases"].as_array().into_iter().flatten() {
        let ms = number(&case["ms"]);
        let peer = case["speedup"]
            .as_f64()
            .map_or("not measured | ".into(), |speedup| format!("{:.3} | {speedup:.1}x", ms * speedup));
        println!("| `{}` | `{}` | {ms:.3} | {peer} |", text(&case["name"]), text(&case["path"]));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}
