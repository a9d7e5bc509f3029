//! The Q-network and its predictive-information heads. It knows no loss or optimiser, and is split
//! at the merge: encode a state once, then score many actions.

mod architecture;
mod config;
mod frozen;
mod inputs;
mod network;
mod stack;
mod states;
pub mod weights;

pub use architecture::{Architecture, Plan, Planned};
pub use config::{CebForm, Closeup, LayerConfig, ModelConfig, Norm, Overlay};
pub use frozen::Frozen;
pub use inputs::{MARKER_SQUASH, MARKER_UNIT, Moment, Preprocessor};
pub use network::{Agent, Layers, QNetwork};
pub use stack::{Pass, Stack};
pub use states::{HostImages, HostStates, HostTasks, States, Tasks, matrix, unless_empty};
