//! One function for each subcommand.

mod bench;
mod dataset;
mod doctor;
mod embed;
mod export;
mod play;
mod serve;
mod tasks;
mod train;

use std::sync::atomic::{AtomicBool, Ordering};

pub use bench::bench;
pub use dataset::dataset;
pub use doctor::doctor;
pub use embed::embed;
pub use export::export;
pub use play::{eval, watch};
pub use serve::serve;
pub use tasks::tasks;
pub use train::train;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The first Ctrl-C asks the command to save and stop. A second leaves at once.
fn catch_interrupts() -> anyhow::Result<()> {
    Ok(ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    })?)
}

fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
