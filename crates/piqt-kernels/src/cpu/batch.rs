//! Spreads a batch over the cores.

use rayon::prelude::*;

use super::kernel::{Gradients, Kernel, Source, chain};
use super::memory::fill_pieces;
use super::winograd::Winograd;

/// Work below this many multiply-adds takes less time than handing it to another core.
pub(super) const SMALLEST_TASK: usize = 1 << 20;

/// How many of `count` items, of this cost each, go in one task. A few tasks a thread let a
/// thread that was busy elsewhere join late.
pub(super) fn task_size(count: usize, cost: usize) -> usize {
    let threads = rayon::current_num_threads();
    let tasks = (count * cost / SMALLEST_TASK).clamp(1, if threads == 1 { 1 } else { 4 * threads });
    count.div_ceil(tasks)
}

/// How many maps pass through `kernels` at once: few, so that they are still in cache for the next
/// pass, but enough to give every matrix product some rows.
fn cached_maps(kernels: &[Kernel]) -> usize {
    let widest = kernels.iter().map(|kernel| kernel.input.values().max(kernel.output.values()));
    let products = kernels.iter().filter(|kernel| kernel.weight.len() > kernel.bias.len());
    let least = products.map(|kernel| 24 / kernel.output.cells()).fold(1, usize::max);
    ((1 << 15) / widest.fold(1, usize::max) / least).max(1) * least
}

/// One or more kernels in a row. Only the last one's output is ever whole in memory.
pub(crate) fn forward(kernels: &[Kernel], x: Source) -> Vec<f32> {
    let (input, output) = (kernels[0].input.values(), kernels[kernels.len() - 1].output.values());
    let (maps, step) = (x.len() / input, cached_maps(kernels));
    let task = task_size(maps, kernels.iter().map(|kernel| kernel.cost).sum());
    let run = |index: usize, y: &mut [f32]| {
        let x = x.part(index * task * input, task * input);
        x.chunks(step * input).zip(y.chunks_mut(step * output)).for_each(|(x, y)| chain(kernels, x, y));
    };
    fill_pieces(maps * output, task * output, run).0
}

/// The gradients of the input, the weight and the bias. Only a convolution can leave out the first.
pub(crate) fn backward(kernel: &Kernel, x: Source, y: &[f32], dy: &[f32], to_input: bool) -> [Vec<f32>; 3] {
    let (input, output) = (kernel.input.values(), kernel.output.values());
    let maps = x.len() / input;
    // Each task has a copy of the weight's gradient to clear and add, which must stay a small part.
    let task = task_size(maps, 2 * kernel.cost).max(32 / kernel.output.cells());
    let (step, winograd) = (cached_maps(std::slice::from_ref(kernel)), kernel.winograd(x));
    let weights = winograd.map_or(kernel.weight.len(), Winograd::weights);
    let run = |index: usize, dx: &mut [f32]| {
        let (mut weight, mut bias) = (vec![0.0; weights], vec![0.0; kernel.bias.len()]);
        let (mut dx, end) = (dx.chunks_mut(step * input), maps.min((index + 1) * task));
        for first in (index * task..end).step_by(step) {
            let count = step.min(end - first);
            let outputs = first * output..(first + count) * output;
            let out =
                Gradients { input: dx.next().unwrap_or_default(), weight: &mut weight, bias: &mut bias };
            kernel.backward(x.part(first * input, count * input), &y[outputs.clone()], &dy[outputs], out);
        }
        [weight, bias]
    };
    let (dx, parts) = if to_input {
        fill_pieces(maps * input, task * input, run)
    } else {
        (Vec::new(), (0..maps.div_ceil(task)).into_par_iter().map(|index| run(index, &mut [])).collect())
    };
    // Added in a fixed order, so that a run repeats bit for bit.
    let mut parts = parts.into_iter();
    let mut total = parts.next().expect("a batch is not empty");
    for part in parts {
        for (total, part) in total.iter_mut().zip(part) {
            total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
        }
    }
    let [weight, bias] = total;
    [dx, if let Some(winograd) = winograd { winograd.untransform(&weight) } else { weight }, bias]
}
