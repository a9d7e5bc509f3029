//! `cargo xtask ci`

use std::path::PathBuf;
use std::process::Command;

use crate::process::{self, Result, cargo, root, target_folder};

pub fn run() -> Result<()> {
    process::run(&mut cargo("fmt --all --check"))?;
    let python = python_with_tools()?;
    for tool in ["ruff check", "ruff format --check", "mypy"] {
        process::run(Command::new(&python).arg("-m").args(tool.split(' ')).current_dir(root()))?;
    }
    // With DOCS_RS set, the CUDA backend is type-checked without downloading its compiler.
    let lints = "clippy --release --locked --workspace --all-targets --all-features -- --deny warnings";
    process::run(cargo(lints).env("DOCS_RS", "1").env("CARGO_TARGET_DIR", target_folder()?.join("lints")))?;
    process::run(cargo("test --release --locked --workspace").env("PIQT_PYTHON", python))
}

/// `$PIQT_PYTHON`, or else an environment in the target folder that has `tests/requirements.txt`.
fn python_with_tools() -> Result<PathBuf> {
    if let Some(python) = std::env::var_os("PIQT_PYTHON") {
        return Ok(python.into());
    }
    let folder = target_folder()?.join("python");
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    if !python.exists() {
        process::run(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
    }
    let install = "-m pip install --quiet --disable-pip-version-check --requirement tests/requirements.txt";
    process::run(Command::new(&python).args(install.split(' ')).current_dir(root()))?;
    Ok(python)
}
