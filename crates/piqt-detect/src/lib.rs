//! Finding named objects in a picture with OWL-ViT (Minderer et al., 2022). It stands where the paper has ViLD.

mod detection;
mod owl;
mod phrases;
mod resize;

pub use detection::{Detection, Predictions, THRESHOLD};
pub use owl::Detector;
