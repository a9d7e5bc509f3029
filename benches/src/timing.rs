//! Wall times, and the machine's peak to hold them against.

use std::time::{Duration, Instant};

use anyhow::Result;
use burn::tensor::{Device, Tensor};
use cpu_time::ThreadTime;
use piqt_kernels::{is_cpu, multiply_add_burst};

/// The median time of `work` in milliseconds, device synchronised, over about `seconds`.
pub(crate) fn median_ms(device: &Device, seconds: f64, mut work: impl FnMut()) -> Result<f64> {
    let mut once = || {
        let start = Instant::now();
        work();
        device.sync()?;
        anyhow::Ok(start.elapsed().as_secs_f64())
    };
    // The first call compiles kernels and takes memory.
    once()?;
    let mut times = vec![once()?];
    for _ in 0..((seconds / times[0]) as usize).clamp(2, 2000) {
        times.push(once()?);
    }
    times.sort_by(f64::total_cmp);
    Ok(1e3 * times[times.len() / 2])
}

/// Waits, for a while at most, until every thread has a core to itself. At the other end of a
/// pipe, PyTorch takes one for seconds while it loads.
pub(crate) fn wait_for_quiet() {
    let alone = |_: rayon::BroadcastContext| {
        let (wall, own) = (Instant::now(), ThreadTime::now());
        while wall.elapsed() < Duration::from_millis(200) {}
        own.elapsed() > wall.elapsed().mul_f64(0.95)
    };
    let start = Instant::now();
    while rayon::broadcast(alone).contains(&false) && start.elapsed() < Duration::from_secs(10) {}
}

/// GFLOP/s in f32: on the CPU of bare multiply-adds on every thread, on a GPU of a matrix product.
pub(crate) fn peak_gflops(device: &Device) -> Result<f64> {
    let (mut count, size) = (0, 1024_usize);
    let ms = if is_cpu(device) {
        wait_for_quiet();
        median_ms(device, 0.3, || count = rayon::broadcast(|_| multiply_add_burst(4_000_000)).iter().sum())?
    } else {
        let square = Tensor::<2>::ones([size, size], device);
        count = size.pow(3);
        median_ms(device, 0.3, || drop(square.clone().matmul(square.clone())))?
    };
    Ok(2e-6 * count as f64 / ms)
}
