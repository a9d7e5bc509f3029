//! RetinaGAN (Ho et al., 2021): a CycleGAN between simulated frames and photos, held to keeping every
//! object's box and class as a frozen detector sees them.

mod config;
mod detector;
mod displacement;
mod frames;
mod gan;
mod generator;
mod networks;
mod trained;

pub use config::{DetectorConfig, GanConfig, validate};
pub use displacement::displacements;
pub use frames::Frame;
pub use gan::{Counters, Gan, Losses};
pub use generator::{Generator, Translated};
