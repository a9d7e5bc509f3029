//! The learner's side of the servers. Each has two threads of its own, so a lost one holds nothing up.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use piqt_core::Episode;
use piqt_replay::Held;
use rand::Rng;
use redis::pipe;

use crate::address::Cluster;
use crate::member::spread;
use crate::message::{Label, Manifest, Pulse, Weights, differences};
use crate::packing::Entry;
use crate::ring::{Cursor, Ring};
use crate::shard::{LIFETIME_SECONDS, Shard};

const BEAT: Duration = Duration::from_millis(50);
/// Beats between sweeps of the reports of workers that are gone.
const SWEEP: u64 = 1200;

/// What the learner asks of its workers.
#[derive(Clone)]
pub struct Orders {
    /// What workers poll.
    pub pulse: Pulse,
    /// The two lagged networks that the pulse tells of.
    pub weights: [Arc<Weights>; 2],
    /// Episodes for collectors to claim, in place of any that they have not.
    pub wanted: u64,
}

/// A collected episode that is not in the checkpoint yet.
#[derive(Clone)]
pub struct Arrival {
    /// Its line in its shard's index.
    pub entry: Entry,
    shard: usize,
    epoch: Arc<str>,
}

/// What the servers that answer hold of one ring.
#[derive(Clone, Copy, Default)]
pub struct Holdings {
    /// Summed over the servers.
    pub episodes: u64,
    /// Of those episodes, packed.
    pub bytes: u64,
    /// Whether any has had to drop some.
    pub is_full: bool,
}

#[derive(Default)]
struct Board {
    /// With how many came before.
    orders: Option<(u64, Orders)>,
    /// Both rings of each shard that answers.
    cursors: Vec<Option<[Cursor; 2]>>,
    arrivals: Vec<Arrival>,
    evaluation: Option<Vec<u8>>,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    malformed: AtomicU64,
    closed: AtomicBool,
}

impl Shared {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().expect("no holder panics")
    }

    fn is_open(&self, shard: &mut Shard) -> bool {
        self.malformed.fetch_add(std::mem::take(&mut shard.malformed), Ordering::Relaxed);
        !self.closed.load(Ordering::Relaxed)
    }
}

/// Keeps one shard up to date with the orders, and the board with that shard.
struct Link {
    index: usize,
    shard: Shard,
    manifest: Manifest,
    cursors: [Cursor; 2],
    /// The orders that the server has.
    sent: Option<(u64, Orders)>,
}

impl Link {
    fn send(&mut self, shared: &Shared) -> Option<()> {
        let (given, live) = {
            let board = shared.board();
            (board.orders.clone(), board.cursors.iter().flatten().count().max(1))
        };
        let Some((number, orders)) = given else { return Some(()) };
        let (shard, mut commands) = (&mut self.shard, pipe());
        // A server that was emptied or restarted needs everything again.
        let sent = self.sent.take().filter(|_| shard.ask(pipe().exists(shard.key("manifest"))) == Some(true));
        if sent.is_none() {
            commands.set(shard.key("manifest"), self.manifest.to_bytes());
        }
        for (which, weights) in orders.weights.iter().enumerate() {
            if sent.as_ref().is_none_or(|(_, sent)| sent.weights[which].version != weights.version) {
                commands.set(shard.key(format_args!("weights:{which}")), weights.to_bytes());
            }
        }
        if sent.is_none_or(|(sent, _)| sent != number) {
            commands.set(shard.key("wanted"), orders.wanted.div_ceil(live as u64));
        }
        let (key, pulse) = (shard.key("pulse"), serde_json::to_vec(&orders.pulse).ok()?);
        // The last one stays, for a worker that is in a long episode.
        if orders.pulse.finished {
            commands.set(key, pulse)
        } else {
            commands.set_ex(key, pulse, LIFETIME_SECONDS)
        };
        shard.ask_all(&commands, None)?;
        self.sent = Some((number, orders));
        Some(())
    }

    fn read(&mut self, shared: &Shared) -> Option<()> {
        let entries = self.shard.follow(Ring::Collected, &mut self.cursors[0], &self.manifest.layout)?;
        let epoch = Arc::<str>::from(&*self.cursors[0].epoch);
        let new = entries.into_iter().filter(|entry| entry.score.is_some());
        shared.board().arrivals.extend(new.map(|entry| Arrival {
            entry,
            shard: self.index,
            epoch: epoch.clone(),
        }));
        self.cursors[1] = self.shard.survey(Ring::Logged)?;
        if shared.board().evaluation.is_none()
            && let Some(bytes) = self.shard.take_evaluation()
        {
            shared.board().evaluation = Some(bytes);
        }
        Some(())
    }

    fn run(mut self, shared: &Shared) {
        for beat in 0.. {
            let is_open = shared.is_open(&mut self.shard);
            let answers = self.send(shared).and_then(|()| self.read(shared));
            shared.board().cursors[self.index] = answers.map(|()| self.cursors.clone());
            if !is_open {
                break;
            }
            if beat % SWEEP == 0 {
                self.shard.reports();
            }
            sleep(BEAT);
        }
        if self.sent.is_some_and(|(_, orders)| !orders.pulse.finished) {
            self.shard.ask_all(pipe().del(self.shard.key("pulse")), None);
        }
    }
}

fn take_labels(mut shard: Shard, shared: &Shared, labels: &SyncSender<Label>) {
    while shared.is_open(&mut shard) {
        match shard.take_label().flatten().map(|label| labels.send(label)) {
            Some(Ok(())) => {}
            Some(Err(_)) => return,
            None => sleep(BEAT),
        }
    }
}

/// The learner's side of the servers.
pub struct Hub {
    /// Written to each server that lacks it.
    pub manifest: Manifest,
    /// For the episodes of checkpoints.
    shards: Vec<Shard>,
    turn: usize,
    shared: Arc<Shared>,
    labels: Receiver<Label>,
    links: Vec<JoinHandle<()>>,
}

impl Hub {
    /// Fails unless the run's name is free, or with `resumed` is this run's and has no learner.
    pub fn check(cluster: &Cluster, resumed: Option<&Manifest>) -> Result<()> {
        let (mut shards, run, since) = (cluster.connect()?, &cluster.run, Instant::now());
        ensure!(shards.iter_mut().any(|shard| shard.load().is_some()), "none of the servers answers");
        for shard in &mut shards {
            let Some(theirs) = shard.manifest()? else { continue };
            let Some(ours) = resumed else {
                anyhow::bail!(
                    "{} has a run `{run}` already; go on with --resume, choose another --run, or remove it with `piqt cluster clear`",
                    shard.name()
                );
            };
            let changes = differences("", &ours.settings, &theirs.settings).join("; ");
            ensure!(
                changes.is_empty(),
                "`{run}` on {} is another run: {changes}; choose another --run, or remove that one with `piqt cluster clear`",
                shard.name()
            );
            // The pulse of a learner that was killed takes a while to expire.
            while shard.pulse().is_some_and(|pulse| !pulse.finished) {
                ensure!(
                    since.elapsed().as_secs() <= LIFETIME_SECONDS,
                    "`{run}` has a learner already; stop it first"
                );
                sleep(2 * BEAT);
            }
        }
        Ok(())
    }

    /// Starts the threads that talk to each server.
    pub fn open(cluster: &Cluster, manifest: Manifest) -> Self {
        let (shared, (sender, labels)) = (Arc::new(Shared::default()), sync_channel(1));
        let quiet = || Vec::from_iter(cluster.shards().into_iter().map(Shard::quiet));
        let (shards, mut links) = (quiet(), Vec::new());
        shared.board().cursors = vec![None; shards.len()];
        for (index, (shard, other)) in cluster.shards().into_iter().zip(quiet()).enumerate() {
            let link = Link {
                index,
                shard,
                manifest: manifest.clone(),
                cursors: [Cursor::unsaved(), Cursor::default()],
                sent: None,
            };
            let (first, second, sender) = (shared.clone(), shared.clone(), sender.clone());
            links.push(thread::spawn(move || link.run(&first)));
            thread::spawn(move || take_labels(other, &second, &sender));
        }
        Self { manifest, shards, turn: 0, shared, labels, links }
    }

    /// Replaces what the workers are told.
    pub fn order(&self, orders: Orders) {
        let mut board = self.shared.board();
        board.orders = Some((board.orders.as_ref().map_or(0, |(number, _)| number + 1), orders));
    }

    /// The next labelled batch, if one comes in time.
    pub fn label(&self, patience: Duration) -> Option<Label> {
        self.labels.recv_timeout(patience).ok()
    }

    /// Those since the last call.
    pub fn arrivals(&self) -> Vec<Arrival> {
        std::mem::take(&mut self.shared.board().arrivals)
    }

    /// An evaluator's result, if one has come.
    pub fn evaluation(&self) -> Option<Vec<u8>> {
        self.shared.board().evaluation.take()
    }

    /// Since the last call.
    pub fn malformed(&mut self) -> u64 {
        Shard::take_malformed(&mut self.shards) + self.shared.malformed.swap(0, Ordering::Relaxed)
    }

    /// What the servers hold of a ring, together.
    pub fn holdings(&self, ring: Ring) -> Holdings {
        self.shared.board().cursors.iter().flatten().fold(Holdings::default(), |sum, cursors| {
            let cursor = &cursors[ring as usize];
            Holdings {
                episodes: sum.episodes + cursor.episodes,
                bytes: sum.bytes + cursor.bytes,
                is_full: sum.is_full || cursor.first > 0,
            }
        })
    }

    /// Whether any server has a collected episode.
    pub fn has_replay(&mut self) -> bool {
        self.shards.iter_mut().filter_map(|shard| shard.survey(Ring::Collected)).any(|held| held.episodes > 0)
    }

    /// Puts an episode of the checkpoint back on a server.
    pub fn restore(&mut self, episode: &Episode) -> Result<()> {
        let packed = self.manifest.layout.pack(episode, rand::rng().next_u64(), None)?;
        ensure!(
            spread(&mut self.shards, &mut self.turn, &packed, &self.manifest),
            "no server takes the run's replay"
        );
        Ok(())
    }

    /// Hands over the episodes in groups of about `bytes`, and returns the arrivals whose servers are lost.
    pub fn fetch(
        &mut self,
        arrivals: &[Arrival],
        bytes: usize,
        mut take: impl FnMut(&[Episode]) -> Result<()>,
    ) -> Result<Vec<Arrival>> {
        let (mut group, mut held, mut lost) = (Vec::new(), 0, Vec::new());
        for (index, arrival @ Arrival { entry, shard, .. }) in arrivals.iter().enumerate() {
            match self.shards[*shard].episode(entry, &self.manifest.layout) {
                Some(episode) => group.extend(episode),
                None => lost.push(arrival.clone()),
            }
            held += entry.bytes();
            if held >= bytes || index + 1 == arrivals.len() {
                take(&group)?;
                (group, held) = (Vec::new(), 0);
            }
        }
        Ok(lost)
    }

    /// A learner that resumes will not count these again.
    pub fn mark_saved(&mut self, arrivals: &[Arrival]) {
        for (index, shard) in self.shards.iter_mut().enumerate() {
            if let Some(last) = arrivals.iter().rfind(|arrival| arrival.shard == index) {
                shard.mark_saved(&last.epoch, last.entry.number + 1);
            }
        }
    }
}

impl Drop for Hub {
    /// The last orders still go out.
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::Relaxed);
        self.links.drain(..).for_each(|link| drop(link.join()));
    }
}
