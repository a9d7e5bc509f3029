//! What an earlier piqt stored still opens. `tests/data/formats` has a folder for each version, which never changes.

use std::fs;
use std::path::Path;

use burn::tensor::Device;
use piqt_train::{Policy, Snapshot};
use serde_json::Value;

use crate::desk::Desk;
use crate::support::assert_close;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

/// A desk with a copy of each version's files, and what that version read from them.
fn versions() -> Vec<(Desk, Value)> {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/data/formats")).unwrap();
    let desks = Vec::from_iter(folders.map(|folder| {
        let desk = Desk::new();
        copy(&folder.unwrap().path(), desk.0.path());
        let expected = serde_json::from_slice(&fs::read(desk.path("expected.json")).unwrap()).unwrap();
        (desk, expected)
    }));
    assert!(!desks.is_empty());
    desks
}

#[test]
fn a_stored_policy_gives_the_stored_episodes_the_values_that_it_gave() {
    for (desk, expected) in versions() {
        let file = fs::File::open(desk.path(expected["episode_file"].as_str().unwrap())).unwrap();
        let episodes = piqt_replay::read_episodes(file, 16).unwrap();
        let snapshot = Snapshot::load(&desk.path("run/policy.safetensors")).unwrap();
        let mut policy = Policy::new(&snapshot, &Device::flex()).unwrap();
        let values = Vec::from_iter(episodes.iter().flat_map(|episode| {
            policy.reset(&episode.context, &episode.observations[0]);
            policy.values(&episode.observations, episode.actions.concat()).unwrap()
        }));
        let stored: Vec<f32> = serde_json::from_value(expected["q"].clone()).unwrap();
        assert_close(&values, &stored, 1e-4, "Q");
    }
}

#[test]
fn a_stored_run_is_reported_on_and_resumed_with_its_log() {
    for (desk, expected) in versions() {
        let (step, before) = (expected["step"].as_u64().unwrap(), desk.metrics());
        assert_eq!(desk.json("eval run --episodes 2")["step"], step);
        desk.ok("report run");
        desk.ok(&format!("train --resume run --steps {} --device cpu", step + 20));
        let after = desk.metrics();
        assert_eq!(after[..before.len()], before);
        assert_eq!(after[after.len() - 1]["step"], step + 20);
    }
}

#[test]
fn a_stored_dataset_is_read_whole() {
    for (desk, expected) in versions() {
        desk.ok("dataset convert dataset --out again");
        assert_eq!(desk.json("dataset info again")["steps"], expected["dataset_steps"]);
    }
}

#[test]
fn a_stored_generator_translates_frames_and_goes_on_training() {
    for (desk, _) in versions() {
        let eval = "eval --policy random --experiment saycan-pick --episodes 1 --set sim2real.generator=gan --set env.image=[32,32]";
        assert_eq!(desk.json(eval)["episodes"], 1);
        assert_eq!(desk.json("sim2real train --resume gan --steps 4 --device cpu")["step"], 4);
    }
}

#[test]
fn a_stored_study_is_reported_on() {
    for (desk, _) in versions() {
        let report = desk.json("report study");
        assert_eq!(report["comparisons"][0]["differences"][0]["baseline"], "ceb.weight=0");
    }
}
