//! Grids of settings and seeds: their file, their folder, and what is compared with what.

mod file;
mod folder;
mod outline;
mod plan;

pub use folder::{StudyFolder, is_done};
pub use outline::Outline;
pub use plan::{Job, Plan};
