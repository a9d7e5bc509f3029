//! A worker's place in a run: what it hears of the learner, and its own sign of life.

use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use piqt_core::{Episode, say};
use rand::{Rng, RngExt};

use crate::address::Cluster;
use crate::message::{Manifest, Pulse, Report, Role, Version, Weights, differences};
use crate::packing::Entry;
use crate::ring::Ring;
use crate::shard::Shard;

const BEAT: Duration = Duration::from_secs(2);
/// A worker with nothing to do rests for longer each time, between these.
const RESTS: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(500)];

/// A worker's side of the servers.
pub struct Member {
    /// The run as it was when this worker joined.
    pub manifest: Manifest,
    /// A connection to each server.
    pub shards: Vec<Shard>,
    run: String,
    /// The shards that were last listened to, and pushed to.
    turns: [usize; 2],
    /// The learner that was last heard at work.
    life: Option<u64>,
    is_waiting: bool,
    rest: Duration,
    next_id: u64,
    /// Its `rate` counts transitions since the last beat.
    tally: Arc<Mutex<Report>>,
}

fn beat(mut shards: Vec<Shard>, tally: &Weak<Mutex<Report>>, id: u64) {
    let (mut since, count) = (Instant::now(), shards.len());
    shards.rotate_left(id as usize % count);
    while let Some(tally) = tally.upgrade() {
        let mut report = {
            let mut tally = tally.lock().expect("no holder panics");
            let report = *tally;
            tally.rate = 0.0;
            report
        };
        drop(tally);
        report.rate /= std::mem::replace(&mut since, Instant::now()).elapsed().max(BEAT).as_secs_f64();
        shards.iter_mut().find_map(|shard| shard.report(id, &report));
        sleep(BEAT);
    }
}

impl Member {
    /// Waits until a learner has started the run. `None` if `stop` said so first.
    pub fn join(cluster: &Cluster, role: Role, stop: &dyn Fn() -> bool) -> Result<Option<Self>> {
        let (mut shards, mut tries) = (cluster.connect()?, 0);
        let manifest = loop {
            if let Some(manifest) = Shard::any_manifest(&mut shards)? {
                break manifest;
            }
            if stop() {
                return Ok(None);
            }
            // A learner that started with this worker needs a moment.
            tries += 1;
            if tries == 4 {
                say!("waiting for a learner to start the run `{}`", cluster.run);
            }
            sleep(RESTS[1] / 2);
        };
        // Workers cannot agree on numbers, so each counts its episodes from a random one.
        let (id, turn) = (rand::rng().next_u64(), rand::rng().random_range(0..shards.len()));
        let tally = Arc::new(Mutex::new(Report { role, rate: 0.0, step: None, malformed: 0 }));
        let (own, watched) =
            (cluster.shards().into_iter().map(Shard::quiet).collect(), Arc::downgrade(&tally));
        thread::spawn(move || beat(own, &watched, id));
        Ok(Some(Self {
            manifest,
            shards,
            run: cluster.run.clone(),
            turns: [turn; 2],
            life: None,
            is_waiting: false,
            rest: RESTS[0],
            next_id: id >> 1,
            tally,
        }))
    }

    /// The next shard in turn on which the learner is alive, with its pulse.
    pub fn listen(&mut self) -> Result<Option<(usize, Pulse)>> {
        self.tally.lock().expect("no holder panics").malformed += Shard::take_malformed(&mut self.shards);
        for _ in 0..self.shards.len() {
            let index = (self.turns[0] + 1) % self.shards.len();
            self.turns[0] = index;
            let Some(pulse) = self.shards[index].pulse() else { continue };
            let life = Some(pulse.versions[0].life);
            if life != self.life {
                // A run that ended before this worker came may yet be resumed.
                let Some(now) = self.shards[index].manifest()?.filter(|_| !pulse.finished) else { continue };
                let [ours, theirs] =
                    [&self.manifest, &now].map(|run| serde_json::to_value(run).unwrap_or_default());
                let changes = differences("", &ours, &theirs).join("; ");
                ensure!(
                    changes.is_empty(),
                    "`{}` is now another run, so start this worker again: {changes}",
                    self.run
                );
                self.life = life;
            }
            if std::mem::take(&mut self.is_waiting) {
                say!("the learner is at work, at step {}", pulse.versions[0].step);
            }
            return Ok(Some((index, pulse)));
        }
        if !std::mem::replace(&mut self.is_waiting, true) {
            say!("the learner of `{}` is gone; waiting for it", self.run);
        }
        Ok(None)
    }

    /// Calls `step` with a shard and its pulse, until the run is finished or `stop` says so. `step` returns
    /// how many transitions it dealt with, or `None` if it had nothing to do.
    pub fn work(
        &mut self,
        stop: &dyn Fn() -> bool,
        mut step: impl FnMut(&mut Self, (usize, Pulse)) -> Result<Option<usize>>,
    ) -> Result<()> {
        let mut misses = 0;
        while !stop() {
            let done = match self.listen()? {
                Some((_, pulse)) if pulse.finished => {
                    say!("the run is finished");
                    break;
                }
                Some(heard) => step(self, heard)?,
                None => None,
            };
            misses = if done.is_some() { 0 } else { misses + 1 };
            match done {
                Some(transitions) => {
                    self.count(transitions);
                    self.rest = RESTS[0];
                }
                // Another shard may have work.
                None if misses % self.shards.len() > 0 => {}
                None => {
                    sleep(self.rest);
                    self.rest = self.rest.mul_f64(1.2).min(RESTS[1]);
                }
            }
        }
        Ok(())
    }

    /// Adds to the work that its next report tells of.
    pub fn count(&self, transitions: usize) {
        self.tally.lock().expect("no holder panics").rate += transitions as f64;
    }

    /// The first (0) or second (1) lagged network, if the pulse tells of a newer one than is `held`.
    pub fn pull(
        &mut self,
        (index, pulse): (usize, Pulse),
        which: usize,
        held: Option<Version>,
        count: usize,
    ) -> Option<Weights> {
        pulse.versions[which].supersedes(held).then_some(())?;
        let shard = &mut self.shards[index];
        let bytes = shard.get(format_args!("weights:{which}"))??;
        let weights = shard.counted(Weights::from_bytes(&bytes, count))?;
        if which == 0 {
            self.tally.lock().expect("no holder panics").step = Some(weights.version.step);
        }
        Some(weights)
    }

    /// Numbers that no other worker has, for this many episodes.
    pub fn numbers(&mut self, count: u64) -> std::ops::Range<u64> {
        self.next_id += count;
        self.next_id - count..self.next_id
    }

    /// Gives a collected episode to the next shard in turn that takes it. False if none does.
    pub fn push(&mut self, episode: &Episode, score: f64) -> Result<bool> {
        let id = self.numbers(1).start;
        Ok(spread(
            &mut self.shards,
            &mut self.turns[1],
            &self.manifest.layout.pack(episode, id, Some(score))?,
            &self.manifest,
        ))
    }
}

pub(crate) fn spread(
    shards: &mut [Shard],
    turn: &mut usize,
    packed: &(Entry, Vec<u8>),
    manifest: &Manifest,
) -> bool {
    (0..shards.len()).any(|_| {
        *turn = (*turn + 1) % shards.len();
        shards[*turn].push(Ring::Collected, packed, manifest.budgets[Ring::Collected as usize]).is_some()
    })
}
