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
use crate::policy::{PolicyInfo, Snapshot};
use crate::round::{Open, Span};
use crate::tensor_file::{self, Format};
use crate::to_host;
use crate::trainer::{Counters, Trainer, empty_replay};

const FORMAT: Format = Format { name: "piqt-checkpoint", version: 1, max_mb: 20_480 };
const STATE: &str = "state.safetensors";

#[derive(Serialize, Deserialize)]
struct Info {
    counters: Counters,
    limiter: Limiter,
    spec: Spec,
    model: ModelConfig,
    replay: Archive,
    dataset: Option<Cursor>,
    /// A round that was paused, and how many of the newest episodes are its own.
    round: Option<(Span, u64)>,
}

/// What a paused round adds: its collectors' weights, and both lagged networks a step ago.
const PAUSED: [&str; 3] = ["round.acting", "round.first", "round.second"];

/// Whether `folder` holds a checkpoint.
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
        }
        let fresh = self.open.as_ref().map_or(&[][..], |open| &open.fresh);
        let episode = |number: u64| {
            number.checked_sub(held.end).map_or_else(|| self.replay.episode(number), |i| &fresh[i as usize])
        };
        let unsaved = (self.archive.numbers().end..held.end + fresh.len() as u64).map(episode);
        self.archive.append(folder, &Vec::from_iter(unsaved))?;
        self.save_state(folder)?;
        self.archive.sweep(folder)
    }

    /// It refuses weights that are not finite, so the last good checkpoint stays.
    fn save_state(&self, folder: &Path) -> Result<()> {
        let mut tensors = self
            .tensors()
            .into_iter()
            .map(|(name, tensor)| Ok((name, to_host(tensor)?)))
            .collect::<Result<Vec<_>>>()?;
        if let Some(open) = &self.open {
            let [first, second] = self.learning.updater.before.clone().map(to_host);
            tensors.extend(PAUSED.map(String::from).into_iter().zip([
                open.acting.weights.clone(),
                first?,
                second?,
            ]));
        }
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
            round: self.open.as_ref().map(|open| (open.span.clone(), open.fresh.len() as u64)),
        };
        let tensors = tensors.iter().map(|(name, values)| (name.clone(), vec![values.len()], &values[..]));
        tensor_file::write(&folder.join(STATE), FORMAT, &info, tensors.collect())
    }

    /// Takes on the whole state of a checkpoint, or fails.
    pub fn restore(&mut self, folder: &Path) -> Result<()> {
        let Info { dataset, round, .. } = self.restore_info(folder)?;
        if let Some((feed, cursor)) = self.feed.as_mut().zip(dataset) {
            feed.restore(cursor)?;
        }
        let (held, fresh) = (self.archive.numbers(), round.map_or(0, |(_, fresh)| fresh));
        self.replay = empty_replay(&self.config, held.start);
        self.archive.read(folder, |episode| {
            match self.open.as_mut().filter(|_| self.replay.numbers().end + fresh >= held.end) {
                Some(open) => open.fresh.push(episode),
                None => self.replay.push(episode),
            }
            Ok(())
        })
    }

    /// Takes on all of a checkpoint but its episodes and any paused round.
    pub fn restore_networks(&mut self, folder: &Path) -> Result<()> {
        self.restore_info(folder).map(|_| self.open = None)
    }

    fn restore_info(&mut self, folder: &Path) -> Result<Info> {
        let path = folder.join(STATE);
        let info = self
            .restore_state(&path)
            .with_context(|| format!("cannot use the checkpoint {}", path.display()))?;
        (self.counters, self.limiter, self.archive) = (info.counters, info.limiter, info.replay.clone());
        Ok(info)
    }

    fn restore_state(&mut self, path: &Path) -> Result<Info> {
        let (info, mut stored) = tensor_file::read::<Info>(path, FORMAT)?;
        ensure!(
            info.spec == self.architecture.spec
                && info.model == self.config.model
                && info.dataset.is_some() == self.config.dataset.is_some()
                && stored.count("optimizer.") == self.learning.learner.optimizer.moments.len(),
            "it was saved with other dataset, optimizer, [model] or [env] settings than the run's config.toml now has; undo that edit"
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
        if let Some((span, _)) = info.round.clone() {
            let [acting, before @ ..] = PAUSED.map(|name| stored.take(name, first.dims()[0]));
            let [a, b] = before.map(|values| anyhow::Ok(matrix(values?, 1, &first.device()).flatten(0, 1)));
            updater.before = [a?, b?];
            let info = PolicyInfo::new(&self.config, &self.interface, span.steps.start);
            self.open = Some(Open { span, acting: Snapshot { info, weights: acting? }, fresh: Vec::new() });
        }
        updater.set_weights([first, second]);
        updater.queued = queued;
        Ok(info)
    }
}
