//! Folders that one process at a time writes in: a run's, a generator's or a study's.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use piqt_core::{UNFINISHED, write_atomically};
use serde::Serialize;

const LOCK: &str = ".lock";

/// Marks a new folder until its settings are written. Until then it holds nothing of worth.
fn starting(folder: &Path) -> PathBuf {
    folder.join(format!("{UNFINISHED}start"))
}

/// Makes the folder if it is not there, and says whether it is empty but for what a stopped piqt may leave.
pub fn make_empty(folder: &Path) -> Result<bool> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name != LOCK && !name.to_string_lossy().starts_with(UNFINISHED) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes and locks `out`, or without one the next free `runs/STEM-N`. `fill` writes what a resume needs, and then
/// the settings go in the file `name`. A folder that was stopped before that counts as empty.
pub fn create(
    out: Option<&Path>,
    stem: &str,
    (name, settings): (&str, &impl Serialize),
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<(PathBuf, File)> {
    let path = out.map_or_else(|| next_free(stem), |out| Ok(out.into()))?;
    let ensure_free = || {
        ensure!(
            make_empty(&path)? || starting(&path).exists() && !path.join(name).exists(),
            "{0} is not empty, and a run is never overwritten; choose another --out, or go on with `--resume {0}`",
            path.display()
        );
        Ok(())
    };
    let lock = ensure_free().and_then(|()| take_lock(&path))?;
    // Another process may have finished starting meanwhile.
    ensure_free()?;
    File::create(starting(&path))?;
    fill(&path)?;
    write_atomically(&path.join(name), |out| Ok(out.write_all(toml::to_string(settings)?.as_bytes())?))?;
    sweep(&path)?;
    Ok((path, lock))
}

/// The file `name` that [`create`] wrote. `kind` says whose folder this should be.
pub fn settings(folder: &Path, name: &str, kind: &str) -> Result<PathBuf> {
    let file = folder.join(name);
    ensure!(
        file.is_file() || !starting(folder).exists(),
        "{} was stopped before it began; start it again with the same --out",
        folder.display()
    );
    ensure!(file.is_file(), "{} is not a {kind} folder: it has no {name}", folder.display());
    Ok(file)
}

/// Keeps other processes from training in `folder` until it is dropped, and clears what a crash left half written.
pub fn lock(folder: &Path) -> Result<File> {
    let lock = take_lock(folder)?;
    sweep(folder).map(|()| lock)
}

fn take_lock(folder: &Path) -> Result<File> {
    let lock =
        File::create(folder.join(LOCK)).with_context(|| format!("cannot write in {}", folder.display()))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("another piqt is training in {}; stop it first", folder.display())
        }
        other => other.map(|()| lock).with_context(|| format!("cannot lock {}", folder.display())),
    }
}

fn sweep(folder: &Path) -> Result<()> {
    piqt_core::remove_files(folder, |name| name.starts_with(UNFINISHED))
}

fn next_free(stem: &str) -> Result<PathBuf> {
    fs::create_dir_all("runs").context("cannot create the folder `runs` here; pass --out")?;
    let mut number = 0;
    loop {
        number += 1;
        let path = Path::new("runs").join(format!("{stem}-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => return made.map(|()| path).context("cannot create a folder in `runs`; pass --out"),
        }
    }
}
