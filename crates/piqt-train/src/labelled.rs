//! What an updater hands to the learner, within a process or as bytes.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use burn::tensor::{Device, Tensor};
use piqt_core::{Role, Seed};
use piqt_kernels::Map;
use piqt_model::{Architecture, HostImages, HostStates, HostTasks, matrix, unless_empty};
use serde::{Deserialize, Serialize};

use crate::batch::Present;
use crate::config::Config;
use crate::to_host;

/// Everything that one pass of the learner reads. It is outside autodiff.
#[derive(Clone)]
pub struct Labelled {
    /// The states and the actions taken in them.
    pub present: Present,
    /// The Bellman target of each, from 0 to 1.
    pub targets: Tensor<1>,
    /// What the backward encoder reads, if the predictive-information loss is on.
    pub future: Option<Tensor<2>>,
    /// Of the noise that becomes z.
    pub(crate) seed: Seed,
}

/// An array that is absent is empty. Both ends know every size from the configuration.
#[derive(Serialize, Deserialize)]
struct Sent<'a> {
    examples: usize,
    seed: u64,
    #[serde(borrow)]
    arrays: [&'a serde_bytes::Bytes; 12],
}

impl Labelled {
    /// How many transitions it has.
    pub fn rows(&self) -> usize {
        self.targets.dims()[0]
    }

    pub(crate) fn stream(&self) -> piqt_core::Stream {
        self.seed.stream(Role::Learning, 0)
    }

    /// As it travels between processes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Present { tasks, states, actions, examples, ranked, changes } = &self.present;
        let [a, b, c] = [&tasks.overlays, &states.images, &states.closeups]
            .map(|images| images.as_ref().map_or(&[][..], |images| &images.bytes));
        let (targets, future) =
            (to_host(self.targets.clone())?, self.future.clone().map(to_host).transpose()?);
        let (future, HostStates { markers, past, state_and_bounds, .. }) =
            (future.unwrap_or_default(), states);
        let [d, e, f, g, h, i, j, k, l] =
            [&tasks.embeddings, markers, past, state_and_bounds, actions, ranked, changes, &targets, &future]
                .map(|values| bytemuck::cast_slice(values));
        let arrays = [a, b, c, d, e, f, g, h, i, j, k, l].map(serde_bytes::Bytes::new);
        Ok(postcard::to_vec(&Sent { examples: *examples, seed: self.seed.0, arrays })?)
    }

    /// Refuses whatever the learner could not take a sound step on.
    pub fn from_bytes(
        bytes: &[u8],
        architecture: &Architecture,
        config: &Config,
        device: &Device,
    ) -> Result<Self> {
        let Sent { examples, seed, arrays } = postcard::from_bytes(bytes)?;
        let (Architecture { spec, preprocessor, .. }, rows) = (architecture, config.learner.rows());
        ensure!(examples <= rows, "it has more examples than rows");
        let images = |index: usize, map: Option<Map>| {
            let bytes = arrays[index];
            ensure!(
                bytes.len() == rows * map.map_or(0, |map| map.values()),
                "array {index} has the wrong size"
            );
            Ok(map.map(|map| HostImages { bytes: Arc::new(bytes.to_vec()), map }))
        };
        let floats = |index: usize, count: usize| {
            ensure!(arrays[index].len() == 4 * count, "array {index} has the wrong size");
            let values: Vec<f32> = bytemuck::pod_collect_to_vec(arrays[index]);
            values.iter().all(|value| value.is_finite()).then_some(values).context("a value is not finite")
        };
        let if_on = |weight: f64, count: usize| if weight > 0.0 { count } else { 0 };
        let ranked = if_on(config.ranking.weight, (1 + config.ranking.rivals) * spec.action_dim);
        let foreseen = if_on(config.foresight.weight, config.model.foresight_steps.len() * spec.state_dim);
        let future = if_on(config.ceb.weight, architecture.future.input.values());
        let targets = floats(10, rows)?;
        ensure!(targets.iter().all(|target| (0.0..=1.0).contains(target)), "a target is not a probability");
        Ok(Self {
            present: Present {
                tasks: HostTasks {
                    overlays: images(0, preprocessor.context())?,
                    embeddings: floats(3, rows * spec.embedding_dim)?,
                },
                states: HostStates {
                    images: images(1, preprocessor.image())?,
                    closeups: images(2, preprocessor.closeup())?,
                    markers: floats(4, rows * preprocessor.marker_values())?,
                    past: floats(5, rows * preprocessor.past_values())?,
                    state_and_bounds: floats(6, rows * (spec.state_dim + 2 * spec.action_dim))?,
                },
                actions: floats(7, rows * spec.action_dim)?,
                examples,
                ranked: floats(8, examples * ranked)?,
                changes: floats(9, examples * foreseen)?,
            },
            targets: matrix(targets, 1, device).flatten(0, 1),
            future: unless_empty(floats(11, rows * future)?, rows, device),
            seed: Seed(seed),
        })
    }
}
