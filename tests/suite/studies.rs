//! `piqt study`, `piqt report` and `piqt probe`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::desk::Desk;

const STUDY: &str = r#"
seeds = [1, 2]
steps = [10, 20]
episodes = 12
set = { preset = "debug", experiment = "saycan-knock" }

[[grid]]
name = "methods"
arms = [{ name = "plain <b>", set = { "ceb.weight" = 0 } }, { name = "PI" }]

[[grid]]
name = "again"
seeds = [2]
sweep.ceb.weight = [0.0, 0.3]
"#;

fn with_study(text: &str) -> Desk {
    let desk = Desk::new();
    fs::write(desk.path("mine.toml"), text).unwrap();
    desk
}

fn runs(desk: &Desk, state: &str) -> Vec<String> {
    let listed = desk.json("study mine.toml --dry-run");
    let runs = listed.as_array().unwrap().iter().filter(|run| run["state"] == state);
    runs.map(|run| run["run"].as_str().unwrap().into()).collect()
}

fn results(desk: &Desk, path: &str) -> Value {
    serde_json::from_slice::<Value>(&fs::read(desk.path(path)).unwrap()).unwrap()["results"].take()
}

#[test]
fn a_study_that_is_killed_goes_on_and_an_edit_redoes_only_what_it_changes() {
    let desk = with_study(STUDY);
    let names = runs(&desk, "to do");
    assert_eq!(names.len(), 4, "the second grid's runs are among the first's");
    let mut child =
        desk.command("study mine.toml --device cpu --threads 1").stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.contains("PI, seed 1: step 10")));
    child.kill().and_then(|()| child.wait()).unwrap();
    let first = desk.path(&format!("runs/mine/results/{}.json", names[0]));
    let written = fs::metadata(&first).unwrap().modified().unwrap();
    assert!(
        desk.json("report runs/mine")["comparisons"][0]["notes"][0]
            .as_str()
            .unwrap()
            .contains("of its 4 runs")
    );

    let summary = desk.json("study mine.toml --device cpu --threads 2 --jobs 2");
    assert_eq!(
        (runs(&desk, "done"), fs::metadata(&first).unwrap().modified().unwrap()),
        (names.clone(), written)
    );
    let [methods, again] = [0, 1].map(|index| &summary["comparisons"][index]["differences"][0]);
    assert!(
        methods["at"] == 20.0
            && methods["difference"]["ci95"].is_array()
            && again["difference"]["ci95"].is_null()
    );

    // The run that was cut is the one that `train` gives.
    desk.ok("train --preset debug --experiment saycan-knock --seed 1 --steps 20 --device cpu --threads 1 --out alone");
    let [cut, alone] = [format!("runs/mine/runs/{}", names[1]), "alone".into()]
        .map(|run| piqt_train::Snapshot::load(&desk.path(&run).join("policy.safetensors")).unwrap());
    assert!(cut == alone);
    let stored = results(&desk, &format!("runs/mine/results/{}.json", names[1]));
    let held_out = desk.json("eval alone --split held-out --episodes 12 --seed 1");
    assert_eq!(stored["points"][1]["held_out"]["success"], held_out["success"]);
    assert_eq!(stored["points"][0]["step"], 10);

    // The results alone make a report, and count as done.
    fs::remove_dir_all(desk.path("runs/mine/runs")).unwrap();
    assert_eq!(desk.json("report runs/mine"), summary);
    let page = fs::read_to_string(desk.path("runs/mine/report.html")).unwrap();
    assert!(page.contains("plain &lt;b&gt;") && page.contains("readout/held/merge"));
    fs::write(desk.path("mine.toml"), STUDY.replace("0.0, 0.3", "0.0, 0.002")).unwrap();
    assert_eq!(runs(&desk, "to do").len(), 1);
}

#[test]
fn a_run_that_diverges_does_not_stop_the_others() {
    let desk = with_study(
        "seeds = [1]\nsteps = [20]\nepisodes = 2\nset.preset = 'debug'\n[[grid]]\nname = 'rates'\n\
         set.learner.optimizer = 'sgd'\nsweep.learner.learning_rate = [1e6, 1e-3]",
    );
    desk.refused("study mine.toml --device cpu", "learning_rate=1000000.0, seed 1: training stopped");
    assert_eq!([runs(&desk, "done").len(), runs(&desk, "to do").len()], [1, 1]);
}

#[test]
fn a_mistake_in_a_study_is_named_before_anything_is_trained() {
    let many = format!("sweep = {{ ceb.beta = {0:?}, ceb.weight = {0:?} }}", Vec::from_iter(0..200));
    for (from, to, cause) in [
        ("[10, 20]", "[20, 10]", "rising order"),
        ("[1, 2]", "[1, 1]", "each once"),
        ("episodes", "epsiodes", "unknown field `epsiodes`"),
        ("\"ceb.weight\"", "\"ceb.wieght\"", "in the arm `plain <b>`: the setting `ceb.wieght` is wrong"),
        ("\"ceb.weight\"", "seed", "list the seeds under `seeds`"),
        ("[0.0, 0.3]", "0.5", "takes a list of the values to try, such as [0.5]"),
        ("\"again\"", "\"methods\"", "two grids are called `methods`"),
        ("saycan-knock", "saycan-nock", "saycan-nock"),
        ("seeds = [1, 2]", "version = 2", "upgrade piqt"),
        ("sweep.ceb.weight = [0.0, 0.3]", &many, "more than 10000 runs"),
    ] {
        let desk = with_study(&STUDY.replace(from, to));
        desk.refused("study mine.toml", cause);
        assert!(!desk.path("runs").exists());
    }
    let desk = with_study(STUDY);
    desk.refused("study mine.toml --only nothing", "choose from again, methods");
    desk.refused("study mine.toml --out .", "neither empty nor a study's folder");
    assert!(desk.json("study paper --dry-run").as_array().unwrap().len() > 90);
}

#[test]
fn a_report_shows_a_finished_run_and_evaluates_one_in_progress() {
    let desk = Desk::trained();
    let page = || fs::read_to_string(desk.path("run/report.html")).unwrap();
    let finished = page();
    for part in
        ["<svg", "data:image/gif", "data:image/png", "held-out", "against TD error", "at work, at step 20"]
    {
        assert!(finished.contains(part), "{part}");
    }
    assert!(!finished.replace("http://www.w3.org/2000/svg", "").contains("http://"));
    desk.ok("report run");
    assert!(page() == finished);

    let mut train = desk.command(
        "train --preset debug --minutes 5 --device cpu --threads 1 --out busy --set run.checkpoint_seconds=0",
    );
    let mut child = train.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.starts_with("step ")));
    let outputs =
        ["report busy --episodes 0 --json", "report busy"].map(|words| desk.command(words).output().unwrap());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(outputs.map(crate::desk::succeeded)[0].contains("no evaluation of its newest policy"));
    assert!(fs::read_to_string(desk.path("busy/report.html")).unwrap().contains("data:image/gif"));
    desk.refused("report run --out run/config.toml", "must end in .html");
    desk.refused("report run/checkpoint", "not a run folder");
}

#[test]
fn runs_that_differ_only_in_their_seeds_are_pooled() {
    let desk = Desk::new();
    for (run, settings) in [
        ("a", "--seed 1"),
        ("b", "--seed 2"),
        ("c", "--seed 1 --set ceb.weight=0"),
        ("d", "--seed 2 --set ceb.weight=0"),
    ] {
        desk.ok(&format!("train --preset debug --steps 10 --set run.final_eval_episodes=2 --device cpu --out {run} {settings}"));
    }
    let difference = &desk.json("report a c b d ./a")["comparisons"][0]["differences"][0];
    assert!(
        difference["baseline"] == "a, b"
            && difference["arm"] == "c, d"
            && difference["difference"]["ci95"].is_array()
    );
    assert!(fs::read_to_string(desk.path("a/comparison.html")).unwrap().contains("<td>ceb.weight=0.0</td>"));
}

#[test]
fn probes_find_what_the_arm_gives_away() {
    let desk = Desk::new();
    desk.ok("train --preset debug --experiment saycan-pick --steps 300 --set model.ceb_form=paper --set ceb.weight=0.1 --device cpu --out run");
    let probes = desk.json("probe run");
    let probe = |name: &str| probes[name].as_f64().unwrap_or_else(|| panic!("no {name} in {probes}"));
    // The marker is on the target, and the next state holds the action.
    assert!(probe("readout/target_position/no_pixels") > 0.5, "{probes}");
    assert!(probe("readout/target_tilt/no_pixels") < 0.5, "{probes}");
    assert!(probe("information/arm_alone") > probe("information/camera_alone") + 0.5, "{probes}");
    assert!(probe("information/all") <= 128f64.ln() && probe("gradient/ceb/cosine").abs() < 1.0);

    // A gradient's size is in proportion to its loss's weight.
    let config = fs::read_to_string(desk.path("run/config.toml")).unwrap();
    fs::write(desk.path("run/config.toml"), config.replace("weight = 0.1\n", "weight = 0.2\n")).unwrap();
    let doubled = desk.json("probe run")["gradient/ceb/size"].as_f64().unwrap();
    assert!((doubled / probe("gradient/ceb/size") - 2.0).abs() < 0.01);
    fs::remove_dir_all(desk.path("run/checkpoint")).unwrap();
    desk.refused("probe run", "state.safetensors");
}
