//! One function for each subcommand.

mod bench;
mod doctor;
mod embed;
mod play;
mod tasks;
mod train;

pub use bench::bench;
pub use doctor::doctor;
pub use embed::embed;
pub use play::{eval, watch};
pub use tasks::tasks;
pub use train::train;
