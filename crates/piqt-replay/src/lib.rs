//! Episodes in memory and on disk, and the limiter that paces collection.

mod archive;
mod buffer;
mod file;
mod limiter;
mod row;

pub use archive::Archive;
pub use buffer::{Held, Replay, Sample, Shares, Transition};
pub use file::{read_episodes, write_episodes};
pub use limiter::Limiter;
pub use row::{Outlook, Row};
