//! The simulated kitchen: a robot arm, its scenes and tasks, a scripted explorer and a camera.
//!
//! The world's frame has its origin at the middle of the counter's near edge, with x away from the
//! robot, y to its left and z up. Lengths are in metres.

mod arm;
mod config;
mod control;
mod experiment;
mod explorer;
mod gripper;
mod objects;
mod physics;
mod render;
mod robot;
mod scene;
mod sim;
mod solid;
mod view;

pub use config::{Control, Marked, SimConfig};
pub use experiment::{EXPERIMENTS, tasks};
pub use sim::Sim;
