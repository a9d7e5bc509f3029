//! A trained policy.

use std::path::PathBuf;
use std::sync::Mutex;

use burn::tensor::Device;
use piqt_cli::commander::Commander;
use piqt_cli::run_folder::load_policy;
use piqt_core::Seed;
use piqt_core::outside::Value;
use piqt_text::Sentences;
use pyo3::prelude::*;

use crate::arrays::{self, Leaves};
use crate::refused;

#[pyclass(frozen)]
pub struct Pilot(pub Mutex<piqt_train::Pilot>);

#[pymethods]
impl Pilot {
    #[new]
    fn new(
        path: PathBuf,
        encoder: Option<PathBuf>,
        detector: Option<PathBuf>,
        threshold: Option<f32>,
    ) -> PyResult<Self> {
        let load = || {
            let (sentences, snapshot) = (Sentences::new(encoder.as_deref())?, load_policy(&path)?);
            let mut pilot =
                piqt_train::Pilot::new(&snapshot, &Device::flex(), sentences.embedder(), Seed(0))?;
            pilot.ground =
                Some(Commander::new(sentences, snapshot.info.experiment, detector, threshold)?.ground());
            Ok(pilot)
        };
        Ok(Self(Mutex::new(load().map_err(refused)?)))
    }

    fn reset(&self, py: Python, seed: Option<u64>) {
        py.detach(|| self.0.lock().expect("no holder panics").reset(seed.map(Seed)));
    }

    fn grounded<'py>(&self, py: Python<'py>) -> PyResult<Option<(String, Bound<'py, PyAny>)>> {
        let grounded = py.detach(|| self.0.lock().expect("no holder panics").grounded.clone());
        let Some(grounded) = grounded else { return Ok(None) };
        let markers = arrays::stack(py, [&grounded.rows()].into_iter(), false)?;
        Ok(Some((grounded.reading, markers)))
    }

    fn act<'py>(&self, py: Python<'py>, leaves: Leaves) -> PyResult<(Bound<'py, PyAny>, f32)> {
        let act = || {
            let fields = arrays::fields(leaves)?;
            let mut pilot = self.0.lock().expect("no holder panics");
            let decision = pilot.act(&fields)?;
            Ok((Value::Floats(pilot.interface.action_shape.clone(), decision.action), decision.value))
        };
        let (action, value) = py.detach(act).map_err(refused)?;
        Ok((arrays::stack(py, [&action].into_iter(), false)?, value))
    }
}
