//! The tuned paths on a device against Burn's plain tensors on the CPU.

use anyhow::Result;
use burn::tensor::{Device, Tensor};
use piqt_algo::Cem;
use piqt_kernels::{Kernels, Noise, instruction_set, is_cpu};
use piqt_model::weights;
use piqt_train::{Learning, fused, to_host};
use serde::Serialize;

use crate::workload::{Workload, stream};

/// One comparison of `piqt doctor`.
#[derive(Debug, Serialize)]
pub struct Check {
    /// `cem/…` or `gradients/…`, with the network's name.
    pub name: String,
    /// The kernels that ran.
    pub path: &'static str,
    /// The largest relative error of those that it counts.
    pub max_error: f64,
    /// The most that passes.
    pub tolerance: f64,
    /// Whether it passed.
    pub ok: bool,
}

impl Check {
    fn new(name: String, path: &'static str, errors: impl IntoIterator<Item = f32>, tolerance: f64) -> Self {
        // `total_cmp` ranks a positive NaN above everything, so it cannot pass.
        let max_error = errors.into_iter().map(f32::abs).max_by(f32::total_cmp).map_or(f64::NAN, f64::from);
        Self { name, path, max_error, tolerance, ok: max_error <= tolerance }
    }
}

fn differences<const D: usize>(ours: Tensor<D>, reference: Tensor<D>) -> Result<Vec<f32>> {
    Ok(to_host(ours)?
        .into_iter()
        .zip(to_host(reference)?)
        .map(|(a, b)| (a - b).abs() / b.abs().max(1.0))
        .collect())
}

/// The fused search must report its action's true logit, and find the reference's action.
pub fn cem(workload: &Workload, cem: Cem, batch: usize, device: &Device) -> Result<Check> {
    let (ours, reference, noise) = (
        workload.problem(batch, device)?,
        workload.problem(batch, &Device::flex())?,
        Noise::new(1 << 40 | 5),
    );
    let (choice, fit) = (ours.fused(cem, noise), reference.reference(cem, noise));
    let actions = choice.actions.to_device(&Device::flex());
    let mut errors =
        differences(choice.logits.clone(), reference.score(actions.unsqueeze_dim(1)).flatten(0, 1))?;
    // Rounding may swap two elites that all but tie, which sends that one state's search elsewhere.
    let mut against_best = differences(choice.logits, fit.scores)?;
    against_best.sort_by(f32::total_cmp);
    errors.extend(&against_best[..batch - batch / 8]);
    Ok(Check::new(format!("cem/{}", workload.name), ours.network.head().path(fused(cem)), errors, 2e-4))
}

/// The whole loss's gradient, each tensor's error relative to its own largest value.
pub fn gradients(workload: &Workload, device: &Device) -> Result<Check> {
    let learning = |device| Learning::new(&workload.architecture, &workload.config, device);
    let (mut ours, mut reference) = (learning(device), learning(&Device::flex()));
    let gradient = |learning: &mut Learning, kernels| {
        let batch = learning.updater.label(workload.batch(), &mut stream());
        to_host(learning.learner.gradient(vec![batch], kernels, &|| false).expect("nothing stops it").0)
    };
    let (got, expected) = (gradient(&mut ours, Kernels::Tuned)?, gradient(&mut reference, Kernels::Plain)?);
    let largest = |values: &[f32]| values.iter().fold(0.0, |peak: f32, value| peak.max(value.abs()));
    // A gradient that is zero in theory, such as a bias before a norm, is all rounding.
    let (floor, mut start, mut errors) = (0.01 * largest(&expected), 0, Vec::new());
    for entry in weights::layout(&reference.learner.agent) {
        let range = start..start + entry.values();
        let scale = largest(&expected[range.clone()]).max(floor);
        errors.extend(range.clone().map(|i| (got[i] - expected[i]) / scale));
        start = range.end;
    }
    let path = if is_cpu(device) { instruction_set() } else { "cubecl-burn" };
    Ok(Check::new(format!("gradients/{}", workload.name), path, errors, 1e-2))
}
