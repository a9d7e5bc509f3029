//! `piqt doctor`

use anyhow::Result;
use piqt_algo::Cem;
use piqt_bench::checks;

use crate::args::DoctorArgs;
use crate::{device, workloads};

pub fn doctor(args: DoctorArgs) -> Result<u8> {
    let chosen = device::choose(args.device, || workloads::of_preset("laptop"))?;
    let mut results = Vec::new();
    for mut workload in workloads::all()? {
        // The reference is slow, so the paper's network gets a short search and no backward pass.
        if workload.name == "paper" {
            let cem = Cem { samples: 4, elites: 2, ..workload.config.cem };
            results.push(checks::cem(&workload, cem, 1, &chosen.device)?);
        } else {
            workload.config.learner.batch = 8;
            results.push(checks::cem(&workload, workload.config.cem, 8, &chosen.device)?);
            results.push(checks::gradients(&workload, &chosen.device)?);
        }
    }

    let ok = results.iter().all(|check| check.ok);
    let mut text = String::new();
    for check in &results {
        let verdict = if check.ok { "ok" } else { "FAILED" };
        text += &format!(
            "{verdict:<7}{:<22}{:<18}error {:.1e} (limit {:.0e})\n",
            check.name, check.path, check.max_error, check.tolerance
        );
    }
    text += if ok {
        "This device is fit to train on."
    } else {
        "This device gives wrong results; do not train on it."
    };
    let value =
        serde_json::json!({ "ok": ok, "device": chosen.kind, "name": chosen.name, "checks": results });
    crate::print(args.json, &value, text)?;
    Ok(u8::from(!ok))
}
