//! A collector that someone else drives: what the Python package uses.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use burn::tensor::Device;
use piqt_cluster::{Member, Role};
use piqt_core::outside::{Embed, Record};
use piqt_core::{Episode, Seed};
use piqt_text::Sentences;
use piqt_train::Pilot;

use super::run::{Latest, settings};

/// A collector whose caller plays the episodes.
pub struct Robot {
    member: Member,
    latest: Latest,
    embed: Arc<Embed>,
}

impl Robot {
    /// Connects to the servers and finds the run on them.
    pub fn join(urls: Option<&str>, run: &str, encoder: Option<&Path>, patience: Duration) -> Result<Self> {
        let (embed, since) = (Sentences::new(encoder)?.embedder(), Instant::now());
        let member =
            Member::join(&super::servers(urls, run)?, Role::Collector, &|| since.elapsed() >= patience)?
                .with_context(|| {
                    format!("no server that answers has a run `{run}`; start its learner first")
                })?;
        Ok(Self { latest: Latest::new(&settings(&member.manifest)?, &member.manifest)?, member, embed })
    }

    /// The newest policy that it could get, and the gradient steps behind it.
    pub fn pilot(&mut self) -> Result<(Pilot, u64)> {
        let (heard, seed) = (self.member.listen()?, Seed(self.member.numbers(1).start));
        let snapshot =
            self.latest.get(&mut self.member, heard).context("the run's learner is gone; start it again")?;
        Ok((Pilot::new(snapshot, &Device::flex(), self.embed.clone(), seed)?, snapshot.info.step))
    }

    /// `example` is whether it is worth imitating if it succeeded. False if no server takes it.
    pub fn push(&mut self, record: Record, example: bool) -> Result<bool> {
        record.validate().context("the episode is wrong")?;
        ensure!(
            record.rewards.is_some() || record.successes.is_some(),
            "an episode needs `rewards` or `successes`"
        );
        // It notices if the name now belongs to another run.
        self.member.listen()?;
        let (manifest, score) =
            (&self.member.manifest, (0..record.steps()).map(|step| f64::from(record.reward(step))).sum());
        let episode =
            record.into_episode(&manifest.interface, manifest.layout.outlook.discount, &*self.embed)?;
        let episode = Episode { scripted: example, ..episode.context("the episode has no whole step")? };
        self.member.count(episode.steps());
        self.member.push(&episode, score)
    }
}
