//! What runs measured, how groups of them differ, and the page that shows it. It plays and trains nothing.

mod charts;
mod comparison;
mod curve;
mod interval;
mod page;
mod results;
mod tables;

pub use comparison::{Arm, Comparison, Difference, Run};
pub use interval::Interval;
pub use page::page;
pub use results::{Clip, Exhibits, Landscape, Played, Point, Results, Score, data_url};

#[cfg(test)]
mod tests;
