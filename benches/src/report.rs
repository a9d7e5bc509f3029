//! The benchmark report. As JSON it describes each network fully, so that `torch_peer.py` can time
//! the same work.

use std::fmt;

use anyhow::Result;
use burn::tensor::Device;
use piqt_algo::Cem;
use piqt_kernels::Op;
use piqt_model::{Architecture, CebForm, Plan, Planned};
use serde::Serialize;
use serde_json::{Value, json};

use crate::timing::peak_gflops;

/// What `bench cem` and `bench train` print. docs/benchmarks.md describes its keys.
#[derive(Serialize)]
pub struct Report {
    /// `cpu`, `gpu` or `cuda`.
    pub device: String,
    /// Of the CPU.
    pub threads: usize,
    /// The device's measured rate of multiply-adds, counted as two operations each.
    pub peak_gflops: f64,
    /// In the order that they ran.
    pub cases: Vec<Case>,
}

/// One timed piece of work, with all that the peer needs to repeat it.
#[derive(Serialize)]
pub struct Case {
    /// The network's, then `/bN` for a search on N states or `/train`.
    pub name: String,
    /// `cem` or `train`.
    pub kind: &'static str,
    /// The search's kernels.
    pub path: &'static str,
    /// Of all the arithmetic.
    pub precision: &'static str,
    /// The median time of a call, with the device synchronised.
    pub ms: f64,
    /// The same work in Burn's plain tensors, if that was timed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plain_ms: Option<f64>,
    /// Counting a direct, dense computation, so Winograd's method or skipped zeros can pass the peak.
    pub gflops: f64,
    /// States in a call.
    pub batch: usize,
    /// The search for each.
    #[serde(flatten)]
    pub cem: Cem,
    /// The rows that the ranking loss reads, or 0.
    pub ranked_rows: usize,
    /// The actions that it scores for each.
    pub ranked_actions: usize,
    /// Every size and layer.
    pub network: Value,
}

fn layers(plan: &Plan) -> Vec<Value> {
    let layer = |&Planned { op, norm, relu, .. }: &Planned| match op {
        Some(Op::Conv(conv)) => {
            let kernel =
                if conv.kernel[0] == conv.kernel[1] { json!(conv.kernel[0]) } else { json!(conv.kernel) };
            json!({"conv": conv.channels, "kernel": kernel, "stride": conv.stride, "pad": conv.pad, "norm": norm, "relu": relu})
        }
        Some(Op::Pool { size, stride }) => json!({"pool": size, "stride": stride}),
        Some(Op::SoftArgmax { peak }) => json!({"soft_argmax": 2 + usize::from(peak)}),
        _ => json!({"norm": norm, "relu": relu}),
    };
    plan.layers.iter().map(layer).collect()
}

pub(crate) fn describe(architecture: &Architecture) -> Value {
    let Architecture { config, spec, towers, neck, head, .. } = architecture;
    let tower = |plan: &Plan| json!({"image": [plan.input.height, plan.input.width], "channels": plan.input.channels, "layers": layers(plan)});
    // A reader that takes every tower to see the whole image must not find the close-up's among them.
    let (towers, closeups) =
        towers.split_at(towers.len() - usize::from(architecture.preprocessor.closeup().is_some()));
    let seen: usize = architecture.towers.iter().map(|tower| tower.output.channels).sum();
    json!({
        "image": [towers[0].input.height, towers[0].input.width],
        "towers": towers.iter().map(tower).collect::<Vec<_>>(),
        "closeup_towers": closeups.iter().map(tower).collect::<Vec<_>>(),
        "neck_vector": neck.input.channels - seen,
        "foresight_dim": architecture.foresight.as_ref().map_or(0, |head| head.output.channels),
        "neck": layers(neck),
        "merge": [neck.output.height, neck.output.width, neck.output.channels],
        "action_dim": spec.action_dim,
        "state_dim": spec.state_dim,
        "action_mlp": config.action_mlp,
        "mlp_norm": config.mlp_norm,
        "head": layers(head),
        "q_mlp": config.q_mlp,
        "ceb_future": (config.ceb_form == CebForm::Camera).then_some(config.ceb_state.len()),
        "ceb_mlp": config.ceb_mlp,
        "ceb_dim": config.ceb_dim,
    })
}

impl Report {
    pub(crate) fn new(cases: Vec<Case>, device: &Device, device_name: &str) -> Result<Self> {
        Ok(Self {
            device: device_name.into(),
            threads: rayon::current_num_threads(),
            peak_gflops: peak_gflops(device)?,
            cases,
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{}, {} threads, measured peak {:.0} GFLOP/s\n",
            self.device, self.threads, self.peak_gflops
        )?;
        write!(
            f,
            "{:<20} {:>6} {:<17} {:>10} {:>8} {:>8}",
            "case", "batch", "path", "ms", "GFLOP/s", "of peak"
        )?;
        if self.cases.iter().any(|case| case.plain_ms.is_some()) {
            write!(f, " {:>15} {:>9}", "plain Burn, ms", "speed-up")?;
        }
        for Case { name, batch, path, ms, plain_ms, gflops, .. } in &self.cases {
            let share = 100.0 * gflops / self.peak_gflops;
            write!(f, "\n{name:<20} {batch:>6} {path:<17} {ms:>10.3} {gflops:>8.0} {share:>7.0}%")?;
            if let Some(plain) = plain_ms {
                write!(f, " {plain:>15.3} {:>8.1}x", plain / ms)?;
            }
        }
        Ok(())
    }
}
