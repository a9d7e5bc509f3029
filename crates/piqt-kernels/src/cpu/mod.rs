//! SIMD kernels over slices of channels-last maps. They know nothing of Burn.

#[macro_use]
mod simd;

mod batch;
mod cem;
mod conv;
mod dense;
mod kernel;
mod memory;
mod norm;
mod pool;
mod product;
mod soft_argmax;
mod transformer;
mod winograd;

pub(crate) use batch::{backward, forward};
pub(crate) use cem::search;
pub(crate) use kernel::{Kernel, Kind, Source};
pub use simd::{instruction_set, multiply_add_burst};
pub(crate) use transformer::transform;
