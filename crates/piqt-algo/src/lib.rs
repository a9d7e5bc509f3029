//! The mathematics of PI-QT-Opt (Lee et al., 2022), as pure functions of network outputs.
//! It knows no network, simulator, file or clock, and noise is always an argument.

mod bellman;
mod ceb;
mod cem;
pub mod vmf;

pub use bellman::{bellman_loss, bellman_targets, foresight_loss, ranking_loss};
pub use ceb::{Ceb, CebTerms};
pub use cem::{Cem, Fit, VARIANCE_FLOOR};
