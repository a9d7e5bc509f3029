//! The roles of training (collector, Bellman updater and learner), the loop that runs them in one
//! process, checkpoints, evaluation and probes. It knows environments only through the `Env` trait.

mod batch;
mod checkpoint;
mod collector;
pub mod config;
mod evaluation;
mod feed;
mod inspect;
mod labelled;
mod learner;
mod learning;
mod losses;
mod objective;
mod optimizer;
mod pilot;
mod policy;
mod rollout;
mod round;
pub mod tensor_file;
mod trainer;
mod updater;

pub use batch::{Batch, Present};
pub use checkpoint::is_checkpoint;
pub use collector::Collector;
pub use config::Config;
pub use evaluation::{Evaluation, Kept, evaluate};
pub use feed::{Feed, Logged};
pub use inspect::Probes;
pub use labelled::Labelled;
pub use learner::Learner;
pub use learning::Learning;
pub use losses::Losses;
pub use optimizer::Optimizer;
pub use pilot::Pilot;
pub use policy::{Decision, Policy, PolicyInfo, Snapshot, fused};
pub use rollout::{Behaviour, Worker, play_many};
pub use round::Round;
pub use trainer::{Counters, Supply, Trainer};
pub use updater::Updater;

use burn::tensor::Tensor;

/// Reads a tensor back to the host, waiting for the device.
pub fn to_host<const D: usize>(tensor: Tensor<D>) -> anyhow::Result<Vec<f32>> {
    tensor.try_into_vec_as().map_err(|error| anyhow::anyhow!("could not read from the device: {error}"))
}
