//! Servers and workers that this process starts, and that end with it.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// Runs its arguments, and ends them once its standard input closes, which a `kill -9` of the parent does too.
const WHILE_ATTACHED: &str =
    r#"exec 3<&0; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;
const PATIENCE: Duration = Duration::from_secs(10);

/// A child in a process group of its own, so that Ctrl-C reaches only the parent.
pub struct Attached {
    command: Command,
    child: Child,
}

impl Attached {
    /// `prepare` adds the program's arguments and environment.
    pub fn start(program: impl AsRef<OsStr>, prepare: impl FnOnce(&mut Command)) -> Result<Self> {
        ensure!(cfg!(unix), "this needs Linux or macOS; on Windows, use WSL");
        let mut command = Command::new("sh");
        command.args(["-c", WHILE_ATTACHED, "sh"]).arg(program).stdin(Stdio::piped()).stdout(Stdio::null());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        prepare(&mut command);
        Ok(Self { child: command.spawn().context("cannot start `sh`")?, command })
    }

    /// Its exit code once it has ended, or -1 if a signal ended it.
    pub fn ended(&mut self) -> Option<i32> {
        self.child.try_wait().ok()?.map(|status| status.code().unwrap_or(-1))
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Kills it if it still runs, and starts it again.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        self.child = self.command.spawn()?;
        Ok(())
    }

    /// Ends it at once.
    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }

    /// Asks it to end. Dropping it waits for that.
    pub fn detach(&mut self) {
        self.child.stdin = None;
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.detach();
        let since = Instant::now();
        while self.ended().is_none() && since.elapsed() < PATIENCE {
            sleep(Duration::from_millis(10));
        }
        self.kill();
    }
}

/// A server that keeps nothing on disk.
pub struct LocalServer {
    /// It ends when this is dropped.
    pub process: Attached,
    /// How to reach it. It holds no password.
    pub url: String,
    _folder: TempDir,
}

impl LocalServer {
    /// On a socket that only this user can open.
    pub fn private() -> Result<Self> {
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = folder.prefix("piqt-").tempdir()?;
        let socket = folder.path().join("shard").to_string_lossy().into_owned();
        let is_up = || std::path::Path::new(&socket).exists();
        Self::start(folder, format!("unix://{socket}"), &["--port", "0", "--unixsocket", &socket], is_up)
    }

    /// On a free port of the loopback address, with these further options.
    pub fn on_loopback(options: &[&str]) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let (port, is_up) = (address.port().to_string(), || std::net::TcpStream::connect(address).is_ok());
        let options = [&["--bind", "127.0.0.1", "--port", &port], options].concat();
        Self::start(tempfile::tempdir()?, format!("redis://{address}"), &options, is_up)
    }

    fn start(folder: TempDir, url: String, options: &[&str], is_up: impl Fn() -> bool) -> Result<Self> {
        let is_installed = |name: &&str| Command::new(name).arg("--version").output().is_ok();
        let program = ["valkey-server", "redis-server"].into_iter().find(is_installed).context(
            "neither valkey-server nor redis-server is on the path; install one, as by `apt install redis-server` or `brew install valkey`",
        )?;
        let mut process = Attached::start(program, |command| {
            command
                .args(["--save", "", "--logfile", "log", "--dir"])
                .arg(folder.path())
                .args(options)
                .current_dir(folder.path());
        })?;
        let since = Instant::now();
        while !is_up() {
            let log = || std::fs::read_to_string(folder.path().join("log")).unwrap_or_default();
            ensure!(
                process.ended().is_none() && since.elapsed() < PATIENCE,
                "{program} did not start:\n{}",
                log()
            );
            sleep(Duration::from_millis(10));
        }
        Ok(Self { process, url, _folder: folder })
    }
}
