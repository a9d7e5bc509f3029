//! Runs the `piqt` binary in a folder of its own.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// An empty working folder.
pub struct Desk(pub TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One with a short run in `run`.
    pub fn trained() -> Self {
        let desk = Self::new();
        desk.ok("train --preset debug --steps 20 --device cpu --out run --set run.log_seconds=0");
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_piqt-under-test"));
        command.args(words.split(' ')).current_dir(self.0.path()).env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        succeeded(self.command(words).output().unwrap())
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{words} --json"))).unwrap()
    }

    /// The command exits 2 with one message, which holds `cause`.
    #[track_caller]
    pub fn refused(&self, words: &str, cause: &str) {
        let Output { status, stdout, stderr } = self.command(words).output().unwrap();
        let said = String::from_utf8_lossy(&stderr);
        assert_eq!((status.code(), stdout.len()), (Some(2), 0), "`{words}` said: {said}");
        let message = said.split_once("error: ").map_or("", |(_, message)| message);
        assert!(message.contains(cause) && !said.contains("panicked"), "`{words}` said: {said}");
    }

    pub fn metrics(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.path("run/metrics.jsonl")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}{stderr}");
    stdout.into()
}
