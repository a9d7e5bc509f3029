//! Episodes in memory and on disk, and the limiter that paces collection.

mod buffer;
mod file;
mod limiter;

pub use buffer::{Replay, Sample, Transition};
pub use file::{read_episodes, write_episodes};
pub use limiter::Limiter;
