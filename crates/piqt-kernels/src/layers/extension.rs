//! The tuned layers as ops of Burn's backends, with their backward passes.

#[cfg(feature = "gpu")]
use burn::backend::Cube;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Flex, backend_extension};

use super::call::{Call, Runs};

impl Call {
    fn track<B: Runs, C: CheckpointStrategy, const N: usize>(
        self,
        tensors: [Tracked<B, C>; N],
    ) -> Tracked<B, C> {
        let nodes = tensors.each_ref().map(|tensor| tensor.node());
        let tensors = tensors.map(|tensor| tensor.into_primitive());
        let output = B::forward(&self, &tensors);
        match <Self as Backward<B, N>>::prepare::<C>(self, nodes).compute_bound().stateful() {
            OpsKind::Tracked(op) => op.finish((tensors, output.clone()), output),
            OpsKind::UnTracked(op) => op.finish(output),
        }
    }
}

impl<B: Runs, const N: usize> Backward<B, N> for Call {
    /// The tensors and the output.
    type State = ([FloatTensor<B>; N], FloatTensor<B>);

    fn backward(self, ops: Ops<Self::State, N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let ((tensors, y), dy) = (ops.state, grads.consume::<B>(&ops.node));
        let gradients = B::backward(&self, &tensors, y, dy, ops.parents[0].is_some());
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let Some((parent, gradient)) = parent.zip(gradient) {
                grads.register::<B>(parent.id, gradient);
            }
        }
    }
}

type Tracked<B, C> = FloatTensor<Autodiff<B, C>>;

#[backend_extension(Cube: cfg(feature = "gpu"), Flex, Autodiff)]
pub(super) trait TunedLayers: Backend {
    fn without_parameters(x: FloatTensor<Self>, call: Call) -> FloatTensor<Self>;

    fn on_pixels(weight: FloatTensor<Self>, bias: FloatTensor<Self>, call: Call) -> FloatTensor<Self>;

    fn with_parameters(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        call: Call,
    ) -> FloatTensor<Self>;
}

/// Implements the ops by one function of the call and its tensors.
macro_rules! ops {
    ($run:expr) => {
        fn without_parameters(x: FloatTensor<Self>, call: Call) -> FloatTensor<Self> {
            $run(call, [x])
        }

        fn on_pixels(weight: FloatTensor<Self>, bias: FloatTensor<Self>, call: Call) -> FloatTensor<Self> {
            $run(call, [weight, bias])
        }

        fn with_parameters(
            x: FloatTensor<Self>,
            weight: FloatTensor<Self>,
            bias: FloatTensor<Self>,
            call: Call,
        ) -> FloatTensor<Self> {
            $run(call, [x, weight, bias])
        }
    };
}

fn untracked<B: Runs, const N: usize>(call: Call, tensors: [FloatTensor<B>; N]) -> FloatTensor<B> {
    B::forward(&call, &tensors)
}

impl TunedLayers for Flex {
    ops!(untracked::<Self, _>);
}

#[cfg(feature = "gpu")]
impl TunedLayers for Cube {
    ops!(untracked::<Self, _>);
}

impl<B: Runs, C: CheckpointStrategy> TunedLayers for Autodiff<B, C> {
    ops!(Call::track::<B, C, _>);
}
