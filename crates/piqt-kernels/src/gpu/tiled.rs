//! A large head, a launch a layer, on as many candidates as fit the scratch buffers.

use cubecl::prelude::*;

use super::search::{self, Draws, Sizes};
use super::stage::{self, Merging};
use super::{Job, SCRATCH, arg, covering, empty, layer, threads};

pub(super) fn run(job: &Job) {
    let Job { program, sizes, first, given, weights, out, .. } = *job;
    let (client, [low, high], merging) =
        (&out.client, job.noise.key, Merging::new(&program.merge, &program.action));
    let candidates = job.states * sizes.search.samples;
    let chunk = (SCRATCH / program.widest()).clamp(1, candidates);
    let [mut x, mut y] = [(); 2].map(|()| empty(out, [chunk * program.widest()]));
    let (logits, gaussians) = (empty(out, [candidates]), empty(out, [job.states * 2 * sizes.action_dim]));
    for iteration in 0..sizes.search.iterations {
        for start in (0..candidates).step_by(chunk) {
            let count = chunk.min(candidates - start);
            let items = count * (sizes.state_dim + sizes.action_dim);
            draw::launch(
                client,
                covering(out, items),
                threads(),
                arg(given),
                arg(&gaussians),
                arg(&x),
                items,
                first,
                start,
                iteration,
                low,
                high,
                sizes,
            );
            // `None` stands for the merge.
            for step in program.action.iter().map(Some).chain([None]).chain(program.head.iter().map(Some)) {
                match step {
                    Some(stage) => layer::forward(*stage, [&x, weights, weights], count, &y),
                    None => {
                        let (items, samples) = (count * merging.map.values(), sizes.search.samples);
                        let (shared, offset) = (arg(job.shared), job.shared_first * samples + start);
                        merge::launch(
                            client,
                            covering(out, items),
                            threads(),
                            shared,
                            arg(&x),
                            arg(&y),
                            arg(weights),
                            items,
                            offset,
                            samples,
                            merging,
                        );
                    }
                }
                std::mem::swap(&mut x, &mut y);
            }
            keep::launch(client, covering(out, count), threads(), arg(&x), arg(&logits), count, start);
        }
        let states = CubeCount::new_1d(job.states as u32);
        refit::launch(
            client,
            states,
            threads(),
            arg(given),
            arg(&logits),
            arg(&gaussians),
            arg(out),
            first,
            iteration,
            low,
            high,
            sizes,
        );
    }
}

#[cube(launch)]
fn draw(
    given: &[f32],
    gaussians: &[f32],
    x: &mut [f32],
    items: usize,
    first: usize,
    start: usize,
    iteration: usize,
    key_low: u32,
    key_high: u32,
    #[comptime] sizes: Sizes,
) {
    let (samples, width) = comptime!((sizes.search.samples, sizes.state_dim + sizes.action_dim));
    if ABSOLUTE_POS < items {
        let candidate = start + ABSOLUTE_POS / width;
        let slot = candidate / samples;
        let draws = Draws { key_low, key_high, state: first + slot, iteration, slot };
        x[ABSOLUTE_POS] =
            search::input(given, gaussians, draws, candidate % samples, ABSOLUTE_POS % width, sizes);
    }
}

/// `offset` counts the candidates before this chunk, from the first state in `shared`.
#[cube(launch)]
fn merge(
    shared: &[f32],
    own: &[f32],
    y: &mut [f32],
    weights: &[f32],
    items: usize,
    offset: usize,
    samples: usize,
    #[comptime] merging: Merging,
) {
    if ABSOLUTE_POS < items {
        let state = (offset + ABSOLUTE_POS / comptime!(merging.map.values())) / samples;
        y[ABSOLUTE_POS] = stage::merge(shared, own, weights, state, ABSOLUTE_POS, merging);
    }
}

#[cube(launch)]
fn keep(x: &[f32], logits: &mut [f32], count: usize, start: usize) {
    if ABSOLUTE_POS < count {
        logits[start + ABSOLUTE_POS] = x[ABSOLUTE_POS];
    }
}

#[cube(launch)]
fn refit(
    given: &[f32],
    logits: &[f32],
    gaussians: &mut [f32],
    out: &mut [f32],
    first: usize,
    iteration: usize,
    key_low: u32,
    key_high: u32,
    #[comptime] sizes: Sizes,
) {
    let draws = Draws { key_low, key_high, state: first + CUBE_POS, iteration, slot: CUBE_POS };
    search::refit(given, logits, gaussians, out, draws, sizes);
}
