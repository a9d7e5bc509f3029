//! Logged episodes in piqt's, Minari's and LeRobot's formats, read a block at a time.

mod columns;
mod dataset;
mod lerobot;
mod minari;
mod own;
mod tables;
mod writing;

pub use dataset::{About, Dataset, Format, Images};
pub use writing::Writing;

#[cfg(test)]
mod tests;
