//! A convolution as a tiled matrix product, whose left matrix is gathered from the input as each
//! tile is loaded. A workgroup makes 64 cells × 64 channels, and a thread 4 × 4 of them in registers.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::stage::activate;
use super::{THREADS, arg, covering, threads};
use crate::cem::program::Stage;
use crate::op::{Conv, Op};

const TILE: usize = 64;
/// The rows of the weight in one tile.
const DEPTH: usize = 16;

type Quad = Vector<f32, Const<4>>;

/// Convolves `maps` of `x`'s maps, from `first` on, into the front of `y`.
pub(super) fn convolve(
    stage: Stage,
    x: &CubeTensor,
    first: usize,
    maps: usize,
    weights: &CubeTensor,
    y: &CubeTensor,
) {
    let Op::Conv(conv) = stage.op else { unreachable!("only a convolution is a product") };
    let cells = maps * stage.output.cells();
    let tiles = cells.div_ceil(TILE) * conv.channels.div_ceil(TILE);
    product::launch(
        &x.client,
        covering(x, tiles * THREADS),
        threads(),
        arg(x),
        arg(y),
        arg(weights),
        first,
        cells,
        stage,
        conv,
    );
}

#[cube(launch)]
fn product(
    x: &[f32],
    y: &mut [f32],
    weights: &[f32],
    first: usize,
    cells: usize,
    #[comptime] stage: Stage,
    #[comptime] conv: Conv,
) {
    let (input, output, wide) = comptime!((stage.input, stage.output, conv.kernel[1]));
    let (depth, across) = comptime!((conv.fan_in(input), conv.channels.div_ceil(TILE)));
    let thread = UNIT_POS as usize;
    let (first_cell, first_channel) = (CUBE_POS / across * TILE, CUBE_POS % across * TILE + thread % 16 * 4);
    // `left` is [cell, depth / 4] and `right` is [depth, channel / 4]; a thread loads one quad of each.
    let mut left = Shared::<[Quad]>::new_slice(THREADS);
    let mut right = Shared::<[Quad]>::new_slice(THREADS);
    let loaded = first_cell + thread / 4;
    let image = (first + loaded / comptime!(output.cells())) * comptime!(input.values());
    let (top, side) =
        (loaded / output.width % output.height * conv.stride, loaded % output.width * conv.stride);

    let mut sums = Array::<Quad>::new(4_usize);
    #[unroll]
    for i in 0..4_usize {
        sums[i] = Quad::new(0.0_f32);
    }
    for start in range_stepped(0_usize, depth, DEPTH) {
        let mut values = Quad::new(0.0_f32);
        let mut factors = Quad::new(0.0_f32);
        #[unroll]
        for lane in 0..4_usize {
            let k = start + thread % 4 * 4 + lane;
            let tap = k / input.channels;
            // In the padding these wrap round, past the input's size.
            let (row, column) = (top + tap / wide - conv.pad, side + tap % wide - conv.pad);
            if loaded < cells && k < depth && row < input.height && column < input.width {
                values.insert(
                    lane,
                    x[image + (row * input.width + column) * input.channels + k % input.channels],
                );
            }
            let k = start + thread / 16;
            if k < depth && first_channel + lane < conv.channels {
                factors.insert(lane, weights[stage.weight + k * conv.channels + first_channel + lane]);
            }
        }
        left[thread] = values;
        right[thread] = factors;
        sync_cube();
        #[unroll]
        for quad in 0..4_usize {
            #[unroll]
            for i in 0..4_usize {
                let values = left[(thread / 16 * 4 + i) * 4 + quad];
                #[unroll]
                for lane in 0..4_usize {
                    sums[i] += Quad::new(values.extract(lane)) * right[(quad * 4 + lane) * 16 + thread % 16];
                }
            }
        }
        sync_cube();
    }
    #[unroll]
    for i in 0..4_usize {
        #[unroll]
        for lane in 0..4_usize {
            let (cell, channel) = (first_cell + thread / 16 * 4 + i, first_channel + lane);
            if cell < cells && channel < conv.channels {
                y[cell * conv.channels + channel] =
                    activate(sums[i].extract(lane) + weights[stage.bias + channel], stage.relu);
            }
        }
    }
}
