//! The copies of one environment. Starting one is slow, so its process outlives whoever borrows it.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use piqt_core::outside::{Fields, Outcome, Source, Space, Value};
use piqt_core::{Ending, Split, Task};
use serde_json::json;

use crate::config::GymConfig;
use crate::process::{Process, Reply};

/// The field that holds `env.render()`, if that was asked for and the environment can.
pub const RENDER: &str = "(render)";
/// The further seconds that imports and `gymnasium.make` may take.
const START_SECONDS: f64 = 120.0;

/// A Gymnasium environment, and the Python processes that run copies of it.
pub struct Gym {
    /// `MODULE:ID`, as `--gym` takes it.
    pub id: String,
    /// The `[env]` settings.
    pub config: GymConfig,
    /// As its first copy reported it.
    pub space: Space,
    tasks: [Task; 1],
    idle: Mutex<Vec<Process>>,
}

fn start(id: &str, config: &GymConfig) -> Result<(Process, Reply)> {
    let mut process = Process::start()?;
    let settings = json!({"id": id, "config": config});
    let reply = process.call("make", settings, config.timeout + START_SECONDS);
    Ok((process, reply.with_context(|| format!("cannot make the environment {id}"))?))
}

fn take_floats(fields: &mut Fields, key: &str) -> (Vec<usize>, Vec<f32>) {
    let Some(Value::Floats(shape, values)) = fields.remove(key) else {
        panic!("the worker sends `{key}` as floats")
    };
    (shape, values)
}

impl Gym {
    /// Starts the first copy. `id` is as `gymnasium.make` takes it.
    pub fn open(id: &str, config: GymConfig) -> Result<Arc<Self>> {
        config.validate()?;
        let (process, Reply { mut fields, forms, .. }) = start(id, &config)?;
        let [(action_shape, low), (_, high)] = ["low", "high"].map(|key| take_floats(&mut fields, key));
        let action = Space::bounds(low, high).with_context(|| format!("cannot use the actions of {id}"))?;
        let name = id.rsplit(':').next().unwrap_or(id);
        Ok(Arc::new(Self {
            space: Space { fields: forms, action_shape, action: Some(action) },
            tasks: [Task { instruction: name.into(), skill: name.into(), split: Split::Train }],
            idle: Mutex::new(vec![process]),
            id: id.into(),
            config,
        }))
    }

    /// A copy, which takes a process only once it is reset.
    pub fn source(self: &Arc<Self>, render: bool) -> Box<dyn Source> {
        Box::new(Borrowed { gym: self.clone(), process: None, render })
    }
}

struct Borrowed {
    gym: Arc<Gym>,
    process: Option<Process>,
    render: bool,
}

impl Borrowed {
    /// A process that fails is not used again.
    fn call(&mut self, method: &str, argument: serde_json::Value) -> Result<Reply> {
        let Gym { id, config, idle, .. } = &*self.gym;
        let mut process = match self.process.take().or_else(|| idle.lock().expect("no holder panics").pop()) {
            Some(process) => process,
            None => start(id, config)?.0,
        };
        let reply = process
            .call(method, argument, config.timeout)
            .with_context(|| format!("{id} failed in `{method}`"))?;
        self.process = Some(process);
        Ok(reply)
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.gym.idle.lock().expect("no holder panics").extend(self.process.take());
    }
}

impl Source for Borrowed {
    fn space(&self) -> &Space {
        &self.gym.space
    }

    fn tasks(&self) -> &[Task] {
        &self.gym.tasks
    }

    fn reset(&mut self, _: usize, seed: u64) -> Result<Fields> {
        // NumPy's old generator, which many environments still seed, takes no more than 32 bits.
        Ok(self.call("reset", json!([seed as u32, self.render.then_some(RENDER)]))?.fields)
    }

    fn step(&mut self, action: &[f32]) -> Result<Outcome> {
        let Reply { fields, reward, success, terminated, truncated, .. } =
            self.call("step", json!(action))?;
        let ending =
            if terminated { Some(Ending::Terminated) } else { truncated.then_some(Ending::Truncated) };
        Ok(Outcome { fields, reward: reward.parse()?, success, ending })
    }

    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>> {
        let reply = self.gym.config.explorer.is_some().then(|| self.call("explorer", json!(null)));
        Ok(reply.transpose()?.map(|mut reply| take_floats(&mut reply.fields, "action").1))
    }

    fn copies(&self) -> usize {
        self.gym.config.copies.unwrap_or(usize::MAX)
    }
}
