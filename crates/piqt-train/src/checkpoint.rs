//! A checkpoint folder: `state.safetensors`, and the replay in episode files that never change.
//!
//! New episode files are written first, then the state that names them takes the old one's place,
//! and only then are files that it does not name removed. A crash at any point leaves a whole checkpoint.

use std::fs::{self, File};
use std::io::BufReader;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::tensor::Tensor;
use piqt_core::{Spec, UNFINISHED, write_atomically};
use piqt_model::{ModelConfig, matrix, weights};
use piqt_replay::{Limiter, read_episodes, write_episodes};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::feed::Cursor;
use crate::tensor_file::{self, Format};
use crate::to_host;
use crate::trainer::{Counters, Trainer, empty_replay};

const FORMAT: Format = Format { name: "piqt-checkpoint", version: 1 };
const STATE: &str = "state.safetensors";
const EPISODES: &str = ".episodes";
/// About how much replay goes in one file.
const FILE_BYTES: usize = 32 << 20;

#[derive(Serialize, Deserialize)]
struct Info {
    counters: Counters,
    limiter: Limiter,
    spec: Spec,
    model: ModelConfig,
    /// The numbers of the episodes in replay.
    replay: Range<u64>,
    /// The numbers in each episode file. The first may start before `replay` does.
    files: Vec<Range<u64>>,
    dataset: Option<Cursor>,
}

fn file_name(numbers: &Range<u64>) -> String {
    format!("{:010}-{:010}{EPISODES}", numbers.start, numbers.end)
}

pub fn is_checkpoint(folder: &Path) -> bool {
    folder.join(STATE).exists()
}

/// Removes a checkpoint's unfinished files, and its episode files but for `kept`.
pub fn remove_episodes(folder: &Path, kept: &[Range<u64>]) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with(UNFINISHED)
            || name.ends_with(EPISODES) && !kept.iter().any(|file| file_name(file) == name)
        {
            fs::remove_file(folder.join(name))?;
        }
    }
    Ok(())
}

impl Trainer {
    fn tensors(&self) -> Vec<(String, Tensor<1>)> {
        let (learner, updater) = (&self.learning.learner, &self.learning.updater);
        let networks = [
            ("online", weights::flatten(&learner.agent)),
            ("lagged.first", updater.first.weights()),
            ("lagged.second", updater.second.weights()),
            ("lagged.queued", updater.queued.clone()),
        ];
        let moments = learner
            .optimizer
            .moments
            .iter()
            .enumerate()
            .map(|(i, moment)| (format!("optimizer.{i}"), moment.clone()));
        networks.into_iter().map(|(name, tensor)| (name.into(), tensor)).chain(moments).collect()
    }

    /// Saves everything that the run needs to go on. It refuses weights that are not finite, so
    /// the last good checkpoint stays.
    pub fn save(&mut self, folder: &Path) -> Result<()> {
        let tensors = self
            .tensors()
            .into_iter()
            .map(|(name, tensor)| Ok((name, to_host(tensor)?)))
            .collect::<Result<Vec<_>>>()?;
        let finite = tensors.iter().flat_map(|(_, values)| values).all(|value| value.is_finite());
        ensure!(
            finite,
            "the weights are not finite at step {}; lower learner.learning_rate",
            self.counters.step
        );
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;

        let replay = self.replay.numbers();
        let mut files: Vec<_> = self.saved.iter().filter(|file| file.end > replay.start).cloned().collect();
        let (kept, mut bytes) = (files.len(), 0);
        let unsaved = files.last().map_or(replay.start, |file| file.end)..replay.end;
        let mut start = unsaved.start;
        for number in unsaved {
            bytes += self.replay.episode(number).bytes();
            if bytes >= FILE_BYTES || number + 1 == replay.end {
                files.push(start..number + 1);
                (start, bytes) = (number + 1, 0);
            }
        }
        let held = &self.replay;
        files[kept..].par_iter().try_for_each(|numbers| {
            let episodes: Vec<_> = numbers.clone().map(|number| held.episode(number)).collect();
            write_atomically(&folder.join(file_name(numbers)), |out| write_episodes(out, &episodes))
        })?;

        let (spec, model) = (self.architecture.spec.clone(), self.config.model.clone());
        let dataset = self.feed.as_ref().map(|feed| feed.cursor);
        let info =
            Info { counters: self.counters, limiter: self.limiter, spec, model, replay, files, dataset };
        let tensors = tensors.iter().map(|(name, values)| (name.clone(), vec![values.len()], &values[..]));
        tensor_file::write(&folder.join(STATE), FORMAT, &info, tensors.collect())?;
        self.saved = info.files;

        remove_episodes(folder, &self.saved)
    }

    /// Takes on the whole state of a checkpoint, or fails.
    pub fn restore(&mut self, folder: &Path) -> Result<()> {
        let path = folder.join(STATE);
        let info =
            self.restore_state(&path).with_context(|| format!("cannot resume from {}", path.display()))?;
        self.replay = empty_replay(&self.config, info.replay.start);
        if let Some((feed, cursor)) = self.feed.as_mut().zip(info.dataset) {
            feed.restore(cursor)?;
        }
        for files in info.files.chunks(rayon::current_num_threads()) {
            let read = |numbers: &Range<u64>| {
                let path = folder.join(file_name(numbers));
                let read = || {
                    let episodes = read_episodes(BufReader::new(File::open(&path)?))?;
                    ensure!(
                        episodes.len() == numbers.clone().count(),
                        "it holds other episodes than the checkpoint names"
                    );
                    Ok(numbers.clone().zip(episodes))
                };
                read().with_context(|| format!("cannot read the replay file {}", path.display()))
            };
            for (number, episode) in
                files.par_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().flatten()
            {
                if info.replay.contains(&number) {
                    self.replay.push(episode);
                }
            }
        }
        (self.counters, self.limiter, self.saved) = (info.counters, info.limiter, info.files);
        Ok(())
    }

    /// Takes on a checkpoint's networks and counters alone, to measure them. False if there is none.
    pub fn restore_networks(&mut self, folder: &Path) -> Result<bool> {
        let (path, exists) = (folder.join(STATE), is_checkpoint(folder));
        if exists {
            self.counters = self
                .restore_state(&path)
                .with_context(|| format!("cannot read {}", path.display()))?
                .counters;
        }
        Ok(exists)
    }

    fn restore_state(&mut self, path: &Path) -> Result<Info> {
        let (info, mut stored) = tensor_file::read::<Info>(path, FORMAT)?;
        ensure!(
            info.spec == self.architecture.spec
                && info.model == self.config.model
                && info.dataset.is_some() == self.config.dataset.is_some(),
            "it was saved with other dataset, [model] or [env] settings than the run's config.toml now has; undo that edit"
        );
        let load = |(name, like): (String, Tensor<1>)| {
            Ok(matrix(stored.take(&name, like.dims()[0])?, 1, &like.device()).flatten(0, 1))
        };
        let mut networks = self.tensors().into_iter().map(load).collect::<Result<Vec<Tensor<1>>>>()?;
        let (learner, updater) = (&mut self.learning.learner, &mut self.learning.updater);
        learner.optimizer.moments = networks.split_off(4);
        let [online, first, second, queued] =
            networks.try_into().expect("four networks come before the moments");
        weights::assign(&mut learner.agent, &online);
        learner.step = info.counters.step;
        updater.first.set_weights(first);
        updater.second.set_weights(second);
        updater.queued = queued;
        Ok(info)
    }
}
