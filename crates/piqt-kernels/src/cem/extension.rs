//! Routes the op to the backend that holds its tensors.

#[cfg(feature = "gpu")]
use burn::backend::Cube;
use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Flex, TensorMetadata, backend_extension};

use super::program::{Inputs, Program, Search};
use crate::cpu;
use crate::layers::host::{floats, tensor};
use crate::noise::Noise;

#[backend_extension(Cube: cfg(feature = "gpu"), Flex)]
pub(super) trait FusedCem: Backend {
    /// See [`Inputs`]. The result is `[batch, action_dim + 1]`: each best action, then its logit.
    fn fused_cem(
        features: FloatTensor<Self>,
        state_and_bounds: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        program: &Program,
        search: Search,
        noise: Noise,
    ) -> FloatTensor<Self>;
}

impl FusedCem for Flex {
    fn fused_cem(
        features: FlexTensor,
        state_and_bounds: FlexTensor,
        weights: FlexTensor,
        program: &Program,
        search: Search,
        noise: Noise,
    ) -> FlexTensor {
        let [features_, state_and_bounds, weights] = [&features, &state_and_bounds, &weights].map(floats);
        let inputs =
            Inputs { features: &*features_, state_and_bounds: &*state_and_bounds, weights: &*weights };
        tensor(cpu::search(inputs, program, search, noise), [features.shape()[0], program.action_dim + 1])
    }
}

#[cfg(feature = "gpu")]
impl FusedCem for Cube {
    fn fused_cem(
        features: FloatTensor<Self>,
        state_and_bounds: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        program: &Program,
        search: Search,
        noise: Noise,
    ) -> FloatTensor<Self> {
        crate::gpu::search(Inputs { features, state_and_bounds, weights }, program, search, noise)
    }
}
