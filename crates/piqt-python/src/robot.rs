//! A collector on a cluster.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use piqt_core::outside::Record;
use pyo3::exceptions::PyConnectionError;
use pyo3::prelude::*;

use crate::arrays::{self, Leaves};
use crate::policy::Pilot;
use crate::refused;

#[pyclass(frozen)]
pub struct Robot(Mutex<piqt_cli::cluster::Robot>);

#[pymethods]
impl Robot {
    #[new]
    fn new(
        py: Python,
        redis: Option<String>,
        run: String,
        encoder: Option<PathBuf>,
        timeout: f64,
    ) -> PyResult<Self> {
        let join = || {
            let patience = Duration::try_from_secs_f64(timeout).context("`timeout` is wrong")?;
            piqt_cli::cluster::Robot::join(redis.as_deref(), &run, encoder.as_deref(), patience)
        };
        Ok(Self(Mutex::new(py.detach(join).map_err(refused)?)))
    }

    fn pilot(&self, py: Python) -> PyResult<(Pilot, u64)> {
        let (pilot, step) =
            py.detach(|| self.0.lock().expect("no holder panics").pilot()).map_err(refused)?;
        Ok((Pilot(Mutex::new(pilot)), step))
    }

    fn push(
        &self,
        py: Python,
        steps: (Vec<Leaves>, Vec<Vec<f32>>),
        outcome: (Option<Vec<f32>>, Option<Vec<bool>>, bool),
        skill: String,
        example: bool,
    ) -> PyResult<()> {
        let ((observations, actions), (rewards, successes, terminated)) = (steps, outcome);
        let push = || {
            let observations = observations.into_iter().map(arrays::fields).collect::<anyhow::Result<_>>()?;
            let record =
                Record { task: String::new(), skill, observations, actions, rewards, successes, terminated };
            self.0.lock().expect("no holder panics").push(record, example)
        };
        let is_taken = py.detach(push).map_err(refused)?;
        is_taken
            .then_some(())
            .ok_or_else(|| PyConnectionError::new_err("no server takes the episode; push it again later"))
    }
}
