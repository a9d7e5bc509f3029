//! Times one replay shard beside `redis-benchmark`, on a server of its own, through the code that workers run.

use std::fmt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use piqt_cluster::{
    Cluster, Hub, Layout, LocalServer, Manifest, Member, Orders, Pulse, Role, Sampler, Version, Weights,
};
use piqt_core::outside::Interface;
use piqt_core::{EnvFactory, Episode, Seed};
use piqt_replay::Held;
use piqt_train::{Behaviour, Collector};
use serde::Serialize;

use crate::workload::{Workload, stream};

const RECORDED: u64 = 200;
const BUDGET: usize = 256 << 20;
const SPELL: Duration = Duration::from_secs(3);
/// On both sides.
const CLIENTS: usize = 4;
const CROWD: usize = 1000;
/// Each of the crowd pushes an episode this often, which is several times as fast as a robot.
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Flow {
    name: &'static str,
    /// Of an episode in, or of a transition out.
    payload_bytes: usize,
    transitions_per_second: f64,
    /// What `redis-benchmark` moves in requests of that size, in the same unit.
    peer_transitions_per_second: f64,
}

#[derive(Serialize)]
pub struct Crowd {
    collectors: usize,
    /// Those that pushed at least one episode, and that the server had a report of.
    pushing: usize,
    reporting: usize,
    connections: u64,
    transitions_per_second: f64,
    server_mb: u64,
}

#[derive(Serialize)]
pub struct ClusterReport {
    cases: [Flow; 2],
    crowd: Crowd,
}

/// The requests a second of one test, with as many clients, each with `pipeline` requests in flight.
fn peer(server: &LocalServer, test: &str, bytes: usize, pipeline: usize) -> Result<f64> {
    let (port, requests) = (server.url.rsplit(':').next().unwrap_or_default(), (4 << 30) / bytes);
    // It keeps as many bytes in play as the shard does. Its keys are filled first, so that every GET finds one.
    let flags = format!(
        "-p {port} -t set,{test} -d {bytes} -r {} -n {requests} -c {CLIENTS} -P {pipeline} --csv",
        BUDGET / bytes
    );
    let run = |program| Command::new(program).args(flags.split(' ')).output();
    let output = run("redis-benchmark")
        .or_else(|_| run("valkey-benchmark"))
        .context("redis-benchmark is not on the path")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let rate = text.lines().last().and_then(|line| line.split(',').nth(1)?.trim_matches('"').parse().ok());
    rate.with_context(|| format!("redis-benchmark said: {text}{}", String::from_utf8_lossy(&output.stderr)))
}

/// Has each of `count` members work for a spell once all have joined. Returns the transitions a second, and
/// how many did any. `meanwhile` runs as the spell ends.
fn spell<Work: FnMut(&mut Member, usize) -> Result<Option<usize>>>(
    cluster: &Cluster,
    (count, length): (usize, Duration),
    work: impl Fn(usize) -> Work + Sync,
    meanwhile: impl FnOnce(),
) -> Result<(f64, usize)> {
    let join = |_| {
        let since = Instant::now();
        Member::join(cluster, Role::Collector, &|| since.elapsed() > SPELL)?
            .context("no more connections can be made")
    };
    let members = (0..count).map(join).collect::<Result<Vec<_>>>()?;
    let (gate, total) = (Barrier::new(count + 1), AtomicU64::new(0));
    let end = std::sync::OnceLock::<Instant>::new();
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(members.into_iter().enumerate().map(|(index, mut member)| {
            let (gate, total, end, work) = (&gate, &total, &end, &work);
            scope.spawn(move || {
                let (mut step, mut any) = (work(index), false);
                gate.wait();
                member.work(&|| end.get().is_some(), |member, (shard, _)| {
                    let done = step(member, shard)?;
                    any |= done.is_some();
                    total.fetch_add(done.unwrap_or(0) as u64, Ordering::Relaxed);
                    Ok(done)
                })?;
                anyhow::Ok(any)
            })
        }));
        gate.wait();
        let since = Instant::now();
        std::thread::sleep(length);
        meanwhile();
        let rate = total.load(Ordering::Relaxed) as f64
            / end.get_or_init(Instant::now).duration_since(since).as_secs_f64();
        let active = threads.into_iter().map(|thread| thread.join().expect("no member panics"));
        Ok((rate, active.collect::<Result<Vec<_>>>()?.into_iter().filter(|&any| any).count()))
    })
}

/// Times one shard through the workers' own code, beside `redis-benchmark`.
pub fn bench_cluster(
    Workload { config, architecture, .. }: &Workload,
    make_env: Arc<EnvFactory>,
) -> Result<ClusterReport> {
    let recorded = Collector::new(make_env, Seed(0))?.collect(Behaviour::Scripted, 0..RECORDED, &|| false);
    let episodes = recorded.into_iter().map(|played| Ok(played?.0)).collect::<Result<Vec<Episode>>>()?;
    let layout =
        Layout { spec: architecture.spec.clone(), frames: config.model.frames, outlook: config.outlook() };
    let entries =
        episodes.iter().map(|episode| Ok(layout.pack(episode, 0, None)?.0)).collect::<Result<Vec<_>>>()?;
    let mean = |size: fn(&_) -> usize| entries.iter().map(size).sum::<usize>() as f64 / entries.len() as f64;
    let (steps, episode_bytes) = (mean(Held::steps), mean(Held::bytes) as usize);
    let ranges = layout.ranges(piqt_replay::Transition { episode: &entries[0], step: 0 });
    let transition_bytes = ranges.iter().map(|range| range.len()).sum();

    let server = LocalServer::on_loopback(&[])?;
    let cluster = Cluster::new(&server.url, None, "bench")?;
    let (interface, settings) = (Interface::native(&layout.spec), serde_json::Value::Null);
    let hub =
        Hub::open(&cluster, Manifest { settings, interface, layout: layout.clone(), budgets: [BUDGET; 2] });
    let weights = [(); 2].map(|()| Arc::new(Weights { version: Version::default(), values: Vec::new() }));
    hub.order(Orders { pulse: Pulse { queue: 1, ..Pulse::default() }, weights, wanted: u64::from(u32::MAX) });

    // As a collector does, it claims a stretch of episodes and pushes them one by one.
    let replay = |stretch: u64, period: Duration| {
        let episodes = &episodes;
        move |index: usize| {
            let mut turns = episodes.iter().cycle().skip(index);
            let mut due = None;
            move |member: &mut Member, shard: usize| {
                let due = due.get_or_insert_with(|| Instant::now() + period * index as u32 / CROWD as u32);
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                *due += period;
                let mut steps = 0;
                for episode in turns.by_ref().take(member.shards[shard].claim(stretch).unwrap_or(0) as usize)
                {
                    steps += if member.push(episode, 0.0)? { episode.steps() } else { 0 };
                }
                Ok((steps > 0).then_some(steps))
            }
        }
    };
    let (pushed, _) = spell(&cluster, (CLIENTS, SPELL), replay(16, Duration::ZERO), || ())?;
    let sample = |_| {
        let (mut sampler, mut rng) = (Sampler::new(1, layout.clone(), config.shares(), false), stream());
        move |member: &mut Member, _| {
            let shard = sampler.choose(&mut member.shards, 1, &mut rng);
            let drawn = shard.and_then(|shard| sampler.draw(shard, &mut member.shards[shard], &mut rng));
            Ok(drawn.map(|drawn| drawn.excerpts.len()))
        }
    };
    let (drawn, _) = spell(&cluster, (CLIENTS, SPELL), sample, || ())?;

    let other = LocalServer::on_loopback(&[])?;
    let flow = |name, payload_bytes, ours, theirs| Flow {
        name,
        payload_bytes,
        transitions_per_second: ours,
        peer_transitions_per_second: theirs,
    };
    let cases = [
        flow("in", episode_bytes, pushed, steps * peer(&other, "set", episode_bytes, 1)?),
        flow("out", transition_bytes, drawn, peer(&other, "get", transition_bytes, Sampler::IN_FLIGHT)?),
    ];

    let (mut shard, mut seen) = (cluster.connect()?.remove(0), None);
    let look = || seen = shard.load().zip(shard.reports());
    let (rate, pushing) = spell(&cluster, (CROWD, 3 * SPELL), replay(1, PERIOD), look)
        .context("1,000 collectors need `ulimit -n 4096`")?;
    let (load, reports) = seen.context("the server stopped answering")?;
    ensure!(!hub.arrivals().is_empty(), "the learner heard of no episode");
    let crowd = Crowd {
        collectors: CROWD,
        pushing,
        reporting: reports.len(),
        connections: load.clients,
        transitions_per_second: rate,
        server_mb: load.memory >> 20,
    };
    Ok(ClusterReport { cases, crowd })
}

impl fmt::Display for ClusterReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{:<5} {:>14} {:>14} {:>16} {:>6}",
            "", "payload, bytes", "transitions/s", "redis-benchmark", "share"
        )?;
        for Flow { name, payload_bytes, transitions_per_second: ours, peer_transitions_per_second: theirs } in
            &self.cases
        {
            writeln!(
                f,
                "{name:<5} {payload_bytes:>14} {ours:>14.0} {theirs:>16.0} {:>5.0}%",
                100.0 * ours / theirs
            )?;
        }
        let Crowd { collectors, pushing, reporting, connections, transitions_per_second: rate, server_mb } =
            self.crowd;
        write!(
            f,
            "\nof {collectors} collectors, {pushing} pushed and {reporting} reported, on {connections} connections: \
             {rate:.0} transitions/s, with {server_mb} MB on the server"
        )
    }
}
