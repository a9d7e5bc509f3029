//! The `piqt` binary, as a user runs it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use burn::tensor::{Device, DeviceType};
use image::AnimationDecoder;
use image::codecs::gif::GifDecoder;
use serde_json::Value;

use crate::desk::{Desk, succeeded};
use crate::support::{gpu, skip};

#[test]
fn a_run_leaves_a_policy_that_scores_alone_what_it_scored_in_training() {
    let desk = Desk::trained();
    let metrics = desk.metrics();
    assert!(
        metrics
            .iter()
            .all(|line| ["step", "env_steps", "episodes", "seconds"].iter().all(|key| line[key].is_number()))
    );
    assert!(
        ["loss", "td_error", "predictive_information", "success"]
            .iter()
            .all(|key| metrics.iter().any(|line| line[key].is_number()))
    );
    let clip = GifDecoder::new(BufReader::new(fs::File::open(desk.path("run/policy.gif")).unwrap())).unwrap();
    assert!(clip.into_frames().count() > 10);

    let in_run = desk.json("eval run --episodes 20");
    fs::rename(desk.path("run/policy.safetensors"), desk.path("alone.safetensors")).unwrap();
    fs::remove_dir_all(desk.path("run")).unwrap();
    assert_eq!(desk.json("eval alone.safetensors --episodes 20"), in_run);
    assert_eq!(
        (&in_run["step"], &in_run["success"]),
        (&20.into(), &metrics[metrics.len() - 1]["eval_success"])
    );
}

#[test]
fn tensorboard_reads_what_the_log_holds() {
    let python = std::env::var_os("PIQT_PYTHON").unwrap_or("python3".into());
    if !Command::new(&python)
        .args(["-c", "import tensorboard"])
        .output()
        .is_ok_and(|output| output.status.success())
    {
        return skip("Python has no tensorboard");
    }
    let desk = Desk::trained();
    let script = "import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
print(json.dumps([[event.step, event.value] for event in EventAccumulator(sys.argv[1]).Reload().Scalars('td_error')]))";
    let read = succeeded(Command::new(python).args(["-c", script]).arg(desk.path("run")).output().unwrap());
    let logged = desk
        .metrics()
        .into_iter()
        .filter_map(|line| Some((line["step"].as_u64()?, line["td_error"].as_f64()? as f32)));
    let read: Vec<(u64, f32)> = serde_json::from_str(&read).unwrap();
    assert_eq!((read.len(), &read), (2, &logged.collect()));
}

#[test]
fn resuming_gives_the_policy_of_an_unbroken_run() {
    let desk = Desk::trained();
    // As a dataset leaves it that was being recorded there.
    fs::create_dir(desk.path("run/.unfinished-dataset")).unwrap();
    desk.ok("train --resume run --steps 27 --device cpu");
    desk.ok("train --resume run --steps 40 --device cpu");
    desk.ok("train --preset debug --steps 40 --device cpu --out whole");
    let [resumed, whole] = ["run", "whole"]
        .map(|run| piqt_train::Snapshot::load(&desk.path(run).join("policy.safetensors")).unwrap());
    assert!(resumed == whole && whole.info.step == 40);
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_and_stops() {
    let desk = Desk::new();
    let mut train =
        desk.command("train --preset debug --minutes 5 --device cpu --out run --set run.log_seconds=0");
    let mut child = train.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.starts_with("step ")));
    desk.refused("train --resume run", "another piqt is training");
    succeeded(Command::new("kill").args(["-INT", &child.id().to_string()]).output().unwrap());
    assert!(said.last().unwrap().contains("--resume run"));
    assert!(child.wait().unwrap().success());

    let step = desk.metrics().pop().unwrap()["step"].as_u64().unwrap();
    assert!(step > 0 && desk.json("eval run --episodes 1")["step"] == step);
    desk.ok(&format!("train --resume run --steps {} --device cpu", step + 5));
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint() {
    let desk = Desk::new();
    let explode = "--set learner.optimizer=sgd --set learner.learning_rate=1e6 --set learner.weight_decay=1";
    desk.refused(&format!("train --preset debug --steps 200 --device cpu --out run {explode}"), "not finite");
    assert_eq!(desk.json("eval run --episodes 2")["step"], 0);
}

#[test]
fn a_run_is_never_overwritten() {
    let desk = Desk::trained();
    let policy = fs::read(desk.path("run/policy.safetensors")).unwrap();
    desk.refused("train --preset debug --steps 1 --out run", "never overwritten");
    assert_eq!(fs::read(desk.path("run/policy.safetensors")).unwrap(), policy);
    for _ in 0..2 {
        desk.ok("train --preset debug --steps 1 --device cpu --init run --set run.final_eval_episodes=1");
    }
    assert_eq!(fs::read_dir(desk.path("runs")).unwrap().count(), 2);
}

#[test]
fn a_mistake_gets_one_message_and_leaves_nothing_behind() {
    let desk = Desk::new();
    fs::write(desk.path("typo.toml"), "[learner]\nbatches = 3\n").unwrap();
    fs::write(desk.path("broken.toml"), "[learner\n").unwrap();
    fs::write(desk.path("newer.toml"), "version = 99\n").unwrap();
    for (words, cause) in [
        ("train --config typo.toml", "learner.batches"),
        ("train --config broken.toml", "broken.toml"),
        ("train --config missing.toml", "missing.toml"),
        ("train --config newer.toml", "version 99"),
        ("train --set env.colour=red", "env.colour"),
        ("train --set ceb.weight", "KEY=VALUE"),
        ("train --set target.discount=1.5", "target.discount"),
        ("train --set target.discount=nan", "target.discount"),
        ("train --set learner.batch=-4", "learner.batch"),
        ("train --set cem.elites=500", "cem.elites"),
        ("train --set model.head=[{conv=8,kernel=3}]", "model.head[0]"),
        ("train --set model.q_mlp=[16384,16384,16384,16384]", "limit"),
        ("train --preset huge", "laptop, paper, debug"),
        ("train --experiment juggling", "saycan-pick"),
        ("train --minutes nan", "--minutes"),
        ("train --resume nowhere", "not a run folder"),
        ("train --init typo.toml", "typo.toml"),
        ("eval nowhere", "nowhere"),
        ("watch --policy scripted --task fly --encoder nowhere --out clip.gif", "piqt tasks"),
        ("bench cem --only nothing", "laptop"),
    ] {
        desk.refused(words, cause);
    }
    assert_eq!(fs::read_dir(desk.0.path()).unwrap().count(), 3);
}

#[test]
fn a_damaged_file_is_named_and_left_as_it_is() {
    let desk = Desk::trained();
    let checkpoint = fs::read_dir(desk.path("run/checkpoint"))
        .unwrap()
        .map(|entry| (entry.unwrap().path(), "train --resume run --steps 21"));
    let files: Vec<_> = checkpoint.chain([(desk.path("run/policy.safetensors"), "eval run")]).collect();
    assert!(files.len() >= 3);
    for (path, words) in files {
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 0x10;
        for damaged in [&flipped[..], &whole[..whole.len() / 2], &[]] {
            fs::write(&path, damaged).unwrap();
            desk.refused(words, path.file_name().unwrap().to_str().unwrap());
            assert!(fs::read(&path).unwrap() == damaged);
        }
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn the_baselines_are_weak_enough_to_leave_something_to_learn() {
    let desk = Desk::new();
    let success =
        |policy| desk.json(&format!("eval --policy {policy} --episodes 300"))["success"].as_f64().unwrap();
    assert!(success("random") < 0.05);
    assert!((0.4..=0.7).contains(&success("scripted")));
    let tasks = desk.json("tasks --experiment saycan-pick");
    assert_eq!(tasks.as_array().unwrap().iter().filter(|task| task["split"] == "held-out").count(), 5);
}

#[test]
fn doctor_passes_on_every_instruction_set() {
    for set in ["widest", "avx2", "scalar"] {
        let said = succeeded(
            Desk::new().command("doctor --device cpu --json").env("PIQT_SIMD", set).output().unwrap(),
        );
        let report: Value = serde_json::from_str(&said).unwrap();
        let path = report["checks"][0]["path"].as_str().unwrap();
        assert!(
            report["ok"] == true && path.starts_with("simd-") && (set != "scalar" || path == "simd-scalar"),
            "{report}"
        );
    }
}

#[test]
fn doctor_passes_on_a_gpu_through_the_cubecl_kernels() {
    let Some(_) = gpu() else { return };
    let report = Desk::new().json("doctor --device gpu");
    let path = |name: &str| {
        &report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()["path"]
    };
    assert!(
        report["ok"] == true
            && path("cem/laptop") == "cubecl-workgroup"
            && path("cem/paper") == "cubecl-tiled",
        "{report}"
    );
}

#[test]
fn a_gpu_trains_as_the_cpu_does() {
    let Some(_) = gpu() else { return };
    let [on_gpu, on_cpu] = ["gpu", "cpu"].map(|device| {
        let desk = Desk::new();
        desk.ok(&format!(
            "train --preset debug --steps 10 --out run --set run.final_eval_episodes=1 --device {device}"
        ));
        desk.metrics().iter().find_map(|line| line["loss"].as_f64()).unwrap()
    });
    assert!(
        (on_gpu - on_cpu).abs() < 0.01 * on_cpu,
        "the loss is {on_gpu} on the GPU and {on_cpu} on the CPU"
    );
}

#[test]
fn auto_never_takes_a_software_adapter() {
    let mut adapters = Device::enumerate(DeviceType::Wgpu).into_iter().filter_map(|device| device.identity());
    let Some(software) = adapters.find(|adapter| adapter.physical.is_none()) else {
        return skip("there is no software adapter");
    };
    let said = Desk::new()
        .command("train --preset debug --steps 0 --set run.final_eval_episodes=1")
        .output()
        .unwrap()
        .stderr;
    let said = String::from_utf8_lossy(&said);
    assert!(said.contains("device: ") && !said.contains(&software.name), "{said}");
}

#[test]
fn the_papers_network_takes_a_step() {
    let desk = Desk::new();
    let small =
        "--set learner.batch=2 --set collect.scripted_episodes=1 --set collect.ratio=0 --set env.max_steps=2";
    desk.ok(&format!(
        "train --preset paper --steps 1 --device cpu --out run --set run.final_eval_episodes=1 {small}"
    ));
    assert!(desk.metrics().iter().any(|line| line["step"] == 1 && line["ceb_loss"].is_number()));
}
