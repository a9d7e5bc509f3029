//! How each backend hands a layer's tensors to its kernels.

use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Cube, Flex, TensorMetadata};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::reshape;
use burn_cubecl::tensor::CubeTensor;

use super::host::{floats, tensor};
use super::pixels::HostPixels;
use super::split_shape;
use crate::cem::program::Stage;
use crate::cpu::{self, Kernel, Kind, Source};
use crate::gpu::{self, layer};
use crate::op::Op;

/// A layer, less its tensors. Those are the input unless there are `pixels`, then any weight and bias.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub kind: Kind,
    pub relu: bool,
    /// Only on the CPU.
    pub pixels: Option<HostPixels>,
}

pub(super) trait Runs: Backend {
    fn forward(call: &Call, tensors: &[FloatTensor<Self>]) -> FloatTensor<Self>;

    /// Each tensor's gradient. Without `to_first`, the first may be left out.
    fn backward(
        call: &Call,
        tensors: &[FloatTensor<Self>],
        y: FloatTensor<Self>,
        dy: FloatTensor<Self>,
        to_first: bool,
    ) -> Vec<Option<FloatTensor<Self>>>;
}

impl Call {
    /// Gives `work` the CPU's kernel, its input and the output's shape.
    fn with_kernel<T>(
        &self,
        tensors: &[FlexTensor],
        work: impl FnOnce(&Kernel, Source, [usize; 4]) -> T,
    ) -> T {
        let values: Vec<_> = tensors.iter().map(floats).collect();
        let (x, shape) = match &self.pixels {
            Some(pixels) => (Source::Bytes(&pixels.bytes), pixels.shape),
            None => (Source::Floats(&values[0]), tensors[0].shape().dims()),
        };
        let parameters = values.last_chunk().map_or([&[][..]; 2], |[weight, bias]| [&**weight, &**bias]);
        let (batch, input) = split_shape(shape);
        work(
            &Kernel::new(self.kind, self.relu, input, parameters, batch),
            x,
            self.kind.output(input).batch(batch),
        )
    }

    /// `op` on `x` for the GPU's kernels, and the number of maps.
    fn stage(&self, op: Op, x: &CubeTensor) -> (Stage, usize) {
        let (maps, input) = split_shape(x.shape().dims());
        (Stage { op, relu: self.relu, input, output: op.output(input), weight: 0, bias: 0 }, maps)
    }
}

impl Runs for Flex {
    fn forward(call: &Call, tensors: &[FlexTensor]) -> FlexTensor {
        call.with_kernel(tensors, |kernel, x, shape| {
            tensor(cpu::forward(std::slice::from_ref(kernel), x), shape)
        })
    }

    fn backward(
        call: &Call,
        tensors: &[FlexTensor],
        y: FlexTensor,
        dy: FlexTensor,
        _: bool,
    ) -> Vec<Option<FlexTensor>> {
        let to_input = call.pixels.is_none();
        let gradients = call.with_kernel(tensors, |kernel, x, _| {
            cpu::backward(kernel, x, &floats(&y), &floats(&dy), to_input)
        });
        let gradients = gradients.into_iter().skip(usize::from(!to_input));
        tensors.iter().zip(gradients).map(|(of, gradient)| Some(tensor(gradient, of.shape()))).collect()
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
