//! The cross-entropy method as one op, from encoded states to their best actions.

mod extension;
mod head;
pub(crate) mod program;

pub use head::{Choice, Head};
pub use program::Search;
