//! Against real servers, which the tests start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use piqt_core::outside::Interface;
use piqt_core::{Bounds, Context, Ending, Episode, ImageShape, Marker, Observation, Seed, Spec, Stream};
use piqt_replay::{Held, Outlook, Shares, Transition};
use rand::RngExt;
use redis::Commands;

use crate::*;

fn stream(seed: u64) -> Stream {
    Seed(seed).stream(piqt_core::Role::Learning, 0)
}

fn layout(rng: &mut Stream) -> Layout {
    let side = rng.random_range(0..6);
    let spec = Spec {
        image: ImageShape { height: side, width: 7, channels: 3 },
        state_dim: rng.random_range(1..4),
        action_dim: rng.random_range(1..4),
        markers: 2,
        marker_roles: 2,
        embedding_dim: rng.random_range(0..3),
        locates_gripper: rng.random(),
    };
    Layout { spec, frames: rng.random_range(1..4), outlook: Outlook { discount: 0.9, steps: vec![2, 1000] } }
}

fn episode(Layout { spec, .. }: &Layout, steps: usize, rng: &mut Stream) -> Episode {
    let floats = |count, rng: &mut Stream| Vec::from_iter((0..count).map(|_| rng.random::<f32>()));
    let observation = |rng: &mut Stream| Observation {
        image: (0..spec.image.bytes()).map(|_| rng.random()).collect(),
        state: floats(spec.state_dim, rng),
        gripper: spec.locates_gripper.then(|| rng.random()),
        bounds: Bounds { high: floats(spec.action_dim, rng), ..Bounds::full(spec.action_dim) },
    };
    Episode {
        task: rng.random_range(0..300),
        skill: ["pick", "move"][rng.random_range(0..2)].into(),
        context: Context {
            markers: vec![Marker { role: 1, x: rng.random(), y: rng.random() }],
            sentence: "é".repeat(rng.random_range(0..200)),
            embedding: floats(spec.embedding_dim, rng),
        },
        observations: (0..=steps).map(|_| observation(rng)).collect(),
        actions: (0..steps).map(|_| floats(spec.action_dim, rng)).collect(),
        rewards: floats(steps, rng),
        ending: if rng.random() { Ending::Terminated } else { Ending::Truncated },
        success: rng.random(),
        scripted: rng.random(),
    }
}

#[test]
fn two_ranges_of_a_packed_episode_give_the_row_that_one_process_reads() {
    for seed in 0..200 {
        let rng = &mut stream(seed);
        let layout = layout(rng);
        let episode = episode(&layout, rng.random_range(1..8), rng);
        let (entry, bytes) = layout.pack(&episode, seed, Some(0.5)).unwrap();
        assert_eq!(Entry::from_bytes(&entry.to_bytes(), Ring::Collected, 0, &layout).as_ref(), Some(&entry));
        assert_eq!(layout.unpack(&entry, &bytes).as_ref(), Some(&episode));
        for step in 0..episode.steps() {
            let wanted = Transition { episode: &entry, step };
            let excerpt = layout.excerpt(wanted, layout.ranges(wanted).map(|range| &bytes[range])).unwrap();
            let mut whole = Transition { episode: &episode, step }.row(&layout.outlook);
            whole.seen = &whole.seen[(step + 1).saturating_sub(layout.frames)..];
            assert_eq!(layout.row(&excerpt), whole);
        }
    }
}

#[test]
fn damaged_bytes_give_nothing_or_an_episode_that_fits() {
    let (mut refused, rng) = (0, &mut stream(0));
    for _ in 0..2000 {
        let layout = layout(rng);
        let (entry, mut bytes) = layout.pack(&episode(&layout, 2, rng), 0, None).unwrap();
        let mut line = entry.to_bytes();
        for damaged in [&mut bytes, &mut line] {
            let at = rng.random_range(0..damaged.len() - 2);
            damaged[at..at + 2].fill(0xff);
        }
        let entry = Entry::from_bytes(&line, Ring::Collected, 0, &layout).unwrap_or(entry);
        assert!(layout.unpack(&entry, &bytes[1..]).is_none());
        let Some(read) = layout.unpack(&entry, &bytes) else {
            refused += 1;
            continue;
        };
        let states = read.observations.iter().flat_map(|seen| &seen.state);
        assert!(states.chain(read.actions.iter().flatten()).all(|value| value.is_finite()));
        assert!(read.context.markers.iter().all(|marker| marker.role < 2));
    }
    assert!(refused > 200, "{refused}");
}

struct Bench {
    server: LocalServer,
    cluster: Cluster,
    shard: Shard,
    layout: Layout,
    rng: Stream,
}

impl Bench {
    fn new(options: &[&str]) -> Self {
        let (server, mut rng) = (LocalServer::on_loopback(options).unwrap(), stream(0));
        let (cluster, mut layout) = (Cluster::new(&server.url, None, "test").unwrap(), layout(&mut rng));
        layout.spec.image = ImageShape { height: 32, width: 32, channels: 3 };
        Self { shard: cluster.shards().remove(0), server, cluster, layout, rng }
    }

    fn raw(&self) -> redis::Connection {
        redis::Client::open(&*self.server.url).unwrap().get_connection().unwrap()
    }

    /// Each episode's task is its id, and so is the first value of its actions.
    fn push(&mut self, ids: std::ops::Range<u64>, budget: usize) {
        for id in ids {
            let mut episode = episode(&self.layout, 1 + id as usize % 5, &mut self.rng);
            episode.actions.iter_mut().for_each(|action| action[0] = id as f32);
            let packed = self.layout.pack(&episode, id, Some(0.0)).unwrap();
            until(|| self.shard.push(Ring::Collected, &packed, budget));
        }
    }

    fn hub(&self, weights: usize) -> Hub {
        let (interface, layout) = (Interface::native(&self.layout.spec), self.layout.clone());
        let hub = Hub::open(
            &self.cluster,
            Manifest { settings: "a".into(), interface, layout, budgets: [1 << 30; 2] },
        );
        let weights =
            [(); 2].map(|()| Arc::new(Weights { version: Version::default(), values: vec![0.5; weights] }));
        hub.order(Orders { pulse: Pulse { queue: 2, ..Pulse::default() }, weights, wanted: 5 });
        hub
    }

    /// The ids behind a batch.
    fn draw(&mut self, sampler: &mut Sampler) -> Vec<u64> {
        let drawn = until(|| {
            sampler.choose(std::slice::from_mut(&mut self.shard), 1, &mut self.rng)?;
            sampler.draw(0, &mut self.shard, &mut self.rng)
        });
        drawn.excerpts.iter().map(|excerpt| self.layout.row(excerpt).action[0] as u64).collect()
    }

    fn sampler(&self) -> Sampler {
        Sampler::new(1, self.layout.clone(), Shares { rows: 64, examples: 0.5, logged: 0.5 }, false)
    }
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let since = Instant::now();
    loop {
        match attempt() {
            Some(value) => return value,
            None => assert!(since.elapsed() < Duration::from_secs(60), "it never came"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_shard_keeps_the_newest_episodes_that_fit_and_a_sampler_follows_it_through_a_restart() {
    let mut bench = Bench::new(&[]);
    let (_hub, mut sampler) = (bench.hub(1), bench.sampler());
    bench.push(0..200, 500_000);
    let mut cursor = Cursor::default();
    let held = bench.shard.follow(Ring::Collected, &mut cursor, &bench.layout).unwrap();
    assert!(held.iter().map(|entry| entry.id).eq(cursor.first..200));
    assert_eq!(held.iter().map(Held::bytes).sum::<usize>() as u64, cursor.bytes);
    assert!((470_000..=500_000).contains(&cursor.bytes), "{cursor:?}");
    let keys: Vec<String> = bench.raw().keys("piqt:test:collected:0*").unwrap();
    assert_eq!(keys.len(), held.len());
    assert!(bench.draw(&mut sampler).iter().all(|&id| id >= cursor.first));

    bench.server.process.restart().unwrap();
    bench.push(1000..1010, 500_000);
    assert!(bench.draw(&mut sampler).iter().all(|&id| id >= 1000));
}

#[test]
fn malformed_episodes_and_entries_are_counted_and_never_drawn() {
    let mut bench = Bench::new(&[]);
    let (_hub, mut raw) = (bench.hub(1), bench.raw());
    bench.push(0..20, 1 << 30);
    raw.rpush::<_, _, ()>("piqt:test:collected:index", "nonsense").unwrap();
    raw.setrange::<_, _, ()>("piqt:test:collected:0000000000000004", 0, vec![0xff_u8; 20_000]).unwrap();
    bench.push(20..30, 1 << 30);
    let mut sampler = bench.sampler();
    let ids = Vec::from_iter((0..20).flat_map(|_| bench.draw(&mut sampler)));
    assert!(!ids.contains(&4) && ids.contains(&3) && ids.contains(&29));
    assert!(bench.shard.malformed > 1);
}

#[test]
fn a_full_server_gives_up_episodes_and_never_the_weights() {
    for policy in ["noeviction", "volatile-lru"] {
        let mut bench = Bench::new(&["--maxmemory", "5mb", "--maxmemory-policy", policy]);
        let _hub = bench.hub(50_000);
        let mut member = Member::join(&bench.cluster, Role::Collector, &|| false).unwrap().unwrap();
        bench.push(0..1000, 1 << 30);
        let held = bench.shard.survey(Ring::Collected).unwrap();
        assert!(held.first > 500 && held.episodes > 50, "{held:?}");
        let weights =
            until(|| member.listen().unwrap().and_then(|heard| member.pull(heard, 0, None, 50_000)));
        assert_eq!(weights.values, [0.5; 50_000]);
    }
    let greedy = Bench::new(&["--maxmemory", "5mb", "--maxmemory-policy", "allkeys-lru"]);
    assert!(greedy.cluster.connect().err().unwrap().to_string().contains("allkeys-lru"));
}

#[test]
fn claims_and_labels_are_bounded() {
    let mut bench = Bench::new(&[]);
    for step in 0..5 {
        bench.shard.offer(Label { step, bytes: vec![7; 3] }, 2).unwrap();
    }
    let hub = bench.hub(1);
    let labels = [(); 2].map(|()| until(|| hub.label(Duration::ZERO))).map(|label| (label.step, label.bytes));
    assert_eq!(labels, [(3, vec![7; 3]), (4, vec![7; 3])]);
    until(|| bench.shard.pulse());
    assert_eq!([3, 3, 3].map(|count| bench.shard.claim(count).unwrap()), [3, 2, 0]);
}

#[test]
fn runs_share_a_server_and_one_of_another_format_is_refused() {
    let mut bench = Bench::new(&[]);
    let hub = bench.hub(1);
    bench.push(0..3, 1 << 30);
    until(|| bench.shard.pulse());
    let other = Cluster::new(&bench.server.url, None, "test2").unwrap();
    Hub::check(&other, None).unwrap();
    assert_eq!(other.shards()[0].clear(), Some(0));
    assert!(Hub::check(&bench.cluster, None).unwrap_err().to_string().contains("already"));
    let changed = Manifest { settings: "b".into(), ..hub.manifest.clone() };
    assert!(Hub::check(&bench.cluster, Some(&changed)).unwrap_err().to_string().contains("another run"));

    drop(hub);
    bench.raw().set::<_, _, ()>("piqt:test:manifest", r#"{"format": 9}"#).unwrap();
    let error = Member::join(&bench.cluster, Role::Updater, &|| false).err().unwrap();
    assert!(format!("{error:#}").contains("format version 9"), "{error:#}");
    assert!(bench.shard.clear().unwrap() > 3);
    assert!(bench.raw().keys::<_, Vec<String>>("*").unwrap().is_empty());
}

#[test]
fn no_error_shows_a_password() {
    let server = LocalServer::on_loopback(&["--requirepass", "right"]).unwrap();
    let with = |password: &str| server.url.replace("//", &format!("//:{password}@"));
    let error =
        |urls: &str, password| Cluster::new(urls, password, "a").and_then(|cluster| cluster.connect()).err();
    assert!(error(&with("right"), Some("wrong")).is_none() && error(&server.url, Some("right")).is_none());
    assert!(error(&server.url, None).unwrap().to_string().contains("needs a password"));
    for urls in [
        with("s3cret"),
        with("s3cret,s3cret"),
        with("s3cret/s3cret"),
        with("s3cret").replace("redis:", "http:"),
    ] {
        assert!(!format!("{:#}", error(&urls, None).unwrap()).contains("s3cret"), "{urls}");
    }
}

#[test]
fn a_connection_that_the_server_closed_as_idle_loses_no_request() {
    let mut bench = Bench::new(&["--timeout", "1"]);
    bench.push(0..3, 1 << 30);
    let others =
        || redis::cmd("CLIENT").arg("LIST").query::<String>(&mut bench.raw()).unwrap().lines().count() - 1;
    until(|| (others() == 0).then_some(()));
    assert_eq!(bench.shard.survey(Ring::Collected).unwrap().episodes, 3);
}

#[test]
fn only_the_pulse_of_a_finished_run_never_expires() {
    let mut bench = Bench::new(&[]);
    let hub = bench.hub(1);
    for finished in [false, true] {
        let weights = [(); 2].map(|()| Arc::new(Weights { version: Version::default(), values: vec![0.5] }));
        hub.order(Orders { pulse: Pulse { finished, queue: 2, ..Pulse::default() }, weights, wanted: 0 });
        until(|| bench.shard.pulse().filter(|pulse| pulse.finished == finished));
        let seconds: i64 = redis::cmd("TTL").arg(bench.shard.key("pulse")).query(&mut bench.raw()).unwrap();
        assert_eq!(seconds == -1, finished);
    }
}
