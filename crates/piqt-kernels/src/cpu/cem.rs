//! The cross-entropy method on the CPU. Each task takes a few states through every iteration, and
//! scores their candidates in chunks whose activations stay in cache.

use pulp::Simd;
use rayon::prelude::*;

use super::batch::{SMALLEST_TASK, task_size};
use super::kernel::{Kernel, Kind, Source, chain};
use super::memory::{Scratch, fill_pieces};
use super::simd::Lanes;
use crate::cem::program::{Inputs, Program, Search, Stage};
use crate::noise::Noise;
use crate::op::Op;

/// About how many candidates are scored between two refits: a multiple of every register tile.
const CANDIDATES: usize = 192;

/// `[batch, action_dim + 1]`: each state's best action, then its logit.
pub(crate) fn search(inputs: Inputs<&[f32]>, program: &Program, search: Search, noise: Noise) -> Vec<f32> {
    let batch = inputs.features.len() / program.features.values();
    let kernel = |stage: &Stage, maps| {
        let weights =
            if let Op::Conv(conv) = stage.op { conv.fan_in(stage.input) } else { 1 } * stage.output.channels;
        let parameters = match stage.op {
            Op::Pool { .. } | Op::SoftArgmax { .. } => [&[][..]; 2],
            _ => [
                &inputs.weights[stage.weight..][..weights],
                &inputs.weights[stage.bias..][..stage.output.channels],
            ],
        };
        Kernel::new(Kind::Op(stage.op), stage.relu, stage.input, parameters, maps)
    };
    let candidates = batch * search.samples * search.iterations;
    let for_candidates = |stages: &[Stage], mut after_relu: bool| {
        let of_stage = |stage: &Stage| {
            let mut kernel = kernel(stage, candidates);
            kernel.shared_zeros = std::mem::replace(&mut after_relu, stage.relu);
            kernel
        };
        stages.iter().map(of_stage).collect()
    };
    let widest = program.widest();
    let searcher = Searcher {
        shared: program.shared.as_ref().map(|stage| kernel(stage, batch)),
        action: for_candidates(&program.action, false),
        head: for_candidates(&program.head, program.merge.relu),
        chunk: [96, 48, 24, 8].into_iter().find(|chunk| chunk * widest <= 1 << 14).unwrap_or(4),
        inputs: &inputs,
        program,
        search,
        noise,
    };
    let cost = program.multiply_adds() * search.samples * search.iterations;
    let (task, group) = (task_size(batch, cost), CANDIDATES.div_ceil(search.samples));
    let width = program.action_dim + 1;
    let run = |index: usize, out: &mut [f32]| {
        for (i, out) in out.chunks_mut(group * width).enumerate() {
            searcher.run(index * task + i * group, out);
        }
    };
    fill_pieces(batch * width, task * width, run).0
}

struct Searcher<'a> {
    inputs: &'a Inputs<&'a [f32]>,
    program: &'a Program,
    search: Search,
    noise: Noise,
    shared: Option<Kernel<'a>>,
    action: Vec<Kernel<'a>>,
    head: Vec<Kernel<'a>>,
    /// Candidates that go through the layers together.
    chunk: usize,
}

impl Searcher<'_> {
    /// Searches the states from `first` on, as many as `out` has room for.
    fn run(&self, first: usize, out: &mut [f32]) {
        let Program { state_dim, action_dim, .. } = *self.program;
        let (samples, width, states) =
            (self.search.samples, state_dim + action_dim, out.len() / (action_dim + 1));
        let features = self.program.features.values();
        let features = &self.inputs.features[first * features..][..states * features];
        let shared = self.shared.as_ref().map(|kernel| {
            let mut shared = Scratch::new(states * kernel.output.values());
            kernel.forward(Source::Floats(features), &mut shared);
            shared
        });
        let shared = shared.as_deref().unwrap_or(features);

        let mut gaussians = vec![(0.0, self.search.initial_std); states * action_dim];
        let (mut candidates, mut logits) =
            (Scratch::new(states * samples * width), Scratch::new(states * samples));
        let mut ranking = Vec::with_capacity(samples);
        for iteration in 0..self.search.iterations {
            for (i, candidates) in candidates.chunks_exact_mut(samples * width).enumerate() {
                self.sample(first + i, iteration, &gaussians[i * action_dim..][..action_dim], candidates);
            }
            self.score(shared, &candidates, &mut logits);
            for (i, (logits, out)) in
                logits.chunks_exact(samples).zip(out.chunks_exact_mut(action_dim + 1)).enumerate()
            {
                let action =
                    |sample: usize| &candidates[(i * samples + sample) * width + state_dim..][..action_dim];
                let elites = elites(logits, self.search.elites, &mut ranking);
                let best = elites.clone().next().expect("there is at least one elite");
                out[..action_dim].copy_from_slice(action(best));
                out[action_dim] = logits[best];
                for (d, gaussian) in gaussians[i * action_dim..][..action_dim].iter_mut().enumerate() {
                    let (values, count) =
                        (elites.clone().map(|sample| action(sample)[d]), self.search.elites as f32);
                    let mean = values.clone().sum::<f32>() / count;
                    let variance = values.map(|value| (value - mean).powi(2)).sum::<f32>() / count;
                    *gaussian = (mean, variance.max(self.search.variance_floor).sqrt());
                }
            }
        }
    }

    /// Fills rows of `[state, action]` with clipped draws from `gaussian`, a mean and a spread a dimension.
    fn sample(&self, state: usize, iteration: usize, gaussian: &[(f32, f32)], candidates: &mut [f32]) {
        let Program { state_dim, action_dim, .. } = *self.program;
        let given = &self.inputs.state_and_bounds[state * (state_dim + 2 * action_dim)..];
        let (low, high) = (&given[state_dim..][..action_dim], &given[state_dim + action_dim..][..action_dim]);
        let count = self.search.samples * action_dim;
        let (start, noise) = (((state * self.search.iterations + iteration) * count) as u32, self.noise);
        let mut normals = Scratch::new(count);
        vectorized!(|_simd| {
            for (i, normal) in normals.iter_mut().enumerate() {
                *normal = noise.normal(start.wrapping_add(i as u32));
            }
        });
        for (row, normals) in
            candidates.chunks_exact_mut(state_dim + action_dim).zip(normals.chunks_exact(action_dim))
        {
            row[..state_dim].copy_from_slice(&given[..state_dim]);
            for (d, (value, (mean, std))) in row[state_dim..].iter_mut().zip(gaussian).enumerate() {
                *value = (mean + std * normals[d]).max(low[d]).min(high[d]);
            }
        }
    }

    fn score(&self, shared: &[f32], candidates: &[f32], logits: &mut [f32]) {
        let width = self.program.state_dim + self.program.action_dim;
        let score = |(index, logits): (usize, &mut [f32])| {
            let first = index * self.chunk;
            self.score_chunk(shared, first, &candidates[first * width..][..logits.len() * width], logits);
        };
        // A large head keeps every core busy on one state.
        if self.program.multiply_adds() * self.chunk >= 8 * SMALLEST_TASK {
            logits.par_chunks_mut(self.chunk).enumerate().for_each(score);
        } else {
            logits.chunks_mut(self.chunk).enumerate().for_each(score);
        }
    }

    fn score_chunk(&self, shared: &[f32], first: usize, candidates: &[f32], logits: &mut [f32]) {
        let count = logits.len();
        let mut own = Scratch::new(count * self.action[self.action.len() - 1].output.values());
        chain(&self.action, Source::Floats(candidates), &mut own);
        let mut merged = Scratch::new(count * self.program.merge.map.values());
        vectorized!(|simd| self.merge(simd, shared, first..first + count, &own, &mut merged));
        drop(own);
        chain(&self.head, Source::Floats(&merged), logits);
    }

    #[inline(always)]
    fn merge<S: Simd>(
        &self,
        simd: S,
        shared: &[f32],
        candidates: std::ops::Range<usize>,
        own: &[f32],
        merged: &mut [f32],
    ) {
        let merge = &self.program.merge;
        let (channels, values) = (merge.map.channels, merge.map.values());
        let own = own.chunks_exact(self.action[self.action.len() - 1].output.values());
        for ((candidate, own), merged) in candidates.zip(own).zip(merged.chunks_exact_mut(values)) {
            let shared = shared[candidate / self.search.samples * values..].chunks_exact(channels);
            for ((shared, merged), class) in shared.zip(merged.chunks_exact_mut(channels)).zip(&merge.class) {
                let own = &own[class * channels..][..channels];
                for_lanes!(S, at in channels => {
                    (Lanes::load(simd, shared, at) + Lanes::load(simd, own, at)).relu_if(merge.relu).store(merged, at);
                });
            }
        }
    }
}

/// The `count` best samples, best first. NaN ranks last, and a tie goes to the earlier sample.
fn elites<'a>(
    logits: &[f32],
    count: usize,
    ranking: &'a mut Vec<(f32, usize)>,
) -> impl Iterator<Item = usize> + Clone + 'a {
    ranking.clear();
    for (sample, logit) in logits.iter().map(|logit| logit.max(f32::NEG_INFINITY)).enumerate() {
        if ranking.len() == count {
            if logit <= ranking[count - 1].0 {
                continue;
            }
            ranking.pop();
        }
        ranking.insert(ranking.partition_point(|elite| elite.0 >= logit), (logit, sample));
    }
    ranking.iter().map(|elite| elite.1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn elites_skip_nan_and_break_ties_by_order() {
        let logits = [f32::NAN, 1.0, 3.0, -2.0, 3.0, f32::NAN, 1.0];
        assert_eq!(super::elites(&logits, 3, &mut Vec::new()).collect::<Vec<_>>(), [2, 4, 1]);
    }
}
