//! The native half of the Python package. `python/piqt/_piqt.pyi` describes it.

mod arrays;
mod policy;
mod robot;
mod worlds;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

// As in the binary, since `python -m piqt` trains in this library.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn refused(error: anyhow::Error) -> PyErr {
    PyValueError::new_err(format!("{error:#}"))
}

#[pymodule]
mod _piqt {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{policy::Pilot, robot::Robot, worlds::Worlds};

    #[pymodule_export]
    const EXPERIMENTS: &[&str] = piqt_sim::EXPERIMENTS;
    #[pymodule_export]
    const RUN: &str = piqt_cli::cluster::RUN;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>, launcher: Vec<OsString>) -> u8 {
        py.detach(|| piqt_cli::main(arguments, launcher))
    }
}
