//! Writing a file so that a crash leaves the old one or the new one, never a part.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// The names of unfinished files start with this.
pub const UNFINISHED: &str = ".unfinished-";

/// Replaces the file at `path` with what `write` writes, once all of that is on the disk.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // `File::create_new` gives the usual permissions, where a temporary file's are private.
        let file =
            tempfile::Builder::new().prefix(UNFINISHED).make_in(folder, |path| File::create_new(path))?;
        let mut out = BufWriter::with_capacity(1 << 20, file.as_file());
        write(&mut out)?;
        out.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        file.persist(path)?;
        // So that a power cut cannot undo the rename after a later one. Some file systems cannot sync a folder.
        #[cfg(unix)]
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
        anyhow::Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes each of a folder's files whose name is `unwanted`. Folders in it stay.
pub fn remove_files(folder: &Path, unwanted: impl Fn(&str) -> bool) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if unwanted(&entry.file_name().to_string_lossy()) && entry.file_type()?.is_file() {
            fs::remove_file(entry.path())
                .with_context(|| format!("cannot remove {}", entry.path().display()))?;
        }
    }
    Ok(())
}
