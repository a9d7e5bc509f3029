//! Drawing candidates and refitting to the best. A candidate is never stored: whoever needs it
//! draws it again from its counter.

use cubecl::prelude::*;

use super::THREADS;
use crate::cem::program::Search;
use crate::noise::{CENTRE, MIX, TAIL};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sizes {
    pub state_dim: usize,
    pub action_dim: usize,
    pub search: Search,
}

/// One iteration in one state.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub(super) struct Draws {
    pub key_low: u32,
    pub key_high: u32,
    /// The state's index in the batch.
    pub state: usize,
    pub iteration: usize,
    /// Which of the Gaussians and of the runs of logits are this state's.
    pub slot: usize,
}

#[cube]
fn mix(x: u32) -> u32 {
    let x = (x ^ (x >> 16)) * comptime!(MIX[0]);
    let x = (x ^ (x >> 15)) * comptime!(MIX[1]);
    x ^ (x >> 16)
}

#[cube]
fn polynomial(x: f32, #[comptime] tail: bool) -> f32 {
    let mut sum = f32::new(0.0_f32);
    #[unroll]
    for i in 0..9_usize {
        sum = sum * x + comptime!(if tail { TAIL[i] } else { CENTRE[i] });
    }
    sum
}

/// The twin of [`Noise::normal`](crate::Noise::normal).
#[cube]
fn normal(draws: Draws, counter: u32) -> f32 {
    let bits = mix(mix(counter ^ draws.key_low) + draws.key_high);
    let x = (((bits >> 8) | 1) as f32 - 8_388_608.0) / 8_388_608.0;
    let w = -((1.0 - x) * (1.0 + x)).ln();
    let factor = select(w < 5.0, polynomial(w - 2.5, false), polynomial(w.abs().sqrt() - 3.0, true));
    x * factor * comptime!(std::f32::consts::SQRT_2)
}

/// Dimension `d` of a sample, within the state's bounds. `gaussians` has a mean and a spread a dimension.
#[cube]
fn action(
    given: &[f32],
    gaussians: &[f32],
    draws: Draws,
    sample: usize,
    d: usize,
    #[comptime] sizes: Sizes,
) -> f32 {
    let (state_dim, action_dim) = comptime!((sizes.state_dim, sizes.action_dim));
    let search = comptime!(sizes.search);
    let counter =
        ((draws.state * search.iterations + draws.iteration) * search.samples + sample) * action_dim + d;
    let noise = normal(draws, counter as u32);
    let mut drawn = noise * search.initial_std;
    if draws.iteration > 0 {
        let at = 2 * (draws.slot * action_dim + d);
        drawn = gaussians[at] + gaussians[at + 1] * noise;
    }
    let low = draws.state * comptime!(state_dim + 2 * action_dim) + state_dim + d;
    drawn.max(given[low]).min(given[low + action_dim])
}

/// Value `i` of a candidate's vector `[state, action]`.
#[cube]
pub(super) fn input(
    given: &[f32],
    gaussians: &[f32],
    draws: Draws,
    sample: usize,
    i: usize,
    #[comptime] sizes: Sizes,
) -> f32 {
    if i < sizes.state_dim {
        given[draws.state * comptime!(sizes.state_dim + 2 * sizes.action_dim) + i]
    } else {
        action(given, gaussians, draws, sample, i - sizes.state_dim, sizes)
    }
}

/// An integer that orders as the float does, with NaN lowest. Shader compilers may assume that no
/// float is NaN, so this looks at the bits.
#[cube]
fn order(logit: f32) -> u32 {
    let bits = u32::reinterpret(logit);
    let magnitude = bits & 0x7fff_ffff_u32;
    let key = select(bits == magnitude, 0x8000_0000_u32 + magnitude, 0x8000_0000_u32 - magnitude);
    select(magnitude > 0x7f80_0000_u32, 0_u32, key)
}

/// Writes the best sample and its logit to `out`, and the elites' Gaussian to `gaussians`.
/// Every thread of a workgroup calls it.
#[cube]
pub(super) fn refit(
    given: &[f32],
    logits: &[f32],
    gaussians: &mut [f32],
    out: &mut [f32],
    draws: Draws,
    #[comptime] sizes: Sizes,
) {
    let (action_dim, search) = comptime!((sizes.action_dim, sizes.search));
    let (thread, start) = (UNIT_POS as usize, draws.slot * search.samples);
    let mut elites = Shared::<[usize]>::new_slice(search.elites);
    for sample in range_stepped(thread, search.samples, THREADS) {
        let own = order(logits[start + sample]);
        let mut rank = 0_usize;
        for other in 0..search.samples {
            let key = order(logits[start + other]);
            rank += select(key > own || (key == own && other < sample), 1_usize, 0_usize);
        }
        if rank < search.elites {
            elites[rank] = sample;
        }
    }
    sync_cube();
    let row = draws.state * comptime!(action_dim + 1);
    if thread < action_dim {
        let count = comptime!(search.elites as f32);
        let mut sum = f32::new(0.0_f32);
        for elite in 0..search.elites {
            sum += action(given, &*gaussians, draws, elites[elite], thread, sizes);
        }
        let mean = sum / count;
        let mut squares = f32::new(0.0_f32);
        for elite in 0..search.elites {
            let deviation = action(given, &*gaussians, draws, elites[elite], thread, sizes) - mean;
            squares += deviation * deviation;
        }
        out[row + thread] = action(given, &*gaussians, draws, elites[0], thread, sizes);
        let at = 2 * (draws.slot * action_dim + thread);
        gaussians[at] = mean;
        gaussians[at + 1] = (squares / count).max(search.variance_floor).sqrt();
    }
    if thread == 0 {
        out[row + action_dim] = logits[start + elites[0]];
    }
    sync_cube();
}
