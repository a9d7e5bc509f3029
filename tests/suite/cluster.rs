//! The roles as processes, on servers that the tests start.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use piqt_cluster::LocalServer;
use serde_json::Value;

use crate::desk::{Desk, succeeded};

const DEBUG: &str = "--preset debug --device cpu --set run.log_seconds=0 --set run.final_eval_episodes=2";
const PASSWORD: &str = "s3cret-word";

/// A role whose output goes to `NAME.log`. Dropping it is a `kill -9`.
struct Role(Child);

impl Role {
    fn start(desk: &Desk, name: &str, words: &str) -> Self {
        let log = File::options().create(true).append(true).open(desk.path(&format!("{name}.log"))).unwrap();
        let mut command = desk.command(&format!("cluster {words} --threads 1"));
        Self(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }
}

impl Drop for Role {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn log(desk: &Desk, name: &str) -> String {
    fs::read_to_string(desk.path(&format!("{name}.log"))).unwrap_or_default()
}

#[track_caller]
fn until(desk: &Desk, what: &str, mut is_so: impl FnMut() -> bool) {
    let since = Instant::now();
    while !is_so() {
        let logs = || {
            ["learner", "collector", "updater"]
                .map(|name| Vec::from_iter(log(desk, name).lines().rev().take(20)).join("\n"))
                .join("\n---\n")
        };
        assert!(since.elapsed() < Duration::from_secs(120), "never {what}:\n{}", logs());
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn status(desk: &Desk, servers: &str) -> Value {
    let output = desk.command(&format!("cluster status --json {servers}")).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

fn signal(name: &str, process: u32) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {process}")).status().unwrap().success());
}

#[test]
fn up_leaves_an_ordinary_run_at_the_set_ratio() {
    let desk = Desk::new();
    desk.ok("dataset record --episodes 12 --set env.image=[32,32] --out data");
    let settings = "--set run.eval_steps=100 --set run.eval_episodes=2 --set collect.ratio=2 --set collect.scripted_episodes=16";
    desk.ok(&format!("cluster up --collectors 2 --shards 2 {DEBUG} {settings} --experiment saycan-297 --dataset data --steps 600 --out run"));
    let lines = desk.metrics();
    let (last, first) = (lines.last().unwrap(), lines.iter().rfind(|line| line["step"] == 0).unwrap());
    let collected = last["env_steps"].as_u64().unwrap() - first["env_steps"].as_u64().unwrap();
    // The learner may be 200 steps ahead, and the collectors a stretch each.
    assert!(last["step"] == 600 && (700..2500).contains(&collected), "{collected} steps, then {last}");
    assert!(
        lines.iter().filter(|line| line["eval_success"].is_number()).count() > 1,
        "the evaluator logged nothing"
    );

    // Neither has an explorer's phase left, so both learn from the checkpoint's replay.
    desk.ok("train --resume run --steps 620 --device cpu");
    desk.ok("cluster up --resume run --steps 650 --device cpu");
    assert_eq!(desk.json("eval run --episodes 2")["step"], 650);
}

#[test]
fn nothing_outlives_an_up_that_is_killed() {
    let desk = Desk::new();
    let up = Role::start(&desk, "learner", &format!("up {DEBUG} --minutes 10 --out run"));
    until(&desk, "learned", || log(&desk, "learner").contains("steps/s"));
    let text = log(&desk, "learner");
    let servers =
        text.lines().find_map(|line| line.strip_prefix("to watch it: piqt cluster status ")).unwrap();
    assert_eq!(status(&desk, servers)["state"], "learning");
    drop(up);
    let running = || succeeded(Command::new("ps").args(["-A", "-ww", "-o", "args"]).output().unwrap());
    let folder = desk.0.path().file_name().unwrap().to_str().unwrap();
    until(&desk, "ended", || status(&desk, servers).is_null() && !running().contains(folder));
}

#[test]
fn learning_goes_on_after_each_role_is_killed_and_after_a_partition() {
    let (desk, mut servers) =
        (Desk::new(), [(); 2].map(|()| LocalServer::on_loopback(&["--requirepass", PASSWORD]).unwrap()));
    let urls = servers.each_ref().map(|server| server.url.replace("//", &format!("//:{PASSWORD}@")));
    let at = &format!("--redis {} --run faults", urls.join(","));
    let worker = |name| Role::start(&desk, name, &format!("{name} --device cpu {at}"));
    let step = || status(&desk, at)["learner"]["step"].as_u64();
    // Further than the learner can get on the episodes and labels that it has.
    let goes_on = |after: &str| {
        let mut from = None;
        until(&desk, &format!("went on after {after}"), || {
            step().is_some_and(|now| now > *from.get_or_insert(now) + 300)
        });
    };
    let (mut collector, mut updater) = (worker("collector"), worker("updater"));
    let settings = "--set run.checkpoint_seconds=1 --set collect.ratio=2";
    let learner =
        Role::start(&desk, "learner", &format!("learner {at} {DEBUG} {settings} --minutes 30 --out run"));
    goes_on("the start");

    for (role, name) in [(&mut collector, "collector"), (&mut updater, "updater")] {
        role.0.kill().unwrap();
        until(&desk, &format!("missed the {name}"), || status(&desk, at)["bottleneck"] == format!("{name}s"));
        *role = worker(name);
        goes_on(name);
    }
    servers[0].process.kill();
    goes_on("a shard");
    servers[0].process.restart().unwrap();
    until(&desk, "used the shard again", || status(&desk, at)["servers"][0]["episodes"].as_u64() > Some(0));

    let port = servers[1].url.rsplit(':').next().unwrap();
    let mut garbage = Command::new("redis-cli");
    succeeded(
        garbage
            .args(["-p", port, "rpush", "piqt:faults:labels", "x"])
            .env("REDISCLI_AUTH", PASSWORD)
            .output()
            .unwrap(),
    );
    until(&desk, "counted the malformed label", || status(&desk, at)["learner"]["malformed"] == 1);

    servers.iter().for_each(|server| signal("STOP", server.process.id()));
    until(&desk, "missed the learner", || log(&desk, "collector").contains("is gone"));
    servers.iter().for_each(|server| signal("CONT", server.process.id()));
    goes_on("the partition");

    let (reached, told) = (step().unwrap(), log(&desk, "updater").matches("is gone").count());
    drop(learner);
    until(&desk, "missed the learner", || log(&desk, "updater").matches("is gone").count() > told);
    let mut learner = Role::start(
        &desk,
        "learner",
        &format!("learner {at} --device cpu --resume run --steps {}", reached + 300),
    );
    for role in [&mut learner, &mut collector, &mut updater] {
        until(&desk, "finished", || role.0.try_wait().unwrap().is_some());
        assert!(role.0.wait().unwrap().success(), "{}", log(&desk, "learner"));
    }
    assert_eq!(desk.json("eval run --episodes 2")["step"], reached + 300);
    let found = Command::new("grep").args(["-r", PASSWORD]).arg(desk.0.path()).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
}

#[test]
fn workers_and_learners_that_do_not_fit_are_refused_by_name() {
    let (desk, server) = (Desk::new(), LocalServer::on_loopback(&[]).unwrap());
    let at = &format!("--redis {}", server.url);
    let experiment = "version = 1\ninclude = [\"saycan-pick\"]\n";
    fs::write(desk.path("own.toml"), experiment).unwrap();
    fs::write(desk.path("edited.toml"), format!("{experiment}control = \"blocking\"\n")).unwrap();
    desk.refused(&format!("cluster status {at}"), "has a run `main`");
    let learner = Role::start(
        &desk,
        "learner",
        &format!("learner {at} {DEBUG} --experiment own.toml --minutes 30 --out run"),
    );
    until(&desk, "started", || status(&desk, at)["bottleneck"] == "collectors");
    for (words, cause) in [
        ("updater --set target.discount=0.5", "`target.discount` is 0.5 here and 0.9 in the run"),
        ("updater --set target.dicsount=0.5", "target.dicsount"),
        ("collector --experiment saycan-knock", "`experiment` is \"saycan-knock\" here"),
        ("collector", "--experiment"),
        ("collector --experiment edited.toml", "differ from the run's"),
        ("evaluator", "run.eval_steps"),
        ("learner --preset debug --out second", "has a run `main` already"),
        ("clear", "stop it first"),
        ("status --run a:b", "a run's name"),
    ] {
        desk.refused(&format!("cluster {words} {at}"), cause);
    }
    assert!(!desk.path("second").exists());
    desk.refused("cluster updater --redis localhost:6379", "not a URL");
    desk.refused("train --preset debug --device cpu --devices 2", "learner.micro_batch");
    desk.refused("train --preset debug --device cpu --devices 2 --set learner.micro_batch=8", "0 more");

    let _collector = Role::start(&desk, "collector", &format!("collector {at} --experiment own.toml"));
    until(&desk, "filled", || status(&desk, at)["state"] == "learning");
    signal("INT", learner.0.id());
    until(&desk, "left", || status(&desk, at)["state"] == "gone");
    desk.ok(&format!("cluster clear {at}"));
    desk.refused(&format!("cluster status {at}"), "has a run `main`");
}

#[test]
fn tls_needs_a_certificate_that_is_trusted() {
    let desk = Desk::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out cert.pem \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    succeeded(
        Command::new("openssl").args(request.split_whitespace()).current_dir(desk.0.path()).output().unwrap(),
    );
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| desk.path(name).to_str().unwrap().to_owned());
    let options =
        ["--tls-port", &port, "--tls-cert-file", &cert, "--tls-key-file", &key, "--tls-auth-clients", "no"];
    let _server = LocalServer::on_loopback(&[&options[..], &["--requirepass", PASSWORD]].concat()).unwrap();
    let clear = format!("cluster clear --redis rediss://:{PASSWORD}@127.0.0.1:{port}");
    desk.refused(&clear, "certificate");
    let mut trusting = desk.command("cluster clear");
    trusting.env("PIQT_REDIS", format!("rediss://127.0.0.1:{port}")).env("PIQT_REDIS_PASSWORD", PASSWORD);
    succeeded(trusting.env("SSL_CERT_FILE", &cert).output().unwrap());
}

#[test]
fn a_collector_gets_the_generator_from_the_servers() {
    let desk = crate::sim2real::with_generator();
    let settings = "--set sim2real.generator=gan --set run.eval_steps=0 --set collect.scripted_episodes=16";
    desk.ok(&format!(
        "cluster up --collectors 1 {DEBUG} {settings} --experiment saycan-pick --steps 20 --out run"
    ));
    let files = fs::read_dir(desk.path("run/checkpoint")).unwrap().flatten();
    let episodes =
        files.filter_map(|file| piqt_replay::read_episodes(File::open(file.path()).ok()?, 64).ok());
    let frames = Vec::from_iter(episodes.flatten().flat_map(|episode| episode.observations));
    // The photos' counter is wooden, and far less blue than the simulator's.
    let blue =
        |image: &[u8]| image[2..].iter().step_by(3).map(|&level| usize::from(level)).sum::<usize>() / 1024;
    assert!(frames.len() > 16 && frames.iter().all(|frame| blue(&frame.image) < 90));
}
