//! The tuned paths, as Burn backend extensions: network layers, and the whole cross-entropy method
//! as one op, on the CPU and on any GPU; and transformers on the CPU.

mod cem;
mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
mod layers;
mod noise;
mod op;
mod transformer;

use burn::backend::DispatchDevice;
use burn::tensor::Device;

pub use cem::{Choice, Head, Search};
pub use cpu::{instruction_set, multiply_add_burst};
pub use layers::{Input, Kernels, Layer, Parameters, Pixels, moments};
pub use noise::Noise;
pub use op::{Conv, Map, Op, SOFT_ARGMAX_SHARPNESS, coordinate};
pub use transformer::{Block, Gelu, Style};

/// Whether tensors on `device` live in host memory and run on the SIMD kernels.
pub fn is_cpu(device: &Device) -> bool {
    matches!(device.clone().without_autodiff().as_dispatch(), DispatchDevice::Flex(_))
}
