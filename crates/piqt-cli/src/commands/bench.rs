//! `piqt bench`

use anyhow::{Result, ensure};
use piqt_bench::{bench_cem, bench_cluster, bench_sim, bench_train};
use piqt_sim::{EXPERIMENTS, SimConfig};

use crate::args::{BenchArgs, Benchmark};
use crate::world::World;
use crate::{device, workloads};

/// This leaves `paper` a batch of 4, and the other networks their own.
const MULTIPLY_ADDS: usize = 200_000_000_000;

pub fn bench(args: BenchArgs) -> Result<()> {
    if args.benchmark == Benchmark::Sim {
        let cases = EXPERIMENTS
            .iter()
            .map(|name| {
                bench_sim(
                    name,
                    &*World::new(name, SimConfig::default(), &piqt_text::Sentences::new(None)?)?.factory(),
                )
            })
            .collect::<Result<Vec<_>>>()?;
        let lines: Vec<_> = cases
            .iter()
            .map(|case| format!("{:<20} {:.0} steps per CPU-second", case.name, case.steps_per_cpu_second))
            .collect();
        return crate::print(args.json, &serde_json::json!({ "cases": cases }), lines.join("\n"));
    }
    if args.benchmark == Benchmark::Cluster {
        let workload = workloads::of_preset("laptop")?;
        let world = World::new(EXPERIMENTS[0], SimConfig::default(), &piqt_text::Sentences::new(None)?)?;
        let report = bench_cluster(&workload, world.factory())?;
        return crate::print(args.json, &report, &report);
    }
    let all = workloads::all()?;
    let names: Vec<_> = all.iter().map(|workload| workload.name.clone()).collect();
    let wanted = all.into_iter().filter(|workload| workload.name.starts_with(&args.only));
    let wanted: Vec<_> = wanted.map(|workload| workload.within(MULTIPLY_ADDS)).collect();
    ensure!(
        !wanted.is_empty(),
        "no network's name starts with `{}`; they are {}",
        args.only,
        names.join(", ")
    );

    let chosen = device::choose(args.device, || workloads::of_preset("laptop"))?;
    let report = match args.benchmark {
        Benchmark::Cem => bench_cem(&wanted, &chosen.device, chosen.kind, !args.json)?,
        _ => bench_train(&wanted, &chosen.device, chosen.kind)?,
    };
    crate::print(args.json, &report, &report)
}
