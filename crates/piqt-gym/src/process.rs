//! One worker process, and the messages to and from it.
//!
//! A request is a line of JSON. A reply is a line of JSON, then the bytes of the arrays that it lists.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use piqt_core::outside::{Fields, Form, Value};
use serde::Deserialize;

const WORKER: &str = include_str!("worker.py");
/// The worker's first line. What comes before it is whatever Python printed as it started.
const GREETING: &[u8] = b"piqt worker\n";
/// The time that a worker has to print where it hangs.
const GRACE: Duration = Duration::from_secs(2);
/// The time that it has to close its environment, which may park a robot.
const CLOSING: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Reply {
    error: Option<String>,
    /// The key, dtype, shape and length in bytes of each.
    arrays: Vec<(String, String, Vec<usize>, usize)>,
    texts: BTreeMap<String, String>,
    /// The arrays and texts.
    #[serde(skip)]
    pub fields: Fields,
    pub forms: BTreeMap<String, Form>,
    /// As text, since JSON has no NaN.
    pub reward: String,
    pub success: Option<bool>,
    pub terminated: bool,
    pub truncated: bool,
}

pub(crate) struct Process {
    child: Child,
    /// `None` once the worker has closed its end.
    replies: Receiver<Result<Option<Reply>>>,
}

fn read_reply(pipe: &mut BufReader<ChildStdout>) -> Result<Option<Reply>> {
    let mut line = String::new();
    if pipe.read_line(&mut line)? == 0 {
        return Ok(None);
    }
    let mut reply: Reply = serde_json::from_str(&line).context("the worker's reply is damaged")?;
    for (key, dtype, shape, length) in std::mem::take(&mut reply.arrays) {
        let mut data = vec![0; length];
        pipe.read_exact(&mut data)?;
        let value =
            Value::from_numpy(&dtype, shape, &data).with_context(|| format!("`{key}` cannot be read"))?;
        reply.fields.insert(key, value);
    }
    reply
        .fields
        .extend(std::mem::take(&mut reply.texts).into_iter().map(|(key, text)| (key, Value::Text(text))));
    Ok(Some(reply))
}

impl Process {
    pub fn start() -> Result<Self> {
        let python = std::env::var_os("PIQT_PYTHON").unwrap_or("python3".into());
        let child =
            Command::new(&python).args(["-c", WORKER]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| {
            format!("cannot run {}; set PIQT_PYTHON to a Python that has gymnasium", python.display())
        })?;
        let mut pipe = BufReader::with_capacity(1 << 16, child.stdout.take().expect("it is piped"));
        let (sender, replies) = sync_channel(1);
        // A pipe cannot be read with a time-out, but a channel can.
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while pipe.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) && !line.ends_with(GREETING) {
                line.clear();
            }
            while sender.send(read_reply(&mut pipe)).is_ok() {}
        });
        Ok(Self { child, replies })
    }

    /// Runs `method` of the worker's `Session`.
    pub fn call(&mut self, method: &str, argument: serde_json::Value, seconds: f64) -> Result<Reply> {
        let request = serde_json::json!([method, argument, seconds]).to_string() + "\n";
        // If it has died, the missing reply says more than the broken pipe.
        self.child.stdin.as_mut().expect("it is piped").write_all(request.as_bytes()).ok();
        match self.replies.recv_timeout(Duration::from_secs_f64(seconds) + GRACE) {
            Ok(Ok(Some(Reply { error: Some(error), .. }))) => bail!("{}", error.trim_end()),
            Ok(Ok(Some(reply))) => Ok(reply),
            Ok(Err(error)) => Err(error),
            Err(RecvTimeoutError::Timeout) => {
                self.child.kill().ok();
                bail!("it timed out: no answer came in {seconds} s. If it needs longer, raise env.timeout")
            }
            _ => bail!("its process died ({})", self.finish()?),
        }
    }

    fn finish(&mut self) -> std::io::Result<ExitStatus> {
        drop(self.child.stdin.take());
        let started = Instant::now();
        while self.child.try_wait()?.is_none() && started.elapsed() < CLOSING {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.child.kill()?;
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.finish().ok();
    }
}
