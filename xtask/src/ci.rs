//! `cargo xtask ci`

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::{self, Result, cargo, in_root, target_folder};

const INSTALL: &str = "pip install --quiet --disable-pip-version-check";

pub fn run() -> Result<()> {
    process::run(&mut cargo("fmt --all --check"))?;
    let python = python_with_tools()?;
    for tool in ["ruff check", "ruff format --check", "mypy"] {
        process::run(in_root(&python).arg("-m").args(tool.split(' ')))?;
    }
    // With DOCS_RS set, the CUDA backend is type-checked without downloading its compiler.
    let lints = "clippy --release --locked --workspace --all-targets --all-features -- --deny warnings";
    let checked = target_folder()?.join("lints");
    process::run(cargo(lints).env("DOCS_RS", "1").env("CARGO_TARGET_DIR", &checked))?;
    let cpu_only = "clippy --release --locked --package piqt-cli --no-default-features -- --deny warnings";
    process::run(cargo(cpu_only).env("CARGO_TARGET_DIR", &checked))?;
    let installs = ["benches/installs.py", "git", "crates", "--check"];
    process::run(in_root(&python).args(installs).env("CARGO_TARGET_DIR", &checked))?;
    process::run(cargo("test --release --locked --workspace").env("PIQT_PYTHON", &python))?;
    test_the_wheel(&python)
}

/// The wheel goes in a folder of its own, so the tests see what users get and no environment is changed.
fn test_the_wheel(python: &Path) -> Result<()> {
    let folder = target_folder()?.join("wheel");
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    let module = |words: &str| {
        let mut command = in_root(python);
        command.arg("-m").args(words.split(' '));
        command
    };
    process::run(module("maturin build --release --locked --out").arg(&folder))?;
    process::run(
        module(&format!("{INSTALL} --no-deps --no-index piqt --find-links"))
            .arg(&folder)
            .arg("--target")
            .arg(folder.join("site")),
    )?;
    process::run(
        module("pytest --quiet tests/python")
            .env("PYTHONPATH", folder.join("site"))
            .env("PIQT_PYTHON", python),
    )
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
    for packages in ["--requirement tests/requirements.txt", "--no-deps openpi-client"] {
        process::run(in_root(&python).args(format!("-m {INSTALL} {packages}").split(' ')))?;
    }
    Ok(python)
}
