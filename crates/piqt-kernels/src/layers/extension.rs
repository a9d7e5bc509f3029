//! The SIMD layers as ops of the CPU backend, with their backward passes.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Flex, TensorMetadata, backend_extension};

use super::host::{floats, tensor};
use super::pixels::HostPixels;
use super::split_shape;
use crate::cpu::{self, Kernel, Kind, Source};

/// A layer, less its tensors. Those are the input unless there are `pixels`, then any weight and bias.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub kind: Kind,
    pub relu: bool,
    pub pixels: Option<HostPixels>,
}

impl Call {
    /// Gives `work` the kernel, its input and the output's shape.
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

    fn forward(&self, tensors: &[FlexTensor]) -> FlexTensor {
        self.with_kernel(tensors, |kernel, x, shape| {
            tensor(cpu::forward(std::slice::from_ref(kernel), x), shape)
        })
    }

    fn track<C: CheckpointStrategy, const N: usize>(self, tensors: [Tracked<C>; N]) -> Tracked<C> {
        let nodes = tensors.each_ref().map(|tensor| tensor.node());
        let tensors = tensors.map(|tensor| tensor.into_primitive());
        let output = self.forward(&tensors);
        match self.prepare::<C>(nodes).compute_bound().stateful() {
            OpsKind::Tracked(op) => op.finish((tensors, output.clone()), output),
            OpsKind::UnTracked(op) => op.finish(output),
        }
    }
}

impl<const N: usize> Backward<Flex, N> for Call {
    /// The tensors and the output.
    type State = ([FlexTensor; N], FlexTensor);

    fn backward(self, ops: Ops<Self::State, N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let ((tensors, y), dy) = (ops.state, grads.consume::<Flex>(&ops.node));
        let to_input = self.pixels.is_none();
        let gradients = self.with_kernel(&tensors, |kernel, x, _| {
            cpu::backward(kernel, x, &floats(&y), &floats(&dy), to_input)
        });
        let gradients = gradients.into_iter().skip(usize::from(!to_input));
        for ((parent, of), gradient) in ops.parents.into_iter().zip(&tensors).zip(gradients) {
            if let Some(parent) = parent {
                grads.register::<Flex>(parent.id, tensor(gradient, of.shape()));
            }
        }
    }
}

type Tracked<C> = FloatTensor<Autodiff<Flex, C>>;

#[backend_extension(Flex, Autodiff)]
pub(super) trait SimdLayers: Backend {
    fn without_parameters(x: FloatTensor<Self>, call: Call) -> FloatTensor<Self>;

    fn on_pixels(weight: FloatTensor<Self>, bias: FloatTensor<Self>, call: Call) -> FloatTensor<Self>;

    fn with_parameters(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        call: Call,
    ) -> FloatTensor<Self>;
}

impl SimdLayers for Flex {
    fn without_parameters(x: FlexTensor, call: Call) -> FlexTensor {
        call.forward(&[x])
    }

    fn on_pixels(weight: FlexTensor, bias: FlexTensor, call: Call) -> FlexTensor {
        call.forward(&[weight, bias])
    }

    fn with_parameters(x: FlexTensor, weight: FlexTensor, bias: FlexTensor, call: Call) -> FlexTensor {
        call.forward(&[x, weight, bias])
    }
}

impl<C: CheckpointStrategy> SimdLayers for Autodiff<Flex, C> {
    fn without_parameters(x: Tracked<C>, call: Call) -> Tracked<C> {
        call.track::<C, 1>([x])
    }

    fn on_pixels(weight: Tracked<C>, bias: Tracked<C>, call: Call) -> Tracked<C> {
        call.track::<C, 2>([weight, bias])
    }

    fn with_parameters(x: Tracked<C>, weight: Tracked<C>, bias: Tracked<C>, call: Call) -> Tracked<C> {
        call.track::<C, 3>([x, weight, bias])
    }
}
