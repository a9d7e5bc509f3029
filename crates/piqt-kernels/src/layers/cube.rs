//! How a GPU's backend hands a layer's tensors to its kernels.

use burn::backend::{Cube, TensorMetadata};
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::reshape;
use burn_cubecl::tensor::CubeTensor;

use super::call::{Call, Runs};
use super::split_shape;
use crate::cem::program::Stage;
use crate::cpu::Kind;
use crate::gpu::{self, layer};
use crate::op::Op;

/// Bytes on `device`, as `byte / 255`.
pub(super) fn upload(bytes: &[u8], shape: [usize; 4], device: &Device) -> Tensor<4> {
    // Shaders have no byte type.
    let count = bytes.len().div_ceil(4);
    let mut words = vec![0_i32; count];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    let words = Tensor::<1, Int>::from_data(
        TensorData::new(words, [count]),
        (&device.clone().without_autodiff(), DType::I32),
    );
    let words = words.try_into_primitive::<Cube>().expect("every device but the CPU is a CubeCL one");
    Tensor::from_primitive::<Cube>(gpu::unpack_bytes(words, shape))
}

impl Call {
    /// `op` on `x` for the GPU's kernels, and the number of maps.
    fn stage(&self, op: Op, x: &CubeTensor) -> (Stage, usize) {
        let (maps, input) = split_shape(x.shape().dims());
        (Stage { op, relu: self.relu, input, output: op.output(input), weight: 0, bias: 0 }, maps)
    }
}

/// The input, the weight and the bias. The input stands in for those that a layer lacks.
fn buffers(tensors: &[CubeTensor]) -> [CubeTensor; 3] {
    let x = into_contiguous(tensors[0].clone());
    [0, 1, 2].map(|i| tensors.get(i).filter(|_| i > 0).cloned().map_or_else(|| x.clone(), into_contiguous))
}

/// A GPU takes [`Kind::Moments`] of one map at a time.
fn cells(x: &CubeTensor) -> usize {
    let (maps, map) = split_shape(x.shape().dims());
    assert_eq!(maps, 1);
    map.cells()
}

impl Runs for Cube {
    fn forward(call: &Call, tensors: &[CubeTensor]) -> CubeTensor {
        let buffers = buffers(tensors);
        let x = &buffers[0];
        let Kind::Op(op) = call.kind else {
            return reshape(layer::moments(x, cells(x)), [1, 1, 1, 2 * x.shape()[3]].into());
        };
        let (stage, maps) = call.stage(op, x);
        let y = gpu::empty(x, stage.output.batch(maps));
        layer::forward(stage, buffers.each_ref(), maps, &y);
        y
    }

    fn backward(
        call: &Call,
        tensors: &[CubeTensor],
        y: CubeTensor,
        dy: CubeTensor,
        to_first: bool,
    ) -> Vec<Option<CubeTensor>> {
        let ([x, weight, _], dy) = (buffers(tensors), into_contiguous(dy));
        let Kind::Op(op) = call.kind else {
            return vec![Some(layer::moments_backward([&x, &y, &dy], cells(&x)))];
        };
        let (stage, maps) = call.stage(op, &x);
        layer::backward(stage, [&x, &weight, &y, &dy], maps, to_first).into()
    }
}
