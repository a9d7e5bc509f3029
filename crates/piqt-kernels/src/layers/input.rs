//! Runs layers in a row, on pixels or on feature maps.

use burn::backend::flex::FlexTensor;
use burn::backend::{Flex, TensorMetadata};
use burn::tensor::{Device, Tensor};

use super::host::{floats, tensor};
use super::{Kernels, Layer, Pixels, split_shape};
use crate::cpu::{self, Kernel, Kind, Source};
use crate::op::Op;

/// A batch of maps, `[batch, height, width, channels]`.
#[allow(clippy::large_enum_variant)] // It is only ever an argument.
pub enum Input<'a> {
    /// Bytes, which a first layer reads as they are.
    Pixels(&'a Pixels),
    /// Floats.
    Maps(Tensor<4>),
}

impl Input<'_> {
    /// Where its values are.
    pub fn device(&self) -> Device {
        match self {
            Self::Pixels(pixels) => pixels.device(),
            Self::Maps(maps) => maps.device(),
        }
    }

    /// The last layer's output.
    pub fn through(self, layers: &[Layer], kernels: Kernels) -> Tensor<4> {
        if kernels == Kernels::Tuned
            && layers.len() > 1
            && let Some(output) = self.chained(layers)
        {
            return output;
        }
        let mut layers = layers.iter();
        let first = match self {
            Self::Pixels(pixels) => {
                layers.next().map_or_else(|| pixels.floats(), |first| first.forward_pixels(pixels, kernels))
            }
            Self::Maps(maps) => maps,
        };
        layers.fold(first, |x, layer| layer.forward(x, kernels))
    }

    /// On the CPU and outside autodiff nothing needs the maps between layers, so they never leave cache.
    fn chained(&self, layers: &[Layer]) -> Option<Tensor<4>> {
        let (maps, values);
        let (x, shape) = match self {
            Self::Pixels(pixels) => {
                let pixels = pixels.on_host().filter(|_| matches!(layers[0].op, Op::Conv(_)))?;
                (Source::Bytes(&pixels.bytes), pixels.shape)
            }
            Self::Maps(tensor) => {
                maps = untracked(tensor)?;
                values = floats(&maps);
                (Source::Floats(&values), maps.shape().dims())
            }
        };
        let parameters = layers.iter().filter_map(|layer| layer.parameters.as_ref());
        let parameters = parameters.map(|p| Some([untracked(&p.weight)?, untracked(&p.bias)?]));
        let parameters: Vec<_> = parameters.collect::<Option<_>>()?;
        let parameters: Vec<_> = parameters.iter().map(|pair| pair.each_ref().map(floats)).collect();
        let mut parameters = parameters.iter().map(|[weight, bias]| [&**weight, &**bias]);

        let (batch, mut map) = split_shape(shape);
        let kernel = |layer: &Layer| {
            let parameters = layer.parameters.as_ref().and_then(|_| parameters.next()).unwrap_or_default();
            let kernel = Kernel::new(Kind::Op(layer.op), layer.relu, map, parameters, batch);
            map = layer.op.output(map);
            kernel
        };
        let output = cpu::forward(&layers.iter().map(kernel).collect::<Vec<_>>(), x);
        Some(Tensor::from_primitive::<Flex>(tensor(output, map.batch(batch))))
    }
}

fn untracked<const D: usize>(tensor: &Tensor<D>) -> Option<FlexTensor> {
    if tensor.is_autodiff() { None } else { tensor.clone().try_into_primitive::<Flex>().ok() }
}
