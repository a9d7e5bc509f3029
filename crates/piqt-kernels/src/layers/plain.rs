//! Each layer in Burn's own tensor ops: the reference for the tuned kernels.

use burn::tensor::activation::{relu, softmax};
use burn::tensor::module::{conv2d, max_pool2d};
use burn::tensor::ops::{ConvOptions, MaxPoolOptions};
use burn::tensor::{Tensor, TensorData};

use super::{Layer, Parameters, split_shape};
use crate::op::{Conv, Op, SOFT_ARGMAX_SHARPNESS, coordinate};

const CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];
const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

pub(super) fn forward(layer: &Layer, x: Tensor<4>) -> Tensor<4> {
    let y = match layer.op {
        Op::Conv(conv) => convolve(x, conv, layer.parameters().clone()),
        Op::Pool { size, stride } => {
            let options = MaxPoolOptions::new([size; 2]).with_stride([stride; 2]).with_ceil_mode(true);
            max_pool2d(x.permute(CHANNELS_FIRST), options).permute(CHANNELS_LAST)
        }
        Op::Affine => affine(x, layer.parameters().clone()),
        Op::LayerNorm { epsilon } => {
            let centred = x.clone() - x.mean_dim(3);
            let spread = (centred.clone().square().mean_dim(3) + epsilon).sqrt();
            affine(centred / spread, layer.parameters().clone())
        }
        Op::SoftArgmax { peak } => soft_argmax(x, peak),
    };
    if layer.relu { relu(y) } else { y }
}

fn affine(x: Tensor<4>, Parameters { weight, bias }: Parameters) -> Tensor<4> {
    x * weight.unsqueeze() + bias.unsqueeze()
}

fn convolve(x: Tensor<4>, conv: Conv, Parameters { weight, bias }: Parameters) -> Tensor<4> {
    let (batch, input) = split_shape(x.dims());
    let (output, [tall, wide]) = (Op::Conv(conv).output(input), conv.kernel);
    // Where the windows tile the input exactly, the convolution is one matrix product.
    let tiles = [output.height * tall, output.width * wide] == [input.height, input.width];
    if conv.pad == 0 && tiles && (output.cells() == 1 || conv.kernel == [conv.stride; 2]) {
        let windows =
            x.reshape([batch * output.height, tall, output.width, wide * input.channels]).swap_dims(1, 2);
        let rows = windows.reshape([batch * output.cells(), conv.fan_in(input)]);
        return (rows.matmul(weight) + bias.unsqueeze()).reshape(output.batch(batch));
    }
    let weight = weight.reshape([tall, wide, input.channels, conv.channels]).permute([3, 2, 0, 1]);
    let options = ConvOptions::new([conv.stride; 2], [conv.pad; 2], [1; 2], 1);
    conv2d(x.permute(CHANNELS_FIRST), weight, Some(bias), options).permute(CHANNELS_LAST)
}

fn soft_argmax(x: Tensor<4>, peak: bool) -> Tensor<4> {
    let (batch, map) = split_shape(x.dims());
    let x = x.reshape([batch, map.cells(), map.channels]);
    let weights = softmax(x.clone() * SOFT_ARGMAX_SHARPNESS, 1);
    let expected = |position: &dyn Fn(usize) -> f32| {
        let positions = TensorData::new((0..map.cells()).map(position).collect(), [1, map.cells(), 1]);
        (weights.clone() * Tensor::from_data(positions, &x.device())).sum_dim(1)
    };
    let mut parts = vec![
        expected(&|cell| coordinate(cell / map.width, map.height)),
        expected(&|cell| coordinate(cell % map.width, map.width)),
    ];
    parts.extend(peak.then(|| x.max_dim(1)));
    Tensor::cat(parts, 2).unsqueeze_dim(1)
}
