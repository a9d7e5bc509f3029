//! One connection that never hangs, and comes back by itself.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use piqt_core::say;
use redis::{Client, Connection, ErrorKind, InfoDict, Pipeline, RedisError, RedisResult, Value};

/// A server that is silent for this long counts as lost.
const PATIENCE: Duration = Duration::from_secs(5);
const SILENT: &str = "it does not answer";
const RETRY: Duration = Duration::from_millis(500);
/// A server may close a connection that is idle for this long.
const IDLE: Duration = Duration::from_secs(1);

enum Link {
    Unopened,
    Up(Box<Connection>),
    /// A thread is trying to fill this, so that a lost server costs its users no time.
    Down(Arc<Mutex<Option<Connection>>>),
}

pub(crate) enum Fault {
    Lost,
    /// It is at its `maxmemory`.
    Full,
}

/// A large value that takes the place of one command's last, empty argument. It is sent from where it lies:
/// a `Pipeline` would copy it twice, and a server that learns its length first does not copy it either.
#[derive(Clone, Copy)]
pub(crate) struct Payload<'a> {
    pub command: usize,
    pub bytes: &'a [u8],
}

/// What a server says of itself.
pub struct Load {
    /// In bytes.
    pub memory: u64,
    /// Open connections.
    pub clients: u64,
    /// Since it started.
    pub cpu_seconds: f64,
}

pub(crate) struct Server {
    client: Client,
    link: Link,
    used: Instant,
    /// Whether to keep quiet about losing it, because another connection of this process tells.
    pub quiet: bool,
    /// Whether there has been a fault since the last request that succeeded.
    told: bool,
}

fn info(connection: &mut Connection) -> RedisResult<InfoDict> {
    redis::cmd("INFO").query(connection)
}

fn connect(client: &Client) -> Result<Connection> {
    let mut connection = client.get_connection_with_timeout(PATIENCE)?;
    connection.set_read_timeout(Some(PATIENCE))?;
    connection.set_write_timeout(Some(PATIENCE))?;
    let info = info(&mut connection).map_err(|error| match error.code() {
        Some("NOAUTH") => anyhow!("it needs a password; put it in the URL or in PIQT_REDIS_PASSWORD"),
        _ => error.into(),
    })?;
    let text = |key| info.get::<String>(key).unwrap_or_default();
    let (version, policy) = (text("redis_version"), text("maxmemory_policy"));
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    ensure!(major >= Some(7), "it is version {version}, and piqt needs 7.0 or later");
    ensure!(
        text("cluster_enabled") != "1",
        "it is in cluster mode; piqt shards by itself, over plain servers"
    );
    ensure!(
        text("maxmemory") == "0" || !policy.starts_with("allkeys"),
        "its maxmemory-policy is {policy}, which could evict the weights; set it to noeviction"
    );
    Ok(connection)
}

fn send(connection: &mut Connection, commands: &Pipeline, payload: Option<Payload>) -> RedisResult<()> {
    let mut request = Vec::new();
    for (index, command) in commands.cmd_iter().enumerate() {
        command.write_packed_command(&mut request);
        if let Some(Payload { bytes, .. }) = payload.filter(|payload| payload.command == index) {
            let head = request.strip_suffix(b"$0\r\n\r\n").expect("the last argument is empty");
            connection.send_packed_command(&[head, format!("${}\r\n", bytes.len()).as_bytes()].concat())?;
            connection.send_packed_command(bytes)?;
            request = b"\r\n".into();
        }
    }
    connection.send_packed_command(&request)
}

impl Server {
    pub fn new(client: Client) -> Self {
        Self { client, link: Link::Unopened, used: Instant::now(), quiet: false, told: false }
    }

    /// Its host and port, or its socket.
    pub fn name(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    pub fn open(&mut self) -> Result<()> {
        match connect(&self.client) {
            Ok(connection) => self.link = Link::Up(connection.into()),
            Err(error) => {
                let is_absent = |error: &RedisError| {
                    // TLS reports a certificate that it does not trust as invalid data.
                    let cause = std::error::Error::source(error).and_then(|cause| {
                        cause
                            .downcast_ref::<Arc<dyn std::error::Error + Send + Sync>>()?
                            .downcast_ref::<std::io::Error>()
                    });
                    error.kind() == ErrorKind::Io
                        && cause.is_none_or(|cause| cause.kind() != std::io::ErrorKind::InvalidData)
                };
                if !error.downcast_ref().is_some_and(is_absent) {
                    bail!("cannot use the server {}: {error}", self.name());
                }
                self.lose(&error.to_string());
            }
        }
        Ok(())
    }

    pub fn tell(&mut self, fault: &str) {
        if !self.quiet && !self.told {
            say!("going on without the server {}: {fault}", self.name());
        }
        self.told = true;
    }

    fn lose(&mut self, why: &str) {
        self.tell(why);
        let slot = Arc::new(Mutex::new(None));
        let (wanted, client) = (Arc::downgrade(&slot), self.client.clone());
        thread::spawn(move || {
            while wanted.strong_count() > 0 {
                thread::sleep(RETRY);
                if let Some((connection, slot)) = connect(&client).ok().zip(wanted.upgrade()) {
                    *slot.lock().expect("no holder panics") = Some(connection);
                    return;
                }
            }
        });
        self.link = Link::Down(slot);
    }

    fn connection(&mut self) -> Option<&mut Connection> {
        if let Link::Down(slot) = &self.link {
            let connection = slot.lock().expect("no holder panics").take()?;
            self.link = Link::Up(connection.into());
        }
        if std::mem::replace(&mut self.used, Instant::now()).elapsed() >= IDLE
            && let Link::Up(connection) = &mut self.link
            && let Err(error) = redis::cmd("PING").exec(connection)
        {
            if error.is_timeout() { self.lose(SILENT) } else { self.link = Link::Unopened }
        }
        if matches!(self.link, Link::Unopened)
            && let Err(error) = self.open()
        {
            self.lose(&error.to_string());
        }
        if let Link::Up(connection) = &mut self.link { Some(connection) } else { None }
    }

    /// A reply to each command. `Pipeline::query` would wait out the timeout once for each.
    pub fn ask(&mut self, commands: &Pipeline, payload: Option<Payload>) -> Result<Vec<Value>, Fault> {
        let connection = self.connection().ok_or(Fault::Lost)?;
        let replies = send(connection, commands, payload).and_then(|()| {
            (0..commands.len()).map(|_| connection.recv_response()).collect::<RedisResult<Vec<_>>>()
        });
        match replies.and_then(|replies| replies.into_iter().map(Value::extract_error).collect()) {
            Ok(replies) => {
                if std::mem::take(&mut self.told) && !self.quiet {
                    say!("the server {} is back", self.name());
                }
                Ok(replies)
            }
            Err(error) if error.code() == Some("OOM") => Err(Fault::Full),
            Err(error) => {
                self.lose(&if error.is_timeout() { SILENT.into() } else { error.to_string() });
                Err(Fault::Lost)
            }
        }
    }

    pub fn load(&mut self) -> Option<Load> {
        let info = info(self.connection()?).ok()?;
        Some(Load {
            memory: info.get("used_memory")?,
            clients: info.get("connected_clients")?,
            cpu_seconds: info.get::<f64>("used_cpu_sys")? + info.get::<f64>("used_cpu_user")?,
        })
    }
}
