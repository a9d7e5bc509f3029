//! `piqt sim2real`: a generator's folder, what it learns from, and its sheets.

mod frames;
mod photos;
mod settings;
mod sheet;
mod training;

pub use frames::write_photos;
pub use training::train;

/// In a generator's folder, and in that of a run that uses one.
pub const GENERATOR: &str = "generator.safetensors";
