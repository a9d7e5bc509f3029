//! The sentence encoder and the shipped embeddings, against the Python original.

use std::collections::BTreeMap;
use std::path::Path;

use piqt_sim::{EXPERIMENTS, Experiment};
use piqt_text::{Encoder, Sentences};

use crate::support::skip;

fn original() -> BTreeMap<String, Vec<f32>> {
    serde_json::from_str(include_str!("../data/sentences.json")).unwrap()
}

#[track_caller]
fn assert_agrees(ours: &[f32], original: &[f32], sentence: &str) {
    assert_eq!(ours.len(), original.len());
    assert!(ours.iter().zip(original).all(|(a, b)| (a - b).abs() < 1e-4), "{sentence}");
}

/// Without the hub or a cached copy the test is skipped.
pub fn encoder() -> Option<Encoder> {
    match Encoder::open(None) {
        Err(error) if error.to_string().contains("cannot download") => {
            skip(&format!("{error:#}"));
            None
        }
        opened => Some(opened.unwrap()),
    }
}

#[test]
fn the_encoder_agrees_with_the_original_and_with_what_ships() {
    let Some(encoder) = encoder() else { return };
    let original = original();
    let ours = Sentences::encode(original.keys().map(String::as_str), &encoder).unwrap();
    original
        .iter()
        .for_each(|(sentence, expected)| assert_agrees(ours.get(sentence).unwrap(), expected, sentence));

    let table = Experiment::load("six-objects").unwrap();
    let some = || table.all_sentences().step_by(7);
    let (shipped, fresh) =
        (Sentences::embed(some(), None).unwrap(), Sentences::encode(some(), &encoder).unwrap());
    some().for_each(|sentence| {
        assert_agrees(shipped.get(sentence).unwrap(), fresh.get(sentence).unwrap(), sentence)
    });

    for (sentence, cause) in [(" ", "no words"), (&"word ".repeat(300), "shorten it to 256")] {
        assert!(encoder.embed(&[sentence]).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn every_built_in_sentence_ships_and_any_other_needs_the_encoder() {
    let nowhere = Some(Path::new("nowhere"));
    let experiments = Vec::from_iter(EXPERIMENTS.iter().map(|name| Experiment::load(name).unwrap()));
    let shipped = Sentences::embed(experiments.iter().flat_map(Experiment::all_sentences), nowhere).unwrap();
    assert_agrees(shipped.get("pick up the apple").unwrap(), &original()["pick up the apple"], "");
    assert!(format!("{:#}", Sentences::embed(["juggle"], nowhere).err().unwrap()).contains("config.json"));
}
