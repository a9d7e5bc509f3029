//! A run's `metrics.jsonl`, and the TensorBoard events that mirror it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use piqt_core::{read_text, write_atomically};
use piqt_train::{Counters, Evaluation, Round};
use serde::{Deserialize, Serialize};

use crate::tensorboard;

const METRICS: &str = "metrics.jsonl";
/// Over a year of lines at the usual rate.
const MAX_MB: u64 = 4096;

#[derive(Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    pub counters: Counters,
    #[serde(flatten)]
    pub values: BTreeMap<String, f64>,
}

pub struct Log {
    metrics: File,
    events: File,
    /// When the run would have started had it never paused, in Unix seconds.
    origin: f64,
    /// Each value's sum and count since the last line.
    pending: BTreeMap<String, (f64, f64)>,
    last: Counters,
}

impl Line {
    fn write_json(&self, out: &mut dyn Write) -> Result<()> {
        Ok(out.write_all((serde_json::to_string(self)? + "\n").as_bytes())?)
    }

    fn write_event(&self, out: &mut dyn Write, origin: f64) -> Result<()> {
        let Counters { step, env_steps, episodes, seconds } = self.counters;
        let counts = [("env_steps", env_steps as f64), ("episodes", episodes as f64)];
        let scalars = self.values.iter().map(|(name, value)| (name.as_str(), *value)).chain(counts);
        Ok(tensorboard::write_scalars(out, origin + seconds, step, scalars)?)
    }
}

/// A run's lines, but for a last one that is still being written or that a crash cut short.
pub fn read(folder: &Path) -> Result<Vec<Line>> {
    let metrics = folder.join(METRICS);
    let text = metrics.exists().then(|| read_text(&metrics, MAX_MB)).transpose();
    let text = text.with_context(|| format!("cannot read {}", metrics.display()))?.unwrap_or_default();
    let mut lines = Vec::new();
    for (index, text) in text.split_inclusive('\n').enumerate().filter(|(_, text)| !text.trim().is_empty()) {
        match serde_json::from_str::<Line>(text) {
            Err(_) if !text.ends_with('\n') => {}
            line => lines.push(line.with_context(|| {
                format!("line {} of {} is damaged; mend or delete it", index + 1, metrics.display())
            })?),
        }
    }
    Ok(lines)
}

impl Log {
    /// Opens the log to go on from `counters`. Lines after that point tell of work that a crash
    /// lost, and are dropped.
    pub fn open(folder: &Path, counters: Counters) -> Result<Self> {
        let (metrics, events) = (folder.join(METRICS), folder.join("events.out.tfevents.piqt"));
        let mut lines = read(folder)?;
        lines.retain(|line| {
            line.counters.step <= counters.step && line.counters.episodes <= counters.episodes
        });

        let origin = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64() - counters.seconds;
        write_atomically(&metrics, |out| lines.iter().try_for_each(|line| line.write_json(out)))?;
        write_atomically(&events, |out| {
            tensorboard::write_header(out, origin)?;
            lines.iter().try_for_each(|line| line.write_event(out, origin))
        })?;
        let append = |path| File::options().append(true).open(path);
        Ok(Self {
            metrics: append(&metrics)?,
            events: append(&events)?,
            origin,
            pending: BTreeMap::new(),
            last: counters,
        })
    }

    /// Adds to the mean that the next line reports under `name`.
    pub fn add(&mut self, name: &str, value: f64) {
        let (sum, count) = self.pending.entry(name.into()).or_default();
        (*sum, *count) = (*sum + value, *count + 1.0);
    }

    pub fn add_round(&mut self, round: &Round) {
        for &success in &round.successes {
            self.add(if round.scripted { "scripted_success" } else { "success" }, success.into());
        }
        (0..round.episodes).for_each(|index| self.add("diverged", (index < round.diverged.len()).into()));
        round.returns.iter().filter(|_| !round.scripted).for_each(|&value| self.add("return", value));
        round.losses.iter().for_each(|(name, value)| self.add(name, *value));
    }

    pub fn add_evaluation(&mut self, evaluation: &Evaluation) {
        self.add("eval_success", evaluation.success);
        self.add("eval_return", evaluation.mean_return);
        evaluation
            .by_skill
            .iter()
            .for_each(|(skill, &rate)| self.add(&format!("eval_success/{skill}"), rate));
    }

    /// Writes the means since the last line.
    pub fn write(&mut self, counters: Counters) -> Result<Line> {
        if counters.step > self.last.step {
            self.add(
                "steps_per_second",
                (counters.step - self.last.step) as f64 / (counters.seconds - self.last.seconds),
            );
        }
        let values =
            std::mem::take(&mut self.pending).into_iter().map(|(name, (sum, count))| (name, sum / count));
        let line = Line { counters, values: values.collect() };
        line.write_json(&mut self.metrics).context("cannot write metrics.jsonl")?;
        line.write_event(&mut self.events, self.origin).context("cannot write the TensorBoard events")?;
        self.last = counters;
        Ok(line)
    }
}
