//! Gymnasium environments, each copy in a Python process of its own.

mod config;
mod pool;
mod process;

pub use config::GymConfig;
pub use pool::{Gym, RENDER};
