//! Each kind of experiment through the `piqt` binary.

use std::fs;
use std::path::Path;

use crate::desk::{Desk, succeeded};
use crate::sentences::encoder;

const SHORT: &str = "train --preset debug --steps 10 --device cpu --set run.final_eval_episodes=1 --out run";

#[test]
fn the_default_is_all_three_skills_under_concurrent_control() {
    let desk = Desk::trained();
    let config = fs::read_to_string(desk.path("run/config.toml")).unwrap();
    assert!(config.contains("\"saycan-297\"") && config.contains("control = \"concurrent\""), "{config}");
    let keys =
        |words: &str| Vec::from_iter(desk.json(words)["by_skill"].as_object().unwrap().keys().cloned());
    assert_eq!(keys("eval run --episodes 30 --split held-out"), ["knock", "move", "pick"]);
    assert_eq!(keys("eval run --episodes 5 --experiment saycan-knock --set env.control=blocking"), ["knock"]);
    assert!(desk.metrics().pop().unwrap()["eval_success/move"].is_number());
    desk.refused("eval run --experiment six-objects", "the policy reads `markers`");
}

#[test]
fn six_objects_trains_and_takes_rewordings_with_no_encoder() {
    let desk = Desk::new();
    desk.ok(&format!("{SHORT} --experiment six-objects --encoder nowhere"));
    assert!(
        desk.ok("eval run --split held-out --episodes 5 --encoder nowhere").contains("in held-out words")
    );
    let mut watch = desk.command("watch run --episodes 1 --encoder nowhere --out clip.gif --task");
    succeeded(watch.arg("Pick up  the Apple").output().unwrap());
    desk.refused("watch run --task juggle --encoder nowhere --out clip.gif", "cannot use nowhere as");
}

#[test]
fn any_sentence_can_be_watched() {
    let Some(_) = encoder() else { return };
    let desk = Desk::new();
    desk.ok(&format!("{SHORT} --experiment six-objects"));
    let mut watch = desk.command("watch run --episodes 1 --device cpu --out clip.gif --task");
    let output = watch.arg("Bring me that  APPLE on a plate").env_remove("XDG_CACHE_HOME").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("nearest task: put the apple on the plate"));
    succeeded(output);
    assert!(desk.path("clip.gif").is_file());
}

#[test]
fn a_run_keeps_its_own_experiment_when_the_files_go_and_the_folder_moves() {
    let (desk, example) = (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/example"));
    for (name, to) in
        [("workshop.toml", "mine/tasks"), ("arm.urdf", "mine/tasks"), ("wedge.obj", "mine/meshes")]
    {
        fs::create_dir_all(desk.path(to)).unwrap();
        let text = fs::read_to_string(example.join(name)).unwrap();
        fs::write(desk.path(to).join(name), text.replace("wedge.obj", "../meshes/wedge.obj")).unwrap();
    }
    desk.ok(&format!("{SHORT} --experiment mine/tasks/workshop.toml"));
    let before = desk.json("eval run --episodes 10");
    assert!(before["by_task"]["move wedge near candle"].is_number(), "{before}");
    fs::remove_dir_all(desk.path("mine")).unwrap();
    fs::rename(desk.path("run"), desk.path("moved")).unwrap();
    assert_eq!(desk.json("eval moved --episodes 10"), before);
    desk.ok("train --resume moved --steps 12 --device cpu");
    assert_eq!(desk.json("eval moved --episodes 1")["step"], 12);
    desk.ok("train --config moved/config.toml --steps 1 --device cpu");
    assert!(desk.path("runs/workshop-1/experiment/meshes/wedge.obj").is_file());
}
