//! The graph's twin of `Cem::maximise`, and of the interface's action scale and safety bounds.

use piqt_algo::{Cem, VARIANCE_FLOOR};
use piqt_core::outside::Interface;
use piqt_core::outside::names::{ACTION_HIGH, ACTION_LOW};

use crate::graph::{Graph, Var};

pub struct Actions<'a> {
    middle: Var<'a>,
    half: Var<'a>,
    /// In the environment's units.
    safe: [Var<'a>; 2],
}

impl<'a> Actions<'a> {
    pub fn new(graph: &'a Graph, interface: &Interface) -> Self {
        let (middle, half): (Vec<_>, Vec<_>) = interface.action_scale().unzip();
        let [low, high] =
            [&interface.action.low, &interface.action.high].map(|side| graph.vector(side.clone()));
        let given = |key| graph.input(key, &interface.action_shape).rows_of(&[]).max(low).min(high);
        Self {
            middle: graph.vector(middle),
            half: graph.vector(half),
            safe: [ACTION_LOW, ACTION_HIGH].map(given),
        }
    }

    pub fn scale_in(&self, actions: Var<'a>) -> Var<'a> {
        ((actions - self.middle) / self.half.max(actions.graph.scalar(f32::MIN_POSITIVE))).clamp(-1.0, 1.0)
    }

    /// The best safe action in the environment's units, and its logit.
    pub fn maximise(
        &self,
        cem: Cem,
        noise: Var<'a>,
        logits: impl Fn(Var<'a>) -> Var<'a>,
    ) -> (Var<'a>, Var<'a>) {
        let (graph, [low, high]) = (noise.graph, self.safe.map(|side| self.scale_in(side)));
        let (mut mean, mut spread) = (graph.scalar(0.0), graph.scalar(cem.initial_std as f32));
        let iterations = (0..cem.iterations).map(|iteration| {
            let normal = noise.narrow(0, iteration, 1).op("Squeeze", &[graph.ints(&[0])]);
            let candidates = (normal * spread + mean).max(low).min(high);
            let [scores, indices] = logits(candidates).top(cem.elites);
            let elites = candidates.op("Gather", &[indices]);
            mean = elites.reduce("ReduceMean", 0);
            let deviation = elites - mean;
            spread = (deviation * deviation)
                .reduce("ReduceMean", 0)
                .max(graph.scalar(VARIANCE_FLOOR))
                .op("Sqrt", &[]);
            [elites, scores]
        });
        let [best, logit] =
            Vec::from_iter(iterations)[cem.iterations - 1].map(|sorted| sorted.narrow(0, 0, 1));
        ((best * self.half + self.middle).max(self.safe[0]).min(self.safe[1]), logit)
    }
}
