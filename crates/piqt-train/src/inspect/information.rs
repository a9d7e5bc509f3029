//! The predictive information of single transitions: by episode, and with parts of them hidden.

use anyhow::Result;
use burn::module::Module;
use piqt_core::{Episode, Observation, Stream};
use piqt_kernels::Kernels;
use piqt_model::{CebForm, Pass};
use piqt_replay::{Sample, Transition};
use rand::seq::SliceRandom;

use super::{Probes, transitions};
use crate::evaluation::Kept;
use crate::trainer::Trainer;

/// As in the paper's Figure 5.
const BATCH: usize = 128;
/// The batches in each estimate with parts hidden.
const BATCHES: usize = 8;

/// Which of a transition's parts are its own, in the order arm, task, camera.
const SHORTCUTS: [(&str, [bool; 3]); 4] = [
    ("arm_alone", [true, false, false]),
    ("task_alone", [false, true, false]),
    ("camera_alone", [false, false, true]),
    ("no_camera", [true, true, false]),
];

/// An episode whose last transition has the action and arm of one transition, the context and first frame of
/// another, and the later frames of a third.
fn spliced([arm, task, camera]: [Transition; 3], frames: usize) -> Episode {
    let mut observations = vec![task.episode.observations[0].clone()];
    for ago in (0..=frames).rev() {
        let [own, seen] =
            [arm, camera].map(|part| &part.episode.observations[(part.step + 1).saturating_sub(ago)]);
        observations.push(Observation { image: seen.image.clone(), ..own.clone() });
    }
    Episode {
        observations,
        context: task.episode.context.clone(),
        actions: vec![arm.episode.actions[arm.step].clone(); frames + 1],
        rewards: vec![arm.episode.rewards[arm.step]; frames + 1],
        skill: String::new(),
        ..*task.episode
    }
}

impl Trainer {
    /// Each transition's `[information, TD error]`, with the others as its negatives.
    fn rows(&self, transitions: Vec<Transition>, rng: &mut Stream) -> Result<Vec<[f32; 2]>> {
        let (learner, batch) =
            (&self.learning.learner, self.labelled(&Sample { transitions, successes: 0 }, rng));
        learner.losses(&learner.agent.valid(), batch, &mut Pass::inference(Kernels::Tuned)).rows()
    }

    /// Every transition with its episode's index, shuffled. None if they cannot be measured.
    fn shuffled<'a>(&self, kept: &'a [Kept], rng: &mut Stream) -> Vec<(usize, Transition<'a>)> {
        let each = kept
            .iter()
            .enumerate()
            .flat_map(|(index, kept)| transitions(&kept.episode).map(move |t| (index, t)));
        let mut all = Vec::from_iter(each);
        all.shuffle(rng);
        if self.config.ceb.weight > 0.0 && all.len() >= BATCH { all } else { Vec::new() }
    }

    /// Each episode's mean `[information, TD error]`. There are none without the predictive-information
    /// loss, or with too few steps for a batch.
    pub fn information(&self, kept: &[Kept]) -> Result<Vec<[f32; 2]>> {
        let rng = &mut self.analysis_stream();
        let all = self.shuffled(kept, rng);
        let mut means = vec![[0.0; 2]; if all.is_empty() { 0 } else { kept.len() }];
        for part in all.chunks(BATCH) {
            // The last batch is filled up from the first, so that every step has as many negatives.
            let batch = part.iter().chain(&all).take(BATCH).map(|(_, transition)| *transition);
            for ((index, Transition { episode, .. }), row) in
                part.iter().zip(self.rows(batch.collect(), rng)?)
            {
                means[*index] = [0, 1].map(|i| means[*index][i] + row[i] / episode.steps() as f32);
            }
        }
        Ok(means)
    }

    /// The estimate, and in the paper's form also when a batch's rows differ only in some parts, and share the
    /// rest with its first row.
    pub(super) fn shortcuts(&self, kept: &[Kept]) -> Result<Probes> {
        let (rng, frames) = (&mut self.analysis_stream(), self.config.model.frames);
        let (all, mut probes) = (self.shuffled(kept, rng), Probes::new());
        let batches = all.as_chunks::<BATCH>().0.iter().take(BATCHES);
        let rows = (batches.len() * BATCH) as f64;
        let mut add = |name: &str, transitions: &[Transition]| {
            let sum: f32 = self.rows(transitions.into(), rng)?.iter().map(|row| row[0]).sum();
            *probes.entry(format!("information/{name}")).or_default() += f64::from(sum) / rows;
            anyhow::Ok(())
        };
        for batch in batches {
            add("all", &Vec::from_iter(batch.iter().map(|(_, row)| *row)))?;
            for (name, own) in SHORTCUTS.iter().filter(|_| self.config.model.ceb_form == CebForm::Paper) {
                let splice = |&(_, row): &(_, Transition)| {
                    spliced(own.map(|own| if own { row } else { batch[0].1 }), frames)
                };
                let episodes = Vec::from_iter(batch.iter().map(splice));
                let last = episodes.iter().map(|episode| Transition { episode, step: frames });
                add(name, &Vec::from_iter(last))?;
            }
        }
        Ok(probes)
    }
}
