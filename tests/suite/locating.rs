//! `piqt locate` on a tiny OWL-ViT with random weights, and commands through it.

use std::fs;
use std::process::Output;

use piqt_detect::Predictions;
use piqt_text::Sentences;
use serde_json::{Value, json};

use crate::desk::{Desk, succeeded};
use crate::sentences::encoder;

/// One with the model in `owl`.
fn desk() -> Desk {
    let desk = Desk::new();
    fs::create_dir(desk.path("owl")).unwrap();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/data/owl")).unwrap().flatten() {
        fs::copy(entry.path(), desk.path("owl").join(entry.file_name())).unwrap();
    }
    desk
}

fn raw(desk: &Desk, words: &[&str]) -> Vec<f64> {
    let output = desk.command("locate --detector owl --raw").args(words).output().unwrap();
    numbers(&serde_json::from_str(&succeeded(output)).unwrap())
}

fn numbers(output: &Value) -> Vec<f64> {
    let rows = |key| serde_json::from_value::<Vec<Vec<f64>>>(output[key].clone()).unwrap().concat();
    ["boxes", "logits"].map(rows).concat()
}

#[test]
fn boxes_and_logits_agree_with_transformers() {
    let expected: Value = serde_json::from_str(include_str!("../data/owl/expected.json")).unwrap();
    let phrases = expected["phrases"].as_array().unwrap().iter().map(|phrase| phrase.as_str().unwrap());
    let ours = raw(&desk(), &Vec::from_iter(["owl/picture.png"].into_iter().chain(phrases)));
    assert_eq!(ours.len(), 81 * (4 + 3));
    ours.iter().zip(numbers(&expected)).for_each(|(ours, theirs)| assert!((ours - theirs).abs() < 1e-4));
}

#[test]
fn a_photo_is_turned_upright_and_its_boxes_are_in_its_pixels() {
    let desk = desk();
    image::open(desk.path("owl/on its side.jpg")).unwrap().rotate90().save(desk.path("upright.png")).unwrap();
    assert_eq!(raw(&desk, &["owl/on its side.jpg", "can"]), raw(&desk, &["upright.png", "can"]));

    let found = desk.json("locate upright.png can --detector owl --threshold 0 --out boxes.png");
    let edges = |index| found.as_array().unwrap().iter().map(move |one| one["box"][index].as_f64().unwrap());
    assert_eq!([2, 3].map(|index: usize| edges(index).fold(0.0, f64::max)), [37.0, 101.0]);
    assert!(found[0]["label"] == "can" && found[0]["score"].as_f64() > found[1]["score"].as_f64());
    let [before, after] =
        ["upright.png", "boxes.png"].map(|name| image::open(desk.path(name)).unwrap().to_rgb8());
    assert!(before.dimensions() == after.dimensions() && before != after);

    assert_eq!(desk.json("locate upright.png can --detector owl --threshold 1"), json!([]));
    assert!(desk.ok("locate upright.png can --detector owl --threshold 1").contains("no `can` was found"));
}

#[test]
fn a_bad_photo_phrase_or_model_is_refused() {
    let desk = desk();
    for (name, copy) in [("owl/on its side.jpg", "cut.jpg"), ("owl/picture.png", "cut.png")] {
        let bytes = fs::read(desk.path(name)).unwrap();
        fs::write(desk.path(copy), &bytes[..bytes.len() * 2 / 3]).unwrap();
    }
    for (words, cause) in [
        ("cut.jpg can", "cut short"),
        ("cut.png can", "cut.png"),
        ("owl/vocab.json can", "neither a JPEG nor a PNG"),
        ("owl/picture.png ", "a phrase is empty"),
        (&format!("owl/picture.png {}", "z".repeat(40)), "shorten it to 32"),
        ("owl/picture.png can --threshold 2", "threshold"),
        ("owl/picture.png can --out ./owl/picture.png", "the photo itself"),
    ] {
        desk.refused(&format!("locate --detector owl {words}"), cause);
    }
    let weights = fs::read(desk.path("owl/model.safetensors")).unwrap();
    fs::write(desk.path("owl/model.safetensors"), &weights[..weights.len() - 1]).unwrap();
    desk.refused("locate owl/picture.png can --detector owl", "cut short");
    fs::write(desk.path("owl/model.safetensors"), weights).unwrap();
    let vocab = fs::read_to_string(desk.path("owl/vocab.json")).unwrap();
    fs::write(desk.path("owl/vocab.json"), vocab.replacen(": 0,", ": 4000000000,", 1)).unwrap();
    desk.refused("locate owl/picture.png can --detector owl", "over the limit");
}

#[test]
fn an_object_goes_to_one_phrase_and_is_never_the_gripper() {
    let boxes = vec![[0.2, 0.2, 0.2, 0.2], [0.21, 0.2, 0.2, 0.2], [0.7, 0.7, 0.2, 0.2]];
    let predictions = Predictions { boxes, logits: vec![vec![2.0, 1.0], vec![1.5, 1.2], vec![-9.0, 0.0]] };
    assert_eq!(Vec::from_iter(predictions.detections(0.1).iter().map(|found| found.phrase)), [0, 1, 1]);
    let lefts = |threshold, gripper| {
        Vec::from_iter(
            predictions.one_each(threshold, gripper).iter().map(|found| found.map(|own| own.edges[0] > 0.5)),
        )
    };
    assert_eq!(lefts(0.1, None), [Some(false), Some(true)]);
    assert_eq!(lefts(0.6, None), [Some(false), None]);
    assert_eq!(lefts(0.1, Some([0.2, 0.2])), [None, Some(true)]);
}

/// The commands are model-written and model-labelled, by a model that had not seen the grammar. Keep them out of its tuning.
#[test]
fn nine_in_ten_unseen_commands_are_read_right() {
    let Some(_) = encoder() else { return };
    let all: Value = serde_json::from_str(include_str!("../data/commands.json")).unwrap();
    let (sentences, list) = (Sentences::new(None).unwrap(), |key| all[key].as_array().unwrap().iter());
    let read = |command: &Value| sentences.read(command.as_str().unwrap(), &|_| true).unwrap();
    let readings =
        Vec::from_iter(list("clear").filter_map(|case| Some((read(&case["command"]).ok()?, case))));
    let right = readings
        .iter()
        .filter(|(own, case)| case["skill"] == own.skill && case["objects"] == json!(own.objects));
    let (right, refused) = (right.count(), list("unclear").filter(|command| read(command).is_err()).count());
    println!(
        "of 100 clear commands, {} are read and {right} rightly; of 30 unclear ones, {refused} are refused",
        readings.len()
    );
    assert!(right >= 90 && refused >= 27);

    let refusal =
        |command, can: &dyn Fn(&str) -> bool| sentences.read(command, can).unwrap().unwrap_err().to_string();
    assert!(refusal("wash the apple", &|_| true).contains("`pick apple`"));
    assert!(refusal("tip the can over", &|skill| skill == "pick").contains("has not learned to knock"));
    assert!(
        refusal(" ?! ", &|_| true).contains("no words")
            && refusal(&"go ".repeat(61), &|_| true).contains("limit")
    );
}

#[test]
fn eval_and_watch_take_their_markers_from_the_detector() {
    let Some(_) = encoder() else { return };
    let desk = desk();
    let run = |words: &str, more: &[&str]| -> Output {
        let mut command = desk.command(&format!("{words} --policy scripted --detector owl"));
        command.args(more).env_remove("XDG_CACHE_HOME").output().unwrap()
    };
    let eval = |threshold| -> Value {
        let words = "eval --experiment saycan-knock --episodes 8 --targets detector --json --threshold";
        serde_json::from_str(&succeeded(run(&format!("{words} {threshold}"), &[]))).unwrap()
    };
    // The explorer needs no markers, and a random detector seldom puts one on its object.
    let (marked, missed) = (eval(0), eval(1));
    let count = |verdict: &str, key: &str| marked["detector"][verdict][key].as_f64().unwrap();
    assert!(
        count("wrong", "episodes") > 4.0 && count("wrong", "episodes") + count("found", "episodes") == 8.0
    );
    assert!(
        marked["success"] == (count("wrong", "successes") + count("found", "successes")) / 8.0
            && marked["success"] != 0.0
    );
    assert!(missed["detector"]["missed"]["episodes"] == 8 && missed["success"] == 0.0);

    let watch =
        |more: &[&str]| String::from_utf8(run("watch --episodes 1 --out clip.gif", more).stderr).unwrap();
    let command = "put the coke next to the apple";
    assert!(
        watch(&["--task", command, "--threshold=1"]).contains("no episode could start")
            && !desk.path("clip.gif").exists()
    );
    assert!(
        watch(&["--task", command, "--threshold=0"]).contains("move coke can near apple")
            && desk.path("clip.gif").exists()
    );
    assert!(watch(&["--task", "wash the apple"]).contains("nearest readings"));
    desk.refused("eval --policy scripted --experiment six-objects --targets detector", "told by markers");
}
