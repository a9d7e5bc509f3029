//! What the servers know of a run, and which role holds it back.

use std::collections::BTreeMap;
use std::fmt;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use piqt_cluster::{Cluster, Pace, Pulse, Report, Ring, Role, Shard};
use serde::Serialize;

/// A server's CPU time is watched for this long.
const WATCH: Duration = Duration::from_millis(500);
/// A server that uses more of its one core than this is the bottleneck.
const SATURATED: f64 = 0.85;
/// So is whatever the learner waits for during more of its time than this.
const STARVED: f64 = 0.1;

#[derive(Serialize)]
pub struct Status {
    run: String,
    /// `gone`, `filling`, `learning` or `finished`.
    state: &'static str,
    learner: Option<Learner>,
    roles: BTreeMap<Role, Workers>,
    servers: Vec<Server>,
    bottleneck: Option<&'static str>,
}

#[derive(Serialize)]
struct Learner {
    step: u64,
    #[serde(flatten)]
    pace: Pace,
}

#[derive(Default, Serialize)]
struct Workers {
    count: usize,
    transitions_per_second: f64,
    /// How many gradient steps behind the oldest weights among them are.
    staleness: Option<u64>,
    malformed: u64,
}

#[derive(Serialize)]
struct Server {
    name: String,
    up: bool,
    #[serde(flatten)]
    holds: Option<Holds>,
}

#[derive(Serialize)]
struct Holds {
    episodes: u64,
    logged_episodes: u64,
    labels: usize,
    /// These three are the whole server's, other runs included.
    memory_mb: u64,
    clients: u64,
    cpu: f64,
}

fn holds(shard: &mut Shard, cpu_before: Option<f64>) -> Option<Holds> {
    let load = shard.load()?;
    Some(Holds {
        episodes: shard.survey(Ring::Collected)?.episodes,
        logged_episodes: shard.survey(Ring::Logged)?.episodes,
        labels: shard.queued()?,
        memory_mb: load.memory >> 20,
        clients: load.clients,
        cpu: (load.cpu_seconds - cpu_before?) / WATCH.as_secs_f64(),
    })
}

fn bottleneck(Pulse { pace, filling, .. }: &Pulse, servers: &[Server]) -> &'static str {
    if servers.iter().flat_map(|server| &server.holds).any(|holds| holds.cpu > SATURATED) {
        "servers"
    } else if *filling || pace.waiting_for_episodes > pace.waiting_for_labels.max(STARVED) {
        "collectors"
    } else if pace.waiting_for_labels > STARVED {
        "updaters"
    } else {
        "learner"
    }
}

impl Status {
    pub fn read(cluster: &Cluster) -> Result<Self> {
        let mut shards = cluster.connect()?;
        let known = Shard::any_manifest(&mut shards)?;
        ensure!(known.is_some(), "no server that answers has a run `{}`", cluster.run);
        let before = Vec::from_iter(shards.iter_mut().map(|shard| Some(shard.load()?.cpu_seconds)));
        sleep(WATCH);
        let server = |(shard, before): (&mut Shard, _)| {
            let holds = holds(shard, before);
            Server { name: shard.name(), up: holds.is_some(), holds }
        };
        let servers = Vec::from_iter(shards.iter_mut().zip(before).map(server));
        let pulse = shards.iter_mut().filter_map(Shard::pulse).max_by_key(|pulse| pulse.versions[0].step);
        let learner = pulse.map(|pulse| Learner { step: pulse.versions[0].step, pace: pulse.pace });

        let mut roles =
            BTreeMap::from([Role::Collector, Role::Updater].map(|role| (role, Workers::default())));
        // A worker that moves to another server is on both for a while.
        let reports = BTreeMap::from_iter(shards.iter_mut().filter_map(Shard::reports).flatten());
        for Report { role, rate, step, malformed } in reports.into_values() {
            let workers = roles.entry(role).or_default();
            workers.count += 1;
            workers.transitions_per_second += rate;
            let behind = learner.as_ref().zip(step).map(|(learner, step)| learner.step.saturating_sub(step));
            workers.staleness = workers.staleness.max(behind);
            workers.malformed += malformed;
        }
        let state = match pulse {
            None => "gone",
            Some(Pulse { finished: true, .. }) => "finished",
            Some(Pulse { filling: true, .. }) => "filling",
            Some(_) => "learning",
        };
        let bottleneck = pulse.filter(|pulse| !pulse.finished).map(|pulse| bottleneck(&pulse, &servers));
        Ok(Self { run: cluster.run.clone(), state, learner, roles, servers, bottleneck })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.learner {
            None => writeln!(f, "{}: the learner is gone, and the workers wait for it", self.run)?,
            Some(Learner { step, pace }) => {
                let [labels, episodes] =
                    [pace.waiting_for_labels, pace.waiting_for_episodes].map(|share| 100.0 * share);
                writeln!(
                    f,
                    "{}: {}, step {step}, {:.1} steps/s",
                    self.run, self.state, pace.steps_per_second
                )?;
                writeln!(
                    f,
                    "the learner waits {labels:.0}% of its time for labels, and {episodes:.0}% for episodes"
                )?;
                let Pace { staleness, stale, malformed, .. } = pace;
                writeln!(
                    f,
                    "labels are {staleness:.0} steps old; {stale} were dropped as stale, and {malformed} messages as malformed"
                )?;
            }
        }
        writeln!(
            f,
            "\n{:<10} {:>6} {:>14} {:>13} {:>10}",
            "role", "count", "transitions/s", "steps behind", "malformed"
        )?;
        for (role, Workers { count, transitions_per_second: rate, staleness, malformed }) in &self.roles {
            let behind = staleness.map_or("-".into(), |steps| steps.to_string());
            writeln!(f, "{:<10} {count:>6} {rate:>14.0} {behind:>13} {malformed:>10}", role.to_string())?;
        }
        write!(
            f,
            "\n{:>9} {:>7} {:>7} {:>7} {:>8} {:>5}  server",
            "episodes", "logged", "labels", "MB", "clients", "CPU"
        )?;
        for Server { name, holds, .. } in &self.servers {
            match holds {
                None => write!(f, "\n{:>48}  {name}", "does not answer")?,
                Some(Holds { episodes, logged_episodes, labels, memory_mb, clients, cpu }) => write!(
                    f,
                    "\n{episodes:>9} {logged_episodes:>7} {labels:>7} {memory_mb:>7} {clients:>8} {:>4.0}%  {name}",
                    100.0 * cpu
                )?,
            }
        }
        self.bottleneck.map_or(Ok(()), |role| write!(f, "\n\nbottleneck: the {role}"))
    }
}
