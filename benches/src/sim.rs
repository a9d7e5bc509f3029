//! Times an environment under its scripted explorer: physics, camera and resets.

use anyhow::Result;
use cpu_time::ThreadTime;
use piqt_core::{EnvFactory, Split, TaskSampler};
use piqt_train::{Behaviour, Worker};
use serde::Serialize;

use crate::workload::stream;

/// One world's speed.
#[derive(Serialize)]
pub struct SimCase {
    /// The experiment's.
    pub name: String,
    /// Control steps with their frames, the explorer and new scenes included.
    pub steps_per_cpu_second: f64,
}

/// Times the explorer's control steps, frames and resets included.
pub fn bench_sim(name: &str, make_env: &EnvFactory) -> Result<SimCase> {
    let tasks = TaskSampler::new(make_env()?.tasks(), Split::Train)?;
    let (mut worker, mut rng) = (Worker::new(make_env, Behaviour::Scripted)?, stream());
    let (start, mut steps) = (ThreadTime::now(), 0);
    while start.elapsed().as_secs() < 2 {
        steps += worker.play(&tasks, &mut rng)?.steps();
    }
    Ok(SimCase { name: name.into(), steps_per_cpu_second: steps as f64 / start.elapsed().as_secs_f64() })
}
