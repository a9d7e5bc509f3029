//! What several groups of tests need.

use std::io::Write;

use burn::tensor::{Device, DeviceType, Tensor, TensorData};
use piqt_core::{Role, Seed, Stream};
use piqt_train::{Config, to_host};
use rand::RngExt;

pub fn stream(seed: u64) -> Stream {
    Seed(seed).stream(Role::Learning, 0)
}

pub fn host<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    to_host(tensor.without_autodiff()).unwrap()
}

pub fn random<const D: usize>(shape: [usize; D], rng: &mut Stream) -> Tensor<D> {
    let values: Vec<f32> = (0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.0)).collect();
    Tensor::from_data(TensorData::new(values, shape), &Device::flex())
}

/// Every value is within `tolerance` of the expected one, relative to the largest of those.
#[track_caller]
pub fn assert_close(got: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(got.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(1e-3, |peak: f32, value| peak.max(value.abs()));
    for (i, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((got - expected).abs() <= tolerance * scale, "{what}, value {i}: {got}, not {expected}");
    }
}

/// The `debug` preset with these settings.
pub fn config(settings: &[&str]) -> Config {
    piqt_cli::config::from_settings(&[&["preset=debug"], settings].concat()).unwrap()
}

/// Says that a test is skipped, past the harness's capture. With `PIQT_NO_SKIPS`, fails it.
#[allow(clippy::explicit_write)] // The harness captures `eprintln!`.
pub fn skip(why: &str) {
    assert!(std::env::var_os("PIQT_NO_SKIPS").is_none(), "{why}");
    let test = std::thread::current();
    writeln!(std::io::stderr(), "SKIPPED {}: {why}", test.name().unwrap_or_default()).unwrap();
}

/// Any adapter, a software one too. Without one the test is skipped.
pub fn gpu() -> Option<Device> {
    let found = Device::enumerate(DeviceType::Wgpu).into_iter().next();
    if found.is_none() {
        skip("there is no GPU adapter; on Debian, install mesa-vulkan-drivers");
    }
    found
}
