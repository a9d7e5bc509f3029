//! Sentences as vectors: the frozen encoder all-MiniLM-L6-v2, the embeddings that ship with piqt, and
//! a wrapper that gives an environment's sentences their embeddings.

mod embedded;
mod encoder;
mod hub;
mod sentences;
mod transformer;

pub use embedded::Embedded;
pub use encoder::Encoder;
pub use sentences::Sentences;
