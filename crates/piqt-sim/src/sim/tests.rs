use piqt_core::{Split, TaskSampler};
use rand::RngExt;

use super::*;

fn sim(config: SimConfig) -> Sim {
    Sim::new("saycan-pick", &config).unwrap()
}

/// Small pictures keep tests quick.
fn quick() -> SimConfig {
    SimConfig { image: [16, 16], ..SimConfig::default() }
}

fn noiseless() -> SimConfig {
    SimConfig { explorer_noise: 0.0, ..quick() }
}

fn scripted(sim: &mut Sim) -> Vec<f32> {
    sim.scripted_action().unwrap()
}

fn play(sim: &mut Sim, task: usize, seed: u64, mut policy: impl FnMut(&mut Sim) -> Vec<f32>) -> Vec<Step> {
    sim.reset(task, seed).unwrap();
    let mut steps: Vec<Step> = Vec::new();
    while steps.last().is_none_or(|step| step.ending.is_none()) {
        let action = policy(sim);
        steps.push(sim.step(&action).unwrap());
    }
    steps
}

fn training_success(episodes: u64, mut policy: impl FnMut(&mut Sim) -> Vec<f32>) -> f32 {
    let mut sim = sim(quick());
    let tasks = TaskSampler::new(sim.tasks(), Split::Train).unwrap();
    let mut rng = Seed(0).stream(Role::Evaluation, 0);
    let mut rewards = 0.0;
    for seed in 0..episodes {
        let last = play(&mut sim, tasks.draw(&mut rng), seed, &mut policy).pop().unwrap();
        assert_ne!(last.ending, Some(Ending::Diverged));
        rewards += last.reward;
    }
    rewards / episodes as f32
}

#[test]
fn the_noiseless_explorer_lifts_every_object() {
    let mut sim = sim(noiseless());
    for task in 0..sim.tasks().len() {
        let wins =
            (0..20).filter(|&seed| play(&mut sim, task, seed, scripted).last().unwrap().success).count();
        assert!(wins >= 19, "{}: {wins} of 20", sim.tasks()[task].instruction);
    }
}

#[test]
fn the_noisy_explorer_succeeds_in_at_most_70_percent() {
    let success = training_success(500, scripted);
    assert!((0.54..=0.70).contains(&success), "{success}");
}

#[test]
fn a_random_policy_succeeds_in_under_5_percent() {
    let mut rng = Seed(0).stream(Role::Collection, 0);
    assert!(training_success(200, |_| (0..5).map(|_| rng.random_range(-1.0..1.0)).collect()) < 0.05);
}

#[test]
fn success_terminates_and_time_truncates() {
    let mut sim = sim(noiseless());
    let mut won = play(&mut sim, 0, 0, scripted);
    let last = won.pop().unwrap();
    assert_eq!((last.reward, last.success, last.ending), (1.0, true, Some(Ending::Terminated)));
    assert!(won.iter().all(|step| step.reward == 0.0 && !step.success));
    assert!(sim.episode.as_ref().unwrap().physics.items[TARGET].rise() >= 0.08);

    let idle = play(&mut sim, 0, 0, |_| vec![0.0; 5]);
    assert_eq!((idle.len(), idle[19].reward, idle[19].ending), (20, 0.0, Some(Ending::Truncated)));

    sim.config.max_steps = won.len() + 1;
    assert_eq!(play(&mut sim, 0, 0, scripted).last().unwrap().ending, Some(Ending::Terminated));
}

#[test]
fn lifting_a_distractor_is_not_success() {
    let mut sim = sim(noiseless());
    let swap = |sim: &mut Sim| sim.episode.as_mut().unwrap().physics.items.swap(TARGET, 1);
    let steps = play(&mut sim, 0, 1, |sim| {
        swap(sim);
        let action = scripted(sim);
        swap(sim);
        action
    });
    assert!(steps.iter().all(|step| !step.success));

    let items = &mut sim.episode.as_mut().unwrap().physics.items;
    items.swap(TARGET, 1);
    assert!(picked(items));
    items[1].held = true;
    assert!(!picked(items), "holding a second object spoils a pick");
}

#[test]
fn one_seed_gives_one_episode_at_any_image_size() {
    let mut small = sim(quick());
    let first = play(&mut small, 2, 7, scripted);
    assert_ne!(play(&mut small, 2, 8, scripted), first);
    assert_eq!(play(&mut small, 2, 7, scripted), first);

    let large = play(&mut sim(SimConfig { image: [51, 77], ..quick() }), 2, 7, scripted);
    let states = |steps: &[Step]| steps.iter().map(|step| step.observation.state.clone()).collect::<Vec<_>>();
    assert_eq!(states(&large), states(&first));
    assert_eq!(large[0].observation.image.len(), 51 * 77 * 3);
}

#[test]
fn bounds_keep_the_gripper_in_the_workspace() {
    let mut sim = sim(quick());
    for corner in 0..16 {
        let action: Vec<f32> = (0..5).map(|axis| if corner >> axis & 1 == 1 { 3.0 } else { -3.0 }).collect();
        let steps = play(&mut sim, 1, corner, |_| action.clone());
        for Step { observation: Observation { state, bounds, .. }, .. } in &steps {
            assert!(state.iter().all(|value| value.abs() < 1.03), "{state:?}");
            let mut limits = bounds.low.iter().zip(&bounds.high);
            assert!(limits.all(|(low, high)| -1.0 <= *low && low <= high && *high <= 1.0));
        }
        let end = &steps.last().unwrap().observation;
        let left = if action[1] > 0.0 { end.bounds.high[1] } else { end.bounds.low[1] };
        assert!(left.abs() < 0.1, "corner {corner} stopped at {:?}", end.state);
    }
}

/// Whether the pixel under the marker has the apple's colour.
fn marks_red(config: SimConfig, seed: u64) -> bool {
    let [height, width] = config.image;
    let mut sim = sim(config);
    let apple = sim.tasks().iter().position(|task| task.instruction == "pick apple").unwrap();
    let (context, observation) = sim.reset(apple, seed).unwrap();
    let Marker { x, y, .. } = context.markers[0];
    let pixel =
        &observation.image[3 * ((y * height as f32) as usize * width + (x * width as f32) as usize)..];
    pixel[0] / 2 > pixel[1].max(pixel[2])
}

#[test]
fn the_marker_lies_on_the_targets_pixels() {
    let count = |image, marked| {
        (0..100).filter(|&seed| marks_red(SimConfig { image, marked, ..quick() }, seed)).count()
    };
    // The apple's leaf or a taller object sometimes covers its centre, and a few distractors are red.
    for image in [[64, 64], [96, 160], [130, 80]] {
        assert!(count(image, Marked::Target) >= 80, "{}", count(image, Marked::Target));
    }
    assert!(count([64, 64], Marked::Distractor) <= 20);
}

#[test]
fn misuse_is_an_error() {
    let mut sim = sim(quick());
    assert!(sim.step(&[0.0; 5]).is_err());
    assert!(sim.reset(17, 0).is_err());
    sim.reset(0, 0).unwrap();
    assert!(sim.step(&[0.0; 4]).is_err());
    assert!(sim.step(&[0.0, f32::NAN, 0.0, 0.0, 0.0]).is_err());
    assert!(sim.step(&[0.0; 5]).is_ok());
    play(&mut sim, 0, 0, scripted);
    assert!(sim.step(&[0.0; 5]).is_err());
}
