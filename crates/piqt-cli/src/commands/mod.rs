//! One function for each subcommand.

mod bench;
mod cluster;
mod completions;
mod dataset;
mod doctor;
mod embed;
mod export;
mod locate;
mod play;
mod probe;
mod report;
mod serve;
mod settings;
mod study;
mod tasks;
mod train;

pub use bench::bench;
pub use cluster::cluster;
pub use completions::completions;
pub use dataset::dataset;
pub use doctor::doctor;
pub use embed::embed;
pub use export::export;
pub use locate::{locate, read};
pub use play::{eval, watch};
pub use probe::probe;
pub use report::report;
pub use serve::serve;
pub use settings::settings;
pub use study::study;
pub use tasks::tasks;
pub use train::train;
