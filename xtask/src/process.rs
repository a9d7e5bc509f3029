//! Running cargo and other programs.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// `cargo` with these words, in the workspace's root.
pub fn cargo(words: &str) -> Command {
    let mut command = in_root(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(words.split(' '));
    command
}

pub fn in_root(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    // `cargo run` describes xtask in these, and a build script that watches one would run again.
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// The standard output of a command that must succeed.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("{command:?} failed: {}", output.status).into())
    }
}

pub fn json(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_slice(&output(command)?)?)
}

pub fn metadata() -> Result<Value> {
    json(&mut cargo("metadata --format-version 1 --no-deps"))
}

pub fn target_folder() -> Result<PathBuf> {
    Ok(metadata()?["target_directory"].as_str().ok_or("cargo names no target folder")?.into())
}

/// Builds `piqt`, with CUDA if `args` ask for that device, and returns its path.
pub fn build_piqt(args: &[OsString]) -> Result<PathBuf> {
    let cuda =
        args.windows(2).any(|pair| pair == ["--device", "cuda"]) || args.contains(&"--device=cuda".into());
    run(cargo("build --release --package piqt-cli").args(cuda.then_some("--features=cuda")))?;
    Ok(target_folder()?.join("release/piqt").with_extension(std::env::consts::EXE_EXTENSION))
}

/// Becomes `program`, so that Ctrl-C and the exit code are its own.
pub fn hand_over(program: PathBuf, words: &[&str], args: &[OsString]) -> Result<()> {
    let mut command = Command::new(program);
    command.args(words).args(args);
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command).into());
    #[cfg(not(unix))]
    std::process::exit(command.status()?.code().unwrap_or(1))
}
