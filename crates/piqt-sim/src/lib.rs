//! Simulated worlds: a robot arm, scenes and tasks read from TOML, scripted explorers and a camera.
//!
//! The world's frame has its origin at the middle of the work surface's near edge, with x away from
//! the robot, y to its left and z up. Lengths are in metres.

mod arm;
mod config;
mod control;
mod experiment;
mod explorer;
mod goal;
mod gripper;
mod item;
mod load;
mod look;
mod mesh;
mod motion;
mod object;
mod physics;
mod render;
mod robot;
mod scene;
mod sim;
mod solid;
#[cfg(test)]
mod support;
mod view;

pub use config::{Control, Look, Marked, SimConfig};
pub use experiment::Experiment;
pub use goal::marker_roles;
pub use load::{EXPERIMENTS, is_file};
pub use motion::STEPS_A_SECOND;
pub use sim::Sim;
