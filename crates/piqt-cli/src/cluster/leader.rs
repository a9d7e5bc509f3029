//! The learner's process: it steps on labels from the servers, and paces the collectors.

use std::fs;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use piqt_cluster::{Arrival, Cluster, Hub, Orders, Pace, Pulse, Ring, Version, Weights};
use piqt_core::say;
use piqt_replay::Archive;
use piqt_train::{Evaluation, Labelled, Losses, Round, Trainer, to_host};
use rand::Rng;

use super::crew::Crew;
use super::run;
use crate::args::LeadArgs;
use crate::engine::{Engine, Stop};
use crate::place::Place;
use crate::run_folder::{RunFolder, checkpoint};

/// How long it waits before it looks at everything else again.
const PATIENCE: Duration = Duration::from_millis(100);
/// Its pace is measured over this long.
const WINDOW: Duration = Duration::from_secs(5);
/// It may be this many gradient steps ahead of the episodes, or four rounds if that is more.
const LEAD: u64 = 200;
/// It starts on a quarter of a dataset, or this many steps of it.
const ENOUGH_LOGGED: u64 = 10_000;

/// Sums since the pace was last measured.
struct Window {
    since: Instant,
    steps: u64,
    /// For labels, and for episodes.
    waited: [Duration; 2],
    labels: u64,
    episodes: usize,
    staleness: u64,
}

impl Window {
    fn new() -> Self {
        Self {
            since: Instant::now(),
            steps: 0,
            waited: Default::default(),
            labels: 0,
            episodes: 0,
            staleness: 0,
        }
    }
}

pub struct Leader {
    /// Opened once the run has a folder. It goes before the crew's servers do.
    hub: Option<Hub>,
    crew: Option<Crew>,
    cluster: Cluster,
    args: LeadArgs,
    life: u64,
    orders: Option<Orders>,
    pace: Pace,
    window: Window,
    /// The labels of the step to come.
    parts: Vec<Labelled>,
    /// Episodes that are only on the servers, and those whose files are written but not yet in a checkpoint.
    unsaved: Vec<Arrival>,
    written: Vec<Arrival>,
    has_dataset: bool,
}

impl Leader {
    pub fn new(cluster: Cluster, args: LeadArgs, crew: Option<Crew>) -> Self {
        let (hub, orders, pace, parts, unsaved, written, has_dataset) = Default::default();
        let (life, window) = (rand::rng().next_u64(), Window::new());
        Self { hub, crew, cluster, args, life, orders, pace, window, parts, unsaved, written, has_dataset }
    }

    fn hub(&mut self) -> &mut Hub {
        self.hub.as_mut().expect("the run has begun")
    }

    /// How many of the explorer's episodes are missing, if learning has to wait. A replay that a lost server
    /// leaves nearly empty is filled again, since the learner would memorise it.
    fn filling(&mut self, trainer: &Trainer) -> Option<u64> {
        let [collected, logged] = Ring::BOTH.map(|ring| self.hub().holdings(ring));
        let enough = trainer.feed.as_ref().map_or(0, |feed| ENOUGH_LOGGED.min(feed.logged.steps() / 4));
        let step_bytes = self.hub().manifest.layout.stride() as u64;
        self.has_dataset |= logged.is_full || logged.bytes >= enough * step_bytes;
        let missing = trainer.config.collect.scripted_episodes.saturating_sub(collected.episodes);
        let missing = if collected.is_full { 0 } else { missing };
        (missing > 0 || !self.has_dataset).then_some(missing)
    }

    /// Takes up to `steps`, while labels keep coming.
    fn learn(&mut self, trainer: &mut Trainer, steps: u64, stop: Stop) -> Option<Losses> {
        let Trainer { learning, architecture, config, .. } = trainer;
        let (end, device, mut last) = (learning.learner.step + steps, learning.updater.first.device(), None);
        while learning.learner.step < end && !stop() {
            let since = Instant::now();
            let label = self.hub().label(PATIENCE);
            self.window.waited[0] += since.elapsed();
            let Some(label) = label else { break };
            let age = learning.learner.step.abs_diff(label.step);
            if age > self.args.staleness {
                self.pace.stale += 1;
                // Newer weights have to go out before any label can be fresh.
                break;
            }
            let Ok(labelled) = Labelled::from_bytes(&label.bytes, architecture, config, &device) else {
                self.pace.malformed += 1;
                break;
            };
            (self.window.labels, self.window.staleness) =
                (self.window.labels + 1, self.window.staleness + age);
            self.parts.push(labelled);
            if self.parts.len() == config.learner.passes() {
                last = learning.step(std::mem::take(&mut self.parts), &stop).or(last);
            }
        }
        last
    }

    fn measure_pace(&mut self) {
        self.pace.malformed += self.hub().malformed();
        let seconds = self.window.since.elapsed().as_secs_f64();
        if seconds < WINDOW.as_secs_f64() {
            return;
        }
        let Window { steps, waited, labels, episodes, staleness, .. } =
            std::mem::replace(&mut self.window, Window::new());
        let [waiting_for_labels, waiting_for_episodes] = waited.map(|waited| waited.as_secs_f64() / seconds);
        if waiting_for_labels > 0.9 && labels == 0 {
            say!("no labels come; is an updater running?");
        } else if waiting_for_episodes > 0.9 && episodes == 0 {
            say!("no episodes come; is a collector running?");
        }
        let (steps_per_second, staleness) = (steps as f64 / seconds, staleness as f64 / labels.max(1) as f64);
        self.pace =
            Pace { steps_per_second, waiting_for_labels, waiting_for_episodes, staleness, ..self.pace };
    }

    fn order(&mut self, trainer: &Trainer, filling: bool, wanted: u64) -> Result<()> {
        let (version, updater) =
            (Version { life: self.life, step: trainer.counters.step }, &trainer.learning.updater);
        let newest = |which: usize| {
            let sent = self.orders.as_ref().map(|orders| orders.weights[which].clone());
            if let Some(sent) = sent.as_ref().filter(|sent| sent.version == version) {
                return anyhow::Ok(sent.clone());
            }
            let values = to_host([&updater.first, &updater.second][which].weights())?;
            // The second network seldom changes.
            Ok(sent
                .filter(|sent| which == 1 && sent.values == values)
                .unwrap_or_else(|| Weights { version, values }.into()))
        };
        let weights: [Arc<Weights>; 2] = [newest(0)?, newest(1)?];
        let (versions, queue) = (weights.each_ref().map(|weights| weights.version), self.args.queue as usize);
        let orders = Orders {
            pulse: Pulse { versions, filling, finished: false, queue, pace: self.pace },
            weights,
            wanted,
        };
        self.hub().order(orders.clone());
        self.orders = Some(orders);
        Ok(())
    }
}

impl Engine for Leader {
    fn begin(
        &mut self,
        trainer: &mut Trainer,
        place: Option<&Place>,
        folder: &RunFolder,
        resumed: bool,
    ) -> Result<()> {
        let (manifest, checkpoint) =
            (run::manifest(trainer, place, self.cluster.shards().len())?, checkpoint(&folder.path));
        if resumed {
            trainer.restore_networks(&checkpoint)?;
            Hub::check(&self.cluster, Some(&manifest))?;
        }
        let hub = self.hub.insert(Hub::open(&self.cluster, manifest));
        // A replay that was only partly put back is put back again.
        let restoring = checkpoint.join("restoring");
        if restoring.exists() || !hub.has_replay() {
            fs::write(&restoring, "")?;
            trainer.archive.read(&checkpoint, |episode| hub.restore(&episode))?;
            fs::remove_file(restoring)?;
        }
        self.order(trainer, true, 0)?;
        self.crew.as_mut().map_or(Ok(()), |crew| crew.hire(&trainer.config, &folder.path))
    }

    fn command(&self) -> String {
        self.crew
            .as_ref()
            .map_or_else(|| format!("cluster learner --run {}", self.cluster.run), |_| "cluster up".into())
    }

    fn round(&mut self, trainer: &mut Trainer, steps: u64, episodes: u64, stop: Stop) -> Result<Round> {
        self.crew.as_mut().map(Crew::tend).transpose()?;
        let (collect, before, filling) =
            (trainer.config.collect, trainer.counters.step, self.filling(trainer));
        let mut round = Round { scripted: filling.is_some(), ..Round::default() };
        let lead = LEAD.max(4 * collect.round_steps);
        if round.scripted || trainer.limiter.owed() > collect.ratio * lead as f64 {
            sleep(PATIENCE);
            self.window.waited[1] += PATIENCE;
        } else {
            let losses = self.learn(trainer, steps.min(collect.round_steps), stop);
            round.losses = trainer.count_steps(losses)?;
        }
        let arrivals = self.hub().arrivals();
        arrivals.iter().for_each(|Arrival { entry, .. }| {
            trainer.count_episode(entry, entry.score.unwrap_or_default(), &mut round)
        });
        self.unsaved.extend(arrivals);

        let taken = trainer.counters.step - before;
        self.window.steps += taken;
        self.window.episodes += round.episodes;
        self.measure_pace();
        let Pace { staleness, stale, malformed, .. } = self.pace;
        let notes =
            [("label_staleness", staleness), ("stale_labels", stale as f64), ("malformed", malformed as f64)];
        round
            .losses
            .extend(notes.into_iter().filter(|_| taken > 0).map(|(name, value)| (name.into(), value)));
        let owed = trainer.limiter.request(collect.ratio * taken as f64) as u64;
        self.order(trainer, round.scripted, filling.unwrap_or(owed).min(episodes))?;
        Ok(round)
    }

    fn evaluation(&mut self, _: &Trainer, _: u64, _: Stop) -> Result<Option<(u64, Evaluation)>> {
        let read = self.hub().evaluation().map(|bytes| serde_json::from_slice(&bytes).ok());
        self.pace.malformed += u64::from(matches!(read, Some(None)));
        Ok(read.flatten())
    }

    fn replay_bytes(&mut self, _: &Trainer) -> u64 {
        self.hub().holdings(Ring::Collected).bytes
    }

    fn save(&mut self, trainer: &mut Trainer, folder: &RunFolder) -> Result<()> {
        let (hub, mut lost) = (self.hub.as_mut().expect("the run has begun"), Vec::new());
        if !self.args.no_replay {
            // A save that fails leaves everything for the next.
            let (mut archive, checkpoint) = (trainer.archive.clone(), checkpoint(&folder.path));
            let append = |episodes: &[_]| archive.append(&checkpoint, &Vec::from_iter(episodes));
            lost = hub.fetch(&self.unsaved, Archive::FILE_BYTES, append)?;
            if !lost.is_empty() {
                say!("this checkpoint lacks {} episodes whose server does not answer", lost.len());
            }
            archive.keep(trainer.config.replay.memory_mb << 20);
            trainer.archive = archive;
        }
        self.written.extend(std::mem::replace(&mut self.unsaved, lost));
        folder.save(trainer)?;
        hub.mark_saved(&std::mem::take(&mut self.written));
        Ok(())
    }

    fn end(&mut self, finished: bool) {
        self.crew.iter_mut().for_each(Crew::dismiss);
        if let Some(mut orders) = self.orders.take() {
            (orders.pulse.finished, orders.wanted) = (finished, 0);
            self.hub().order(orders);
        }
        (self.hub, self.crew) = (None, None);
    }
}
