//! CubeCL kernels for any GPU. They use no subgroup operation, 256 threads a workgroup, and no more
//! workgroup memory than Metal has.

// Kernels index with arithmetic that the `cube` macro must see spelled out.
#![allow(clippy::manual_div_ceil, clippy::manual_is_multiple_of, clippy::too_many_arguments)]
// A checked launch puts a counter in every loop, which keeps a shader compiler from unrolling it.
#![allow(unsafe_code)]

mod columns;
pub(crate) mod layer;
mod norm;
mod product;
mod search;
mod stage;
mod tiled;
mod workgroup;

use burn::tensor::{DType, Shape};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::tensor::CubeTensor;
use cubecl::calculate_cube_count_elemwise;
use cubecl::prelude::*;

use self::search::Sizes;
use crate::cem::program::{Inputs, Program, Search};
use crate::noise::Noise;

const THREADS: usize = 256;
/// About how many workgroups it takes to occupy a large card.
const BUSY: usize = 128;
/// The most values in one scratch buffer, unless a single candidate needs more: 64 MB.
const SCRATCH: usize = 1 << 24;

/// `[batch, action_dim + 1]`: each state's best action, then its logit. Nothing is read back.
pub(crate) fn search(
    inputs: Inputs<CubeTensor>,
    program: &Program,
    search: Search,
    noise: Noise,
) -> CubeTensor {
    let [features, state_and_bounds, weights] =
        [inputs.features, inputs.state_and_bounds, inputs.weights].map(into_contiguous);
    let (batch, chunk) = (features.meta.shape()[0], workgroup::chunk(program, search, &weights));
    let out = empty(&weights, [batch, program.action_dim + 1]);
    let per_state =
        if chunk.is_some() { program.merge.map.values() } else { search.samples * program.widest() };
    let group = (SCRATCH / per_state).clamp(1, batch.min(1 << 15));
    let sizes = Sizes { state_dim: program.state_dim, action_dim: program.action_dim, search };
    for first in (0..batch).step_by(group) {
        let states = group.min(batch - first);
        let (shared, shared_first) = match program.shared {
            None => (features.clone(), first),
            Some(stage) => {
                let shared = empty(&weights, [states, stage.output.values()]);
                product::convolve(stage, [&features, &weights, &weights], first, states, &shared);
                (shared, 0)
            }
        };
        let (given, weights, out) = (&state_and_bounds, &weights, &out);
        let job =
            Job { program, sizes, noise, first, states, shared: &shared, shared_first, given, weights, out };
        match chunk {
            Some(chunk) => workgroup::run(&job, chunk),
            None => tiled::run(&job),
        }
    }
    out
}

/// The kernels that `search` runs on the device of `weights`.
pub(crate) fn path(program: &Program, search: Search, weights: &CubeTensor) -> &'static str {
    if workgroup::chunk(program, search, weights).is_some() { "cubecl-workgroup" } else { "cubecl-tiled" }
}

/// The search in `states` states of the batch, from `first` on.
struct Job<'a> {
    program: &'a Program,
    sizes: Sizes,
    noise: Noise,
    first: usize,
    states: usize,
    /// Each state's part of the merge; that of state `first` is at index `shared_first`.
    shared: &'a CubeTensor,
    shared_first: usize,
    /// The whole batch's states and bounds.
    given: &'a CubeTensor,
    weights: &'a CubeTensor,
    out: &'a CubeTensor,
}

pub(crate) fn empty(like: &CubeTensor, shape: impl Into<Shape>) -> CubeTensor {
    empty_device_contiguous_dtype(like.client.clone(), like.device.clone(), shape.into(), DType::F32)
}

fn arg(tensor: &CubeTensor) -> BufferArg {
    tensor.clone().into_buffer_arg()
}

fn threads() -> CubeDim {
    CubeDim::new_1d(THREADS as u32)
}

/// Enough workgroups for a thread an item.
fn covering(like: &CubeTensor, items: usize) -> CubeCount {
    calculate_cube_count_elemwise(&like.client, items, threads())
}

/// Bytes packed four to a word, as `byte / 255`.
pub(crate) fn unpack_bytes(words: CubeTensor, shape: [usize; 4]) -> CubeTensor {
    let (out, count) = (empty(&words, shape), shape.iter().product());
    unpack::launch(&words.client, covering(&words, count), threads(), arg(&words), arg(&out), count);
    out
}

#[cube(launch)]
fn unpack(words: &[u32], out: &mut [f32], count: usize) {
    if ABSOLUTE_POS < count {
        let byte = (words[ABSOLUTE_POS / 4] >> (ABSOLUTE_POS % 4 * 8) as u32) & 255;
        out[ABSOLUTE_POS] = byte as f32 / 255.0;
    }
}
