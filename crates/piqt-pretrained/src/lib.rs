//! What the sentence encoder and the detector share: a model's files from the Hugging Face hub or a
//! folder, and a transformer's layers on the CPU.

mod folder;
mod hub;
mod lazy;
mod tokens;
mod transformer;
mod weights;

pub use folder::Folder;
pub use hub::Model;
pub use lazy::Lazy;
pub use tokens::{tokenizer, tokens};
pub use transformer::{Family, Sizes, Transformer, Vocabulary, dense, norm, to_host};
pub use weights::Weights;
