//! A layer as a backend runs it, and how the CPU's hands the tensors to its kernels.

use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Flex, TensorMetadata};

use super::host::{floats, tensor};
use super::pixels::HostPixels;
use super::split_shape;
use crate::cpu::{self, Kernel, Kind, Source};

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
