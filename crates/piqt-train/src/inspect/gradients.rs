//! How hard each loss pulls on the weights that it shares with the Bellman loss, and which way.

use std::collections::BTreeMap;

use anyhow::Result;
use piqt_kernels::Kernels;
use piqt_model::{Pass, weights};
use piqt_replay::Replay;

use super::Probes;
use crate::evaluation::Kept;
use crate::losses::BELLMAN;
use crate::to_host;
use crate::trainer::Trainer;

const BATCHES: usize = 16;

impl Trainer {
    /// Each other loss's weighted gradient against the Bellman loss's: the ratio of their lengths, and their
    /// cosine. Both are means over batches that are drawn as in training.
    pub(super) fn gradients(&self, kept: &[Kept]) -> Result<Probes> {
        let (learner, rng) = (&self.learning.learner, &mut self.analysis_stream());
        let mut replay = Replay::new(usize::MAX, 0);
        kept.iter().for_each(|kept| replay.push(kept.episode.clone()));
        let mut probes = Probes::new();
        for _ in 0..BATCHES {
            let sample = replay.sample(self.config.learner.rows(), self.config.replay.success_share, rng);
            let (batch, mut gradients) = (self.labelled(&sample, rng), BTreeMap::new());
            // A backward pass uses up its graph, so each loss has a forward pass of its own.
            loop {
                let mut parts = learner
                    .losses(&learner.agent, batch.clone(), &mut Pass::training(Kernels::Tuned))
                    .weighted;
                let (name, loss) = parts.remove(gradients.len());
                // The others go through the pass too, with no weight, so that nothing of the graph is left.
                let loss = parts.iter().fold(loss, |loss, (_, other)| loss + other.clone() * 0.0);
                gradients
                    .insert(name, to_host(weights::flatten_gradients(&learner.agent.q, &loss.backward()))?);
                if gradients.len() > parts.len() {
                    break;
                }
            }
            let bellman = gradients.remove(BELLMAN).unwrap_or_default();
            for (name, own) in gradients {
                let pairs = || {
                    own.iter()
                        .zip(&bellman)
                        .filter(|(own, _)| **own != 0.0)
                        .map(|(a, b)| [a, b].map(|x| f64::from(*x)))
                };
                let [own, both, other] =
                    [[0, 0], [0, 1], [1, 1]].map(|[i, j]| pairs().map(|pair| pair[i] * pair[j]).sum::<f64>());
                for (kind, value) in [("size", (own / other).sqrt()), ("cosine", both / (own * other).sqrt())]
                {
                    *probes.entry(format!("gradient/{name}/{kind}")).or_default() += value / BATCHES as f64;
                }
            }
        }
        Ok(probes)
    }
}
