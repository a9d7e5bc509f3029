//! What a cluster's roles share, on Valkey or Redis servers. It knows nothing of networks.
//!
//! Every server is a [`Shard`] with a part of the replay, a queue of labels and its own copy of what the
//! learner publishes, so the run outlives any of them. Workers never talk to one another.

mod address;
mod hub;
mod local;
mod member;
mod message;
mod packing;
mod ring;
mod sampler;
mod server;
mod shard;
#[cfg(test)]
mod tests;

pub use address::Cluster;
pub use hub::{Arrival, Holdings, Hub, Orders};
pub use local::{Attached, LocalServer};
pub use member::Member;
pub use message::{Label, Manifest, Pace, Pulse, Report, Role, Version, Weights, differences};
pub use packing::{Entry, Excerpt, Layout};
pub use ring::{Cursor, Ring};
pub use sampler::{Drawn, Sampler};
pub use server::Load;
pub use shard::Shard;
