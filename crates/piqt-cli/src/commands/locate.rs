//! `piqt locate` and `piqt read`

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use image::imageops::{FilterType, overlay, resize};
use image::{GenericImage, ImageFormat, Rgb, RgbImage};
use piqt_core::{say, write_atomically};
use piqt_detect::{Detector, Predictions};
use piqt_text::{Encoder, Sentences};
use serde::Serialize;
use serde_json::json;

use crate::args::{LocateArgs, ReadArgs};
use crate::{canvas, commander, photo};

/// For the phrases in turn.
const COLOURS: [[u8; 3]; 6] =
    [[255, 0, 255], [0, 255, 255], [255, 220, 0], [90, 220, 120], [255, 140, 60], [150, 170, 255]];

#[derive(Serialize)]
struct Found<'a> {
    label: &'a str,
    /// Left, top, right and bottom, in pixels of the upright photo.
    #[serde(rename = "box")]
    edges: [f32; 4],
    score: f32,
    #[serde(skip)]
    colour: Rgb<u8>,
}

fn draw(photo: &mut RgbImage, found: &Found) {
    let (width, height) = photo.dimensions();
    let (scale, [left, top, right, bottom]) =
        (width.max(height).div_ceil(800), found.edges.map(|edge| edge as u32));
    let thick = 2 * scale;
    let [inner_right, inner_bottom] = [right, bottom].map(|edge| edge.saturating_sub(thick));
    for [x, y, wide, tall] in [
        [left, top, right - left, thick],
        [left, inner_bottom, right - left, thick],
        [left, top, thick, bottom - top],
        [inner_right, top, thick, bottom - top],
    ] {
        let side = RgbImage::from_pixel(wide.min(width - x), tall.min(height - y), found.colour);
        photo.copy_from(&side, x, y).expect("the side is cut to fit");
    }
    let label = canvas::label(&format!("{} {:.2}", found.label, found.score), found.colour);
    let label = resize(&label, scale * label.width(), scale * label.height(), FilterType::Nearest);
    let (x, y) = (left.min(width.saturating_sub(label.width())), top.saturating_sub(label.height()));
    overlay(photo, &label, x.into(), y.into());
}

pub fn locate(args: &LocateArgs) -> Result<()> {
    let format = args.out.as_ref().map(|out| {
        let is_input =
            fs::canonicalize(out).is_ok_and(|out| fs::canonicalize(&args.image).is_ok_and(|own| own == out));
        ensure!(!is_input, "--out is the photo itself; choose another name");
        let format = ImageFormat::from_path(out).ok().filter(|format| photo::FORMATS.contains(format));
        format.with_context(|| format!("--out is {}, but its name must end in .png or .jpg", out.display()))
    });
    let (format, mut photo) = (format.transpose()?, photo::read(&args.image)?);
    let phrases = Vec::from_iter(args.phrases.iter().map(|phrase| phrase.trim()));
    ensure!(!phrases.contains(&""), "a phrase is empty; name an object, such as \"coke can\"");
    let threshold = commander::threshold(args.detector.threshold)?;
    let (detector, started) = (Detector::open(args.detector.folder.as_deref())?, Instant::now());
    let predictions = detector.predict(&photo::picture(&photo), &phrases)?;
    if args.raw {
        let (Predictions { boxes, logits }, seconds) = (predictions, started.elapsed().as_secs_f64());
        return crate::print(true, &json!({"boxes": boxes, "logits": logits, "seconds": seconds}), "");
    }
    let sides = [photo.width(), photo.height()].map(|side| side as f32);
    let found = Vec::from_iter(predictions.detections(threshold).into_iter().map(|found| Found {
        label: phrases[found.phrase],
        edges: std::array::from_fn(|index| found.edges[index] * sides[index % 2]),
        score: found.score,
        colour: Rgb(COLOURS[found.phrase % COLOURS.len()]),
    }));
    if let Some((out, format)) = args.out.as_ref().zip(format) {
        found.iter().rev().for_each(|found| draw(&mut photo, found));
        photo::write(&photo, format, out)?;
    }
    let line = |Found { label, edges: [left, top, right, bottom], score, .. }: &Found| {
        format!("{score:.2}  {label}: x {left:.0} to {right:.0}, y {top:.0} to {bottom:.0}")
    };
    let missing = phrases.iter().filter(|&&phrase| found.iter().all(|found| found.label != phrase));
    let missing = Vec::from_iter(
        missing.map(|phrase| format!("no `{phrase}` was found: nothing scores {threshold} or more")),
    );
    missing.iter().filter(|_| args.json).for_each(|line| say!("{line}"));
    crate::print(args.json, &found, Vec::from_iter(found.iter().map(line).chain(missing)).join("\n"))
}

pub fn read(args: &ReadArgs) -> Result<()> {
    let folder = args.encoder.folder.as_deref();
    if let Some(path) = &args.fit {
        let bytes = piqt_text::fit_commands(&Encoder::open(folder)?)?;
        return write_atomically(path, |out| Ok(out.write_all(&bytes)?));
    }
    let reading = Sentences::new(folder)?.read(args.command.as_deref().unwrap_or_default(), &|_| true)??;
    crate::print(args.json, &reading, &reading)
}
