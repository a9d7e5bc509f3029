//! A checkpoint folder: `state.safetensors`, and the replay in episode files that never change.
//!
//! New episode files are written first, then the state that names them takes the old one's place,
//! and only then are files that it does not name removed. A crash at any point leaves a whole checkpoint.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::tensor::Tensor;
use piqt_core::Spec;
use piqt_model::{ModelConfig, matrix, weights};
use piqt_replay::{Archive, Limiter};
use serde::{Deserialize, Serialize};

use crate::feed::Cursor;
use crate::tensor_file::{self, Format};
use crate::to_host;
use crate::trainer::{Counters, Trainer, empty_replay};

const FORMAT: Format = Format { name: "piqt-checkpoint", version: 1 };
const STATE: &str = "state.safetensors";

#[derive(Serialize, Deserialize)]
struct Info {
    counters: Counters,
    limiter: Limiter,
    spec: Spec,
    model: ModelConfig,
    replay: Archive,
    dataset: Option<Cursor>,
}

pub fn is_checkpoint(folder: &Path) -> bool {
    folder.join(STATE).exists()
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

    /// Saves everything that the run needs to go on.
    pub fn save(&mut self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let held = self.replay.numbers();
        if !held.is_empty() {
            self.archive.forget_before(held.start);
            let unsaved = (self.archive.numbers().end..held.end).map(|number| self.replay.episode(number));
            self.archive.append(folder, &Vec::from_iter(unsaved))?;
        }
        self.save_state(folder)?;
        self.archive.sweep(folder)
    }

    /// It refuses weights that are not finite, so the last good checkpoint stays.
    fn save_state(&self, folder: &Path) -> Result<()> {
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
        let (spec, model) = (self.architecture.spec.clone(), self.config.model.clone());
        let dataset = self.feed.as_ref().map(|feed| feed.cursor);
        let info = Info {
            counters: self.counters,
            limiter: self.limiter,
            spec,
            model,
            replay: self.archive.clone(),
            dataset,
        };
        let tensors = tensors.iter().map(|(name, values)| (name.clone(), vec![values.len()], &values[..]));
        tensor_file::write(&folder.join(STATE), FORMAT, &info, tensors.collect())
    }

    /// Takes on the whole state of a checkpoint, or fails.
    pub fn restore(&mut self, folder: &Path) -> Result<()> {
        let dataset = self.restore_info(folder)?;
        if let Some((feed, cursor)) = self.feed.as_mut().zip(dataset) {
            feed.restore(cursor)?;
        }
        self.replay = empty_replay(&self.config, self.archive.numbers().start);
        self.archive.read(folder, |episode| {
            self.replay.push(episode);
            Ok(())
        })
    }

    /// Takes on all of a checkpoint but its episodes.
    pub fn restore_networks(&mut self, folder: &Path) -> Result<()> {
        self.restore_info(folder).map(drop)
    }

    fn restore_info(&mut self, folder: &Path) -> Result<Option<Cursor>> {
        let path = folder.join(STATE);
        let info = self
            .restore_state(&path)
            .with_context(|| format!("cannot use the checkpoint {}", path.display()))?;
        (self.counters, self.limiter, self.archive) = (info.counters, info.limiter, info.replay);
        Ok(info.dataset)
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
