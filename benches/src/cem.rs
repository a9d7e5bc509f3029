//! Times the cross-entropy method, from encoded states to actions.

use anyhow::Result;
use burn::tensor::Device;
use piqt_kernels::Noise;
use piqt_train::fused;

use crate::report::{Case, Report, describe};
use crate::timing::{median_ms, wait_for_quiet};
use crate::workload::Workload;

/// Each workload's search for Bellman targets at its batch, and its search for acting at one state.
/// With `baseline`, the same in Burn's plain tensors too.
pub fn bench_cem(
    workloads: &[Workload],
    device: &Device,
    device_name: &str,
    baseline: bool,
) -> Result<Report> {
    let mut cases = Vec::new();
    for workload @ Workload { name, config, architecture } in workloads {
        for (batch, cem) in [(config.learner.rows(), config.target.cem), (1, config.cem)] {
            let (problem, noise) = (workload.problem(batch, device)?, Noise::new(0));
            wait_for_quiet();
            let ms = median_ms(device, 1.0, || drop(problem.fused(cem, noise)))?;
            let plain_ms = baseline
                .then(|| median_ms(device, 0.5, || drop(problem.reference(cem, noise))))
                .transpose()?;
            let head = problem.network.head();
            cases.push(Case {
                name: format!("{name}/b{batch}"),
                kind: "cem",
                path: head.path(fused(cem)),
                precision: "f32",
                gflops: 2e-6 * (batch * head.multiply_adds(fused(cem))) as f64 / ms,
                ranked_rows: 0,
                ranked_actions: 0,
                network: describe(architecture),
                ms,
                plain_ms,
                batch,
                cem,
            });
        }
    }
    Report::new(cases, device, device_name)
}
