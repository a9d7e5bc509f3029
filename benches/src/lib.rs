//! What `piqt bench` times and `piqt doctor` checks: the code that training runs, on synthetic data.

mod cem;
pub mod checks;
mod cluster;
mod report;
mod sim;
mod timing;
mod train;
mod workload;

pub use cem::bench_cem;
pub use cluster::bench_cluster;
pub use report::{Case, Report};
pub use sim::{SimCase, bench_sim};
pub use train::{bench_train, step_ms};
pub use workload::Workload;

/// Networks that no preset uses, each as changes to the `laptop` preset.
pub const OTHER_NETWORKS: [(&str, &str); 2] =
    [("conv", include_str!("../networks/conv.toml")), ("wide", include_str!("../networks/wide.toml"))];
