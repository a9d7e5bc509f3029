//! Times the learner's step, from a batch of decoded images to updated weights, targets included.

use anyhow::Result;
use burn::tensor::Device;
use piqt_train::{Learning, fused};

use crate::report::{Case, Report, describe};
use crate::timing::{median_ms, wait_for_quiet};
use crate::workload::Workload;

/// Milliseconds a step, timed for about `seconds` over runs of `steps`, as training takes them.
pub fn step_ms(workload: &Workload, device: &Device, steps: u64, seconds: f64) -> Result<f64> {
    let (mut learning, batch) =
        (Learning::new(&workload.architecture, &workload.config, device), workload.batch());
    Ok(median_ms(device, seconds, || drop(learning.run(steps, false, &|_| batch.clone(), &|| false)))?
        / steps as f64)
}

/// Each workload's learner step.
pub fn bench_train(workloads: &[Workload], device: &Device, device_name: &str) -> Result<Report> {
    let mut cases = Vec::new();
    for workload @ Workload { name, config, architecture } in workloads {
        wait_for_quiet();
        let ms = step_ms(workload, device, config.collect.round_steps.min(20), 2.0)?;
        let (batch, cem, ranked_actions) =
            (config.learner.rows(), config.target.cem, 1 + config.ranking.rivals);
        let ranked_rows =
            workload.batch().present.ranked.len() / (ranked_actions * architecture.spec.action_dim);
        let problem = workload.problem(1, device)?;
        let (head, once) = (problem.network.head(), architecture.multiply_adds(1));
        // Two lagged passes and the online one, whose backward pass costs about two more.
        let ranking = 3 * ranked_rows * ranked_actions * (once - architecture.multiply_adds(0));
        let multiply_adds = batch * (5 * once + head.multiply_adds(fused(cem))) + ranking;
        cases.push(Case {
            name: format!("{name}/train"),
            kind: "train",
            path: head.path(fused(cem)),
            precision: "f32",
            plain_ms: None,
            gflops: 2e-6 * multiply_adds as f64 / ms,
            ranked_actions: if ranked_rows > 0 { ranked_actions } else { 0 },
            network: describe(architecture),
            ms,
            batch,
            cem,
            ranked_rows,
        });
    }
    Report::new(cases, device, device_name)
}
