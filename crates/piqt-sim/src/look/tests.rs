use piqt_core::{Context, Env, Observation};

use super::*;
use crate::Sim;
use crate::support::built_in;

/// The explorer's first steps in one scene.
fn play(config: &SimConfig) -> (Context, Vec<Observation>) {
    let mut sim = Sim::new(built_in("saycan-pick").clone(), config).unwrap();
    let (context, first) = sim.reset(3, 7).unwrap();
    let mut seen = vec![first];
    for _ in 0..3 {
        let action = sim.scripted_action().unwrap().unwrap();
        seen.push(sim.step(&action).unwrap().observation);
    }
    (context, seen)
}

fn random(textures: f32, lights: f32, camera: f32, noise: f32) -> SimConfig {
    SimConfig {
        look: Look::Random,
        random: Randomised { textures, lights, camera, noise },
        ..SimConfig::default()
    }
}

#[test]
fn a_look_changes_the_pictures_alone_and_repeats() {
    let (markers, plain) = play(&SimConfig::default());
    let shifted = SimConfig { look: Look::Shifted, ..SimConfig::default() };
    for config in
        [shifted, random(1.0, 0.0, 0.0, 0.0), random(0.0, 1.0, 0.0, 0.0), random(0.0, 0.0, 0.0, 1.0)]
    {
        let (context, seen) = play(&config);
        for (own, plain) in seen.iter().zip(&plain) {
            assert!(own.image != plain.image && own.state == plain.state && own.gripper == plain.gripper);
        }
        assert!(context == markers && seen == play(&config).1);
    }
}

#[test]
fn the_markers_follow_a_camera_that_moves() {
    let [plain, moved] = [SimConfig::default(), random(0.0, 0.0, 1.0, 0.0)].map(|config| play(&config));
    assert!(plain.0 != moved.0 && plain.1[3].state == moved.1[3].state);
}

#[test]
fn with_nothing_varied_the_random_look_is_the_plain_one() {
    let [plain, still] = [SimConfig::default(), random(0.0, 0.0, 0.0, 0.0)].map(|config| play(&config).1);
    assert!(plain[3].image.iter().zip(&still[3].image).all(|(a, b)| a.abs_diff(*b) <= 1));
}
