//! Choosing where tensors live.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, ensure};
use burn::tensor::Device;
use piqt_bench::{Workload, checks, step_ms};
use piqt_core::{say, write_atomically};
use piqt_kernels::instruction_set;
use serde::{Deserialize, Serialize};

use crate::args::DeviceArg;

pub struct Chosen {
    pub device: Device,
    /// `cpu`, `gpu` or `cuda`.
    pub kind: &'static str,
    /// The adapter, or the CPU's instruction set.
    pub name: String,
}

impl Chosen {
    fn cpu() -> Self {
        Self { device: Device::flex(), kind: "cpu", name: instruction_set().into() }
    }

    /// The first device of this kind that is a real card, else with `software` any.
    fn first(kind: &'static str, software: bool) -> Option<Self> {
        let (is_card, first) = all(kind).into_iter().min_by_key(|(is_card, _)| !is_card)?;
        (software || is_card).then_some(first)
    }

    /// This many more real cards of its kind.
    pub fn others(&self, count: usize) -> Result<Vec<Device>> {
        let all = if count > 0 { all(self.kind) } else { Vec::new() };
        let cards = all.into_iter().filter(|(is_card, other)| *is_card && other.device != self.device);
        let others = Vec::from_iter(cards.map(|(_, other)| other.device).take(count));
        ensure!(
            others.len() == count,
            "--devices is {}, but the run is on the {}, and there are {} more of that kind",
            count + 1,
            self.kind.to_uppercase(),
            others.len()
        );
        Ok(others)
    }
}

/// Every adapter of this kind that this build can run, and whether it is a real card.
#[cfg(feature = "gpu")]
fn all(kind: &'static str) -> Vec<(bool, Chosen)> {
    let of = match kind {
        "gpu" => burn::tensor::DeviceType::Wgpu,
        #[cfg(feature = "cuda")]
        "cuda" => burn::tensor::DeviceType::Cuda,
        _ => return Vec::new(),
    };
    let describe = |device: Device| {
        let identity = device.identity()?;
        Some((identity.physical.is_some(), Chosen { device, kind, name: identity.name }))
    };
    Device::enumerate(of).into_iter().filter_map(describe).collect()
}

#[cfg(not(feature = "gpu"))]
fn all(_: &'static str) -> Vec<(bool, Chosen)> {
    Vec::new()
}

/// Picks the device and says which on standard error. `auto` probes with `workload`.
pub fn choose(arg: DeviceArg, workload: impl FnOnce() -> Result<Workload>) -> Result<Chosen> {
    let (chosen, why) = match arg {
        DeviceArg::Cpu => (Chosen::cpu(), String::new()),
        DeviceArg::Cuda => {
            ensure!(
                cfg!(feature = "cuda"),
                "this build has no CUDA; build with `--features cuda`, or use --device gpu, which runs NVIDIA cards through Vulkan"
            );
            let card = Chosen::first("cuda", true);
            (card.context("no CUDA device was found; check the driver, or use --device cpu")?, String::new())
        }
        DeviceArg::Gpu => {
            ensure!(
                cfg!(feature = "gpu"),
                "this build is for the CPU only; build without `--no-default-features`"
            );
            let gpu = Chosen::first("gpu", true);
            (
                gpu.context("no GPU adapter was found; install a Vulkan driver, or use --device cpu")?,
                String::new(),
            )
        }
        DeviceArg::Auto if !cfg!(feature = "gpu") => {
            (Chosen::cpu(), "; this build is for the CPU only".into())
        }
        DeviceArg::Auto => match Chosen::first("cuda", true).or_else(|| Chosen::first("gpu", false)) {
            None => (Chosen::cpu(), "; no GPU was found".into()),
            Some(gpu) => match probe(&gpu, workload()?)? {
                None => (
                    Chosen::cpu(),
                    format!("; {} failed its checks, see `piqt doctor --device {}`", gpu.name, gpu.kind),
                ),
                Some(Probe { gpu_ms, cpu_ms }) => {
                    let why = format!(
                        "; a step takes {gpu_ms:.1} ms on {} and {cpu_ms:.1} ms on the CPU",
                        gpu.name
                    );
                    (if gpu_ms < cpu_ms { gpu } else { Chosen::cpu() }, why)
                }
            },
        },
    };
    say!("device: {} ({}), {} CPU threads{why}", chosen.kind, chosen.name, rayon::current_num_threads());
    Ok(chosen)
}

#[derive(Serialize, Deserialize)]
struct Probe {
    gpu_ms: f64,
    cpu_ms: f64,
}

/// Checks and times `gpu` on this network, once for each version, adapter, network and thread count.
/// `None` if it fails, which is not remembered: another program may only have had its memory.
fn probe(gpu: &Chosen, workload: Workload) -> Result<Option<Probe>> {
    let workload = workload.within(20_000_000_000);
    let (config, mut key) = (&workload.config, DefaultHasher::new());
    let work = serde_json::to_string(&(
        &config.model,
        &workload.architecture.spec,
        config.learner.batch,
        config.target.cem,
    ))?;
    (env!("CARGO_PKG_VERSION"), gpu.kind, &gpu.name, rayon::current_num_threads(), work).hash(&mut key);
    let path = dirs::cache_dir()
        .unwrap_or_else(std::env::temp_dir)
        .join(format!("piqt/probe-{:016x}.json", key.finish()));
    if let Some(known) = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        return Ok(Some(known));
    }

    say!("trying {} on this network", gpu.name);
    let measure = || {
        let correct = checks::cem(&workload, config.target.cem, config.learner.batch.min(8), &gpu.device)?.ok
            && checks::gradients(&workload, &gpu.device)?.ok;
        let time = |device| step_ms(&workload, device, config.collect.round_steps.min(4), 0.2);
        ensure!(correct);
        anyhow::Ok(Probe { gpu_ms: time(&gpu.device)?, cpu_ms: time(&Device::flex())? })
    };
    // Burn reports a driver that rejects a kernel by panicking.
    let Ok(Ok(probe)) = catch_unwind(AssertUnwindSafe(measure)) else { return Ok(None) };
    // Without a cache the probe only runs again.
    if path.parent().is_some_and(|folder| std::fs::create_dir_all(folder).is_ok()) {
        write_atomically(&path, |out| Ok(serde_json::to_writer(out, &probe)?)).ok();
    }
    Ok(Some(probe))
}
