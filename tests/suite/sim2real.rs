//! RetinaGAN, and runs whose frames pass through it.

use std::fs;

use piqt_core::{Env, Sight};
use piqt_sim::{Experiment, Sim, SimConfig};
use piqt_sim2real::{Frame, Generator, displacements};

use crate::desk::Desk;
use crate::support::stream;

const SMALL: &str = "--experiment saycan-pick --set env.image=[32,32]";

/// One with photos in `real`.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.ok(&format!("sim2real photos {SMALL} --count 24 --out real"));
    desk
}

fn train(more: &str) -> String {
    format!("sim2real train --real real {SMALL} --device cpu --threads 1 --set detector.steps=5 {more}")
}

/// One with a generator in `gan`.
pub fn with_generator() -> Desk {
    let desk = desk();
    desk.ok(&train("--steps 3 --out gan"));
    desk
}

fn first_frame(side: usize) -> Frame {
    let config = SimConfig { image: [side; 2], ..SimConfig::default() };
    let mut sim = Sim::new(Experiment::load("saycan-pick").unwrap().into(), &config).unwrap();
    Frame { image: sim.reset(0, 1).unwrap().1.image, sights: sim.sights() }
}

fn translated(desk: &Desk, folder: &str) -> Vec<u8> {
    let generator = Generator::load(&desk.path(folder).join("generator.safetensors")).unwrap();
    generator.translate(&first_frame(32).image, &mut stream(0)).unwrap()
}

#[test]
fn it_learns_what_no_change_of_colours_gives() {
    let desk = desk();
    let report = desk.json(&train("--steps 500 --set detector.steps=100 --out gan"));
    // The floor along the bottom is darker than the counter in the simulator, and lighter in the photos.
    let green = |image: &[u8], row: usize| {
        image[96 * row + 1..].iter().step_by(3).take(32).map(|&own| u32::from(own)).sum::<u32>()
    };
    let (before, after) = (first_frame(32).image, translated(&desk, "gan"));
    assert!(green(&before, 31) < green(&before, 1) && green(&after, 31) > green(&after, 1));
    assert!(report["displacement"].as_f64().unwrap() < 0.5 && report["step"] == 500, "{report}");
    assert!(image::open(desk.path("gan/sheet.png")).unwrap().width() > 1000);
}

#[test]
fn resuming_changes_nothing_and_the_detector_does() {
    let desk = with_generator();
    desk.ok("sim2real train --resume gan --steps 6 --device cpu --threads 1");
    desk.ok(&train("--steps 6 --out whole"));
    desk.ok(&train("--steps 6 --out cycle --set detector.weight=0"));
    assert_eq!(translated(&desk, "gan"), translated(&desk, "whole"));
    assert_ne!(translated(&desk, "cycle"), translated(&desk, "whole"));
}

#[test]
fn a_run_keeps_its_generator_for_all_but_the_shifted_look() {
    let desk = with_generator();
    let run = "train --preset debug --experiment saycan-pick --steps 10 --device cpu --set run.final_eval_episodes=1";
    desk.ok(&format!("{run} --set sim2real.generator=gan --out run"));
    desk.ok(&format!("{run} --out plain"));
    let weights = |run| piqt_cli::run_folder::load_policy(&desk.path(run)).unwrap().weights;
    assert_ne!(weights("run"), weights("plain"));
    desk.refused(&format!("{run} --set sim2real.generator=gan --set env.image=[48,48]"), "trained on 32×32");
    desk.refused(&format!("{run} --set sim2real.generator=plain/policy.safetensors"), "not a piqt-generator");

    fs::remove_dir_all(desk.path("gan")).unwrap();
    desk.ok("train --resume run --steps 12 --device cpu");
    desk.ok("eval run --episodes 1 --device cpu");
    fs::remove_file(desk.path("run/generator.safetensors")).unwrap();
    desk.refused("eval run --episodes 1 --device cpu", "generator.safetensors");
    desk.ok("eval run --episodes 1 --device cpu --look shifted");
}

#[test]
fn photos_come_as_people_keep_them_or_are_refused() {
    let desk = desk();
    image::RgbImage::new(300, 200).save(desk.path("real/Küche 1.JPG")).unwrap();
    ["._00000.png", "Thumbs.db"]
        .into_iter()
        .for_each(|name| fs::write(desk.path("real").join(name), "junk").unwrap());
    let said = desk.command(&train("--minutes 0 --out gan")).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("photos: 25, seen at 32×32; 1 of another shape"));
    assert!(!desk.path("gan/generator.safetensors").exists());

    desk.refused(&train("--out gan"), "--resume gan");
    desk.refused(&train("--set env.image=[30,30]"), "multiples of 4");
    desk.refused(&train("--set gan.bach=2"), "gan.bach");
    desk.refused(&train("--set gan.learning_rate=1e6 --steps 50 --out wild"), "not finite");
    desk.refused("sim2real train --real gan", "no JPEG or PNG");
    desk.refused("sim2real train --resume real", "not a generator's folder");
    for (name, cause) in [("real/broken.png", "broken.png"), ("real/phone.HEIC", "convert it")] {
        fs::write(desk.path(name), "junk").unwrap();
        desk.refused(&train("--out other"), cause);
    }
    assert!(!desk.path("other").exists());
}

#[test]
fn displacement_measures_a_shift_and_not_a_change_of_colours() {
    let frame = first_frame(64);
    let count = frame.sights.iter().filter(|Sight { kind, .. }| kind.is_some()).count();
    for shift in [0, 2] {
        let mut image = Vec::from_iter(frame.image.iter().map(|level| 200 - level / 2));
        image.rotate_right(3 * shift);
        let moved = displacements(&frame, &image, [64; 2]);
        assert!(
            count >= 3 && moved.len() == count && moved.iter().all(|own| (own - shift as f32).abs() < 0.2),
            "{moved:?}"
        );
    }
}
