//! Network layers on channels-last tensors, differentiable under Burn's autodiff.

mod call;
#[cfg(feature = "gpu")]
mod cube;
mod extension;
pub(crate) mod host;
mod input;
mod pixels;
mod plain;

use burn::backend::Dispatch;
use burn::tensor::Tensor;

use self::call::Call;
use self::extension::TunedLayers;
pub use self::input::Input;
pub use self::pixels::Pixels;
use crate::cpu::Kind;
use crate::is_cpu;
use crate::op::{Map, Op};

/// Which implementation runs a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernels {
    /// The fastest that the device has.
    Tuned,
    /// Burn's own tensor ops: the reference that the tuned ones are checked and timed against.
    Plain,
}

/// A layer's weight and bias.
#[derive(Clone, Debug)]
pub struct Parameters {
    /// `[fan in, channels]` for a convolution, else `[1, channels]`.
    pub weight: Tensor<2>,
    /// `[channels]`
    pub bias: Tensor<1>,
}

/// An op with its parameters, then ReLU if `relu`.
#[derive(Clone, Debug)]
pub struct Layer {
    /// What it computes.
    pub op: Op,
    /// `None` for a pool and a soft-argmax.
    pub parameters: Option<Parameters>,
    /// Applied in the op's own kernel.
    pub relu: bool,
}

impl Layer {
    /// # Shapes
    /// - `x`, output: `[batch, height, width, channels]`
    pub fn forward(&self, x: Tensor<4>, kernels: Kernels) -> Tensor<4> {
        if kernels == Kernels::Plain {
            return plain::forward(self, x);
        }
        let (x, call) = (x.into_dispatch(), Call { kind: Kind::Op(self.op), relu: self.relu, pixels: None });
        Tensor::from_dispatch(match self.parameters.clone() {
            Some(Parameters { weight, bias }) => {
                Dispatch::with_parameters(x, weight.into_dispatch(), bias.into_dispatch(), call)
            }
            None => Dispatch::without_parameters(x, call),
        })
    }

    /// As `forward`. A convolution on the CPU reads the bytes as they are.
    pub fn forward_pixels(&self, pixels: &Pixels, kernels: Kernels) -> Tensor<4> {
        match (self.op, kernels, pixels.on_host()) {
            (Op::Conv(_), Kernels::Tuned, Some(bytes)) => {
                let Parameters { weight, bias } = self.parameters().clone();
                let call = Call { kind: Kind::Op(self.op), relu: self.relu, pixels: Some(bytes.clone()) };
                Tensor::from_dispatch(Dispatch::on_pixels(weight.into_dispatch(), bias.into_dispatch(), call))
            }
            _ => self.forward(pixels.floats(), kernels),
        }
    }

    pub(crate) fn parameters(&self) -> &Parameters {
        self.parameters.as_ref().expect("convolutions and norms have parameters")
    }
}

/// The mean and the variance of each channel, over the batch and every cell.
///
/// # Shapes
/// - `x`: `[batch, height, width, channels]`
/// - outputs: `[channels]`
pub fn moments(x: Tensor<4>, kernels: Kernels) -> (Tensor<1>, Tensor<1>) {
    let (batch, map) = split_shape(x.dims());
    let of_rows = |rows: Tensor<2>| {
        let mean = rows.clone().mean_dim(0);
        let variance = (rows - mean.clone()).square().mean_dim(0);
        (mean.reshape([map.channels]), variance.reshape([map.channels]))
    };
    let (rows, on_cpu) = (batch * map.cells(), is_cpu(&x.device()));
    if kernels == Kernels::Plain || (on_cpu && map.cells() == 1) {
        return of_rows(x.reshape([rows, map.channels]));
    }
    let of_maps = |x: Tensor<4>| {
        let call = Call { kind: Kind::Moments, relu: false, pixels: None };
        Tensor::<4>::from_dispatch(Dispatch::without_parameters(x.into_dispatch(), call))
    };
    if !on_cpu {
        let both = of_maps(x.reshape([1, 1, rows, map.channels])).reshape([2 * map.channels]);
        return (both.clone().narrow(0, 0, map.channels), both.narrow(0, map.channels, map.channels));
    }
    let each = of_maps(x).reshape([batch, 2 * map.channels]);
    // The total variance is that between the maps plus that within them.
    let (mean, between) = of_rows(each.clone().narrow(1, 0, map.channels));
    (mean, between + each.narrow(1, map.channels, map.channels).mean_dim(0).reshape([map.channels]))
}

fn split_shape([batch, height, width, channels]: [usize; 4]) -> (usize, Map) {
    (batch, Map { height, width, channels })
}
