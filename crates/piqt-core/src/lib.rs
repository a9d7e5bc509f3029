//! What every other crate agrees on: observations, episodes, environments and seeds.

mod env;
mod episode;
mod file;
mod observation;
pub mod outside;
mod overlay;
mod packed;
mod range;
mod say;
mod seed;
mod task;
mod write;

pub use env::{Ending, Env, EnvFactory, Step};
pub use episode::Episode;
pub use file::{check_version, read_at_most, read_text};
pub use observation::{Bounds, Context, EMBEDDING_DIM, ImageShape, Marker, Observation, Sight, Spec};
pub use overlay::Square;
pub use packed::{pack, unpack};
pub use range::in_range;
pub use seed::{Role, Seed, Stream};
pub use task::{Split, Task, TaskSampler};
pub use write::{UNFINISHED, remove_files, write_atomically};
