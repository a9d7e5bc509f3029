//! A small head in one launch: a workgroup takes a state through every iteration, and its
//! candidates' activations never leave workgroup memory.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::search::{self, Draws, Sizes};
use super::stage::{self, Merging};
use super::{Job, THREADS, arg, norm, threads};
use crate::cem::program::{Program, Search, Stage};
use crate::op::Op;

/// Metal's limit on workgroup memory, in bytes.
const MEMORY: usize = 32 << 10;
/// Past this many multiply-adds a candidate, tiles reuse the weights better.
const MULTIPLY_ADDS: usize = 1 << 17;
/// Mesa's software driver silently ends a thread's loops after 65,535 turns in all.
const TURNS: usize = 55_000;

/// How many candidates go through the layers together, or `None` if the search is too large.
pub(super) fn chunk(program: &Program, search: Search, like: &CubeTensor) -> Option<usize> {
    let words = MEMORY.min(like.client.properties().hardware.max_shared_memory_size) / 4;
    // The 64 are for padding between the arrays.
    let spare = words.checked_sub(search.samples + search.elites + 2 * program.action_dim + THREADS + 64)?;
    let chunk = [64, 32, 16, 8, 4].into_iter().find(|chunk| 2 * chunk * program.widest() <= spare)?;
    let chunk = chunk.min(search.samples.next_power_of_two());
    let turns = |&stage: &Stage| stage::items(stage, chunk).div_ceil(THREADS) * stage::turns(stage);
    let a_chunk = program.action.iter().chain(&program.head).map(turns).sum::<usize>()
        + 2 * (chunk * program.widest()).div_ceil(THREADS);
    let refit = search.samples.div_ceil(THREADS) * search.samples + 2 * search.elites;
    let in_all = search.iterations * (search.samples.div_ceil(chunk) * a_chunk + refit);
    (program.multiply_adds() <= MULTIPLY_ADDS && in_all <= TURNS).then_some(chunk)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Layers {
    action: Vec<Stage>,
    merging: Merging,
    head: Vec<Stage>,
    chunk: usize,
    widest: usize,
}

pub(super) fn run(job: &Job, chunk: usize) {
    let Program { action, merge, head, .. } = job.program;
    let layers = Layers {
        action: action.clone(),
        merging: Merging::new(merge, action),
        head: head.clone(),
        chunk,
        widest: job.program.widest(),
    };
    let [shared, given, weights, out] = [job.shared, job.given, job.weights, job.out].map(arg);
    let (count, [low, high]) = (CubeCount::new_1d(job.states as u32), job.noise.key);
    // SAFETY: `chunk` has checked that the widest stage fits workgroup memory, and there is a workgroup a state.
    unsafe {
        whole_search::launch_unchecked(
            &job.out.client,
            count,
            threads(),
            shared,
            given,
            weights,
            out,
            job.first,
            job.shared_first,
            low,
            high,
            job.sizes,
            layers,
        )
    }
}

#[cube]
fn layer(
    x: &[f32],
    y: &mut [f32],
    weights: &[f32],
    scratch: &mut [f32],
    #[comptime] stage: Stage,
    #[comptime] chunk: usize,
) {
    let items = comptime!(stage::items(stage, chunk));
    for turn in 0..comptime!(items.div_ceil(THREADS)) {
        let item = turn * THREADS + UNIT_POS as usize;
        if comptime!(matches!(stage.op, Op::LayerNorm { .. })) {
            let rows = comptime!(chunk * stage.input.cells());
            norm::normalize(x, y, weights, weights, scratch, item, rows, stage);
        } else {
            if item < items {
                stage::run(x, y, weights, weights, item, stage, comptime!(stage::rows(stage, chunk)));
            }
        }
    }
    sync_cube();
}

/// Runs `stages` back and forth between two buffers, starting from `even`.
#[cube]
#[allow(clippy::needless_range_loop)] // A kernel unrolls only ranges.
fn through(
    even: &mut [f32],
    odd: &mut [f32],
    weights: &[f32],
    scratch: &mut [f32],
    #[comptime] stages: Vec<Stage>,
    #[comptime] chunk: usize,
) {
    #[unroll]
    for i in 0..comptime!(stages.len()) {
        if comptime!(i % 2 == 0) {
            layer(&*even, odd, weights, scratch, comptime!(stages[i]), chunk);
        } else {
            layer(&*odd, even, weights, scratch, comptime!(stages[i]), chunk);
        }
    }
}

#[cube(launch_unchecked)]
fn whole_search(
    shared: &[f32],
    given: &[f32],
    weights: &[f32],
    out: &mut [f32],
    first: usize,
    shared_first: usize,
    key_low: u32,
    key_high: u32,
    #[comptime] sizes: Sizes,
    #[comptime] layers: Layers,
) {
    let (chunk, samples, width) =
        comptime!((layers.chunk, sizes.search.samples, sizes.state_dim + sizes.action_dim));
    let thread = UNIT_POS as usize;
    let mut merged = Shared::<[f32]>::new_slice(comptime!(chunk * layers.widest));
    let mut own = Shared::<[f32]>::new_slice(comptime!(chunk * layers.widest));
    let mut scratch = Shared::<[f32]>::new_slice(THREADS);
    let mut logits = Shared::<[f32]>::new_slice(samples);
    let mut gaussians = Shared::<[f32]>::new_slice(comptime!(2 * sizes.action_dim));
    for iteration in 0..sizes.search.iterations {
        let draws = Draws { key_low, key_high, state: first + CUBE_POS, iteration, slot: 0_usize };
        for start in range_stepped(0_usize, samples, chunk) {
            // The action's layers start in whichever buffer makes them end in `own`.
            for item in range_stepped(thread, comptime!(chunk * width), THREADS) {
                let value =
                    search::input(given, &gaussians, draws, start + item / width, item % width, sizes);
                if comptime!(layers.action.len() % 2 == 0) {
                    own[item] = value;
                } else {
                    merged[item] = value;
                }
            }
            sync_cube();
            if comptime!(layers.action.len() % 2 == 0) {
                through(
                    &mut own,
                    &mut merged,
                    weights,
                    &mut scratch,
                    comptime!(layers.action.clone()),
                    chunk,
                );
            } else {
                through(
                    &mut merged,
                    &mut own,
                    weights,
                    &mut scratch,
                    comptime!(layers.action.clone()),
                    chunk,
                );
            }
            for item in range_stepped(thread, comptime!(chunk * layers.merging.map.values()), THREADS) {
                merged[item] = stage::merge(
                    shared,
                    &own,
                    weights,
                    shared_first + CUBE_POS,
                    item,
                    comptime!(layers.merging),
                );
            }
            sync_cube();
            through(&mut merged, &mut own, weights, &mut scratch, comptime!(layers.head.clone()), chunk);
            if thread < chunk && start + thread < samples {
                logits[start + thread] =
                    if comptime!(layers.head.len() % 2 == 0) { merged[thread] } else { own[thread] };
            }
            sync_cube();
        }
        search::refit(given, &logits, &mut gaussians, out, draws, sizes);
    }
}
