//! Language: the frozen encoder all-MiniLM-L6-v2, the embeddings that ship with piqt, a wrapper that
//! gives an environment's sentences their embeddings, and the reading of free-form commands.

mod command;
mod embedded;
mod encoder;
mod sentences;
mod table;

pub use command::{Reading, fit as fit_commands};
pub use embedded::Embedded;
pub use encoder::Encoder;
pub use sentences::Sentences;
