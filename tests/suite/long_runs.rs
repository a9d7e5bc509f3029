//! What happens around a run that goes on for days: closed terminals, dead pipes and edited settings.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::desk::Desk;

const TRAIN: &str =
    "train --preset debug --device cpu --out run --set run.log_seconds=0 --set run.final_eval_episodes=1";

fn edit(desk: &Desk, old: &str, new: &str) {
    let text = fs::read_to_string(desk.path("run/config.toml")).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(desk.path("run/config.toml"), text.replace(old, new)).unwrap();
}

#[cfg(unix)]
#[test]
fn a_run_under_nohup_outlives_its_terminal_and_whoever_read_its_messages() {
    let (desk, mut command) = (Desk::new(), Command::new("nohup"));
    let piqt = desk.command(&format!("{TRAIN} --steps 300"));
    command.arg(piqt.get_program()).args(piqt.get_args()).current_dir(desk.0.path());
    let mut run = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let learns =
        BufReader::new(run.stderr.take().unwrap()).lines().any(|line| line.unwrap().starts_with("step "));
    assert!(learns && Command::new("kill").args(["-HUP", &run.id().to_string()]).status().unwrap().success());
    assert!(run.wait().unwrap().success());
    assert_eq!(desk.json("eval run --episodes 1")["step"], 300);
}

#[test]
fn a_run_that_paused_in_a_round_goes_on_with_more_of_the_explorers_episodes() {
    let desk = Desk::new();
    desk.ok(&format!("{TRAIN} --steps 5 --set collect.scripted_episodes=16"));
    edit(&desk, "scripted_episodes = 16", "scripted_episodes = 60");
    desk.ok("train --resume run --steps 20 --device cpu");
    assert!(desk.metrics().last().unwrap()["episodes"].as_u64().unwrap() >= 60);
}

#[test]
fn a_checkpoint_refuses_another_optimiser() {
    for [old, new] in [["adam", "sgd"], ["sgd", "adam"]] {
        let desk = Desk::new();
        desk.ok(&format!("{TRAIN} --steps 1 --set learner.optimizer={old}"));
        edit(&desk, &format!("\"{old}\""), &format!("\"{new}\""));
        desk.refused("train --resume run --steps 2 --device cpu", "optimizer");
    }
}
