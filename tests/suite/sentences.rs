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
    let ours = encoder.embed(&Vec::from_iter(original.keys().map(String::as_str))).unwrap();
    original
        .iter()
        .zip(ours)
        .for_each(|((sentence, expected), ours)| assert_agrees(&ours, expected, sentence));

    let table = Experiment::load("six-objects").unwrap();
    let some = Vec::from_iter(table.all_sentences().step_by(7));
    let (shipped, fresh) =
        (Sentences::new(None).unwrap().embed(&some).unwrap(), encoder.embed(&some).unwrap());
    (0..some.len()).for_each(|index| assert_agrees(&shipped[index], &fresh[index], some[index]));

    for (sentence, cause) in [(" ", "no words"), (&"word ".repeat(300), "shorten it to 256")] {
        assert!(encoder.embed(&[sentence]).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn every_built_in_sentence_ships_and_any_other_needs_the_encoder() {
    let nowhere = Some(Path::new("nowhere"));
    let experiments = Vec::from_iter(EXPERIMENTS.iter().map(|name| Experiment::load(name).unwrap()));
    let shipped = Sentences::new(nowhere).unwrap();
    shipped.embed(&Vec::from_iter(experiments.iter().flat_map(Experiment::all_sentences))).unwrap();
    assert_agrees(&shipped.embed(&["pick up the apple"]).unwrap()[0], &original()["pick up the apple"], "");
    assert!(format!("{:#}", shipped.embed(&["juggle"]).unwrap_err()).contains("config.json"));
}
