use piqt_core::{Split, TaskSampler};
use rand::RngExt;

use super::*;
use crate::load::EXPERIMENTS;
use crate::support::{built_in, stream, task};

fn sim(experiment: &str, config: SimConfig) -> Sim {
    Sim::new(built_in(experiment).clone(), &config).unwrap()
}

/// Small pictures keep tests quick.
pub fn quick() -> SimConfig {
    SimConfig { image: [16, 16], ..SimConfig::default() }
}

pub fn noiseless() -> SimConfig {
    SimConfig { explorer_noise: 0.0, ..quick() }
}

fn under(control: Control, config: SimConfig) -> SimConfig {
    SimConfig { control: Some(control), ..config }
}

pub fn scripted(sim: &mut Sim) -> Vec<f32> {
    sim.scripted_action().unwrap().unwrap()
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

pub fn training_success(mut sim: Sim, episodes: u64, mut policy: impl FnMut(&mut Sim) -> Vec<f32>) -> f32 {
    let (tasks, mut rng) = (TaskSampler::new(sim.tasks(), Split::Train).unwrap(), stream(0));
    let mut rewards = 0.0;
    for seed in 0..episodes {
        let last = play(&mut sim, tasks.draw(&mut rng), seed, &mut policy).pop().unwrap();
        assert_ne!(last.ending, Some(Ending::Diverged));
        rewards += last.reward;
    }
    rewards / episodes as f32
}

#[test]
fn the_noiseless_explorer_does_every_skill_under_either_control() {
    for (name, least) in [
        ("saycan-pick", 0.97),
        ("saycan-knock", 0.95),
        ("saycan-move", 0.85),
        ("six-objects", 0.95),
        ("instance-grasping", 0.7),
    ] {
        for control in [Control::Blocking, Control::Concurrent] {
            let success = training_success(sim(name, under(control, noiseless())), 150, scripted);
            assert!(success >= least, "{name}, {control:?}: {success}");
        }
    }
}

#[test]
fn the_noisy_explorer_fails_often() {
    for name in &EXPERIMENTS[1..] {
        let success = training_success(sim(name, quick()), 400, scripted);
        assert!((0.45..=0.70).contains(&success), "{name}: {success}");
    }
}

#[test]
fn a_random_policy_seldom_succeeds() {
    for name in &EXPERIMENTS[1..] {
        let mut rng = stream(1);
        let success = training_success(sim(name, quick()), 200, |_| {
            (0..5).map(|_| rng.random_range(-1.0..1.0)).collect()
        });
        assert!(success < if *name == "saycan-knock" { 0.25 } else { 0.05 }, "{name}: {success}");
    }
}

#[test]
fn success_terminates_and_time_truncates() {
    let mut sim = sim("saycan-pick", noiseless());
    let mut won = play(&mut sim, 0, 0, scripted);
    let last = won.pop().unwrap();
    assert_eq!((last.reward, last.success, last.ending), (1.0, true, Some(Ending::Terminated)));
    assert!(won.iter().all(|step| step.reward == 0.0 && !step.success));
    assert!(sim.episode.as_ref().unwrap().scene.physics.items[TARGET].rise() >= 0.08);

    let idle = play(&mut sim, 0, 0, |_| vec![0.0; 5]);
    assert_eq!((idle.len(), idle[19].reward, idle[19].ending), (20, 0.0, Some(Ending::Truncated)));

    sim.config.max_steps = Some(won.len() + 1);
    assert_eq!(play(&mut sim, 0, 0, scripted).last().unwrap().ending, Some(Ending::Terminated));
}

#[test]
fn a_step_that_diverges_ends_its_episode() {
    let mut sim = sim("saycan-pick", quick());
    sim.reset(0, 0).unwrap();
    sim.episode.as_mut().unwrap().scene.physics.kick(Vec3::NAN);
    let step = sim.step(&[0.0; 5]).unwrap();
    assert_eq!((step.ending, step.reward, step.success), (Some(Ending::Diverged), 0.0, false));
    assert!(sim.step(&[0.0; 5]).is_err());
    assert_ne!(play(&mut sim, 0, 0, scripted).last().unwrap().ending, Some(Ending::Diverged));
}

/// The state after a full step to the left and after each of two idle ones, as how far the gripper
/// has gone and has still to go, in steps.
fn sideways(config: SimConfig) -> [[f32; 2]; 3] {
    let mut sim = sim("saycan-pick", config);
    sim.reset(0, 0).unwrap();
    [1.0, 0.0, 0.0].map(|left| {
        let action = [0.0, left, 0.0, 0.0, -1.0];
        let state = sim.step(&action).unwrap().observation.state;
        assert_eq!(state[8..13], action);
        [state[1] * 0.28 / control::MAX_MOVE, state[14]].map(|steps| (steps * 100.0).round() / 100.0)
    })
}

#[test]
fn a_concurrent_arm_is_seen_on_its_way_and_goes_on_through_the_latency() {
    assert_eq!(sideways(quick()), [[0.68, 0.32], [1.0, 0.0], [1.0, 0.0]]);
    assert_eq!(sideways(SimConfig { latency: 0.2, ..quick() })[0], [0.5, 0.5]);
    assert_eq!(sideways(under(Control::Blocking, quick())), [[1.0, 0.0]; 3]);
}

#[test]
fn one_seed_gives_one_episode_at_any_image_size() {
    for name in EXPERIMENTS {
        let mut small = sim(name, quick());
        let first = play(&mut small, 2, 7, scripted);
        assert_ne!(play(&mut small, 2, 8, scripted), first);
        assert_eq!(play(&mut small, 2, 7, scripted), first);

        let mut large =
            Sim::new(Experiment::load(name).unwrap().into(), &SimConfig { image: [51, 77], ..quick() })
                .unwrap();
        let large = play(&mut large, 2, 7, scripted);
        let states =
            |steps: &[Step]| steps.iter().map(|step| step.observation.state.clone()).collect::<Vec<_>>();
        assert_eq!(states(&large), states(&first));
        assert_eq!(large[0].observation.image.len(), 51 * 77 * 3);
    }
}

#[test]
fn bounds_keep_the_gripper_in_the_workspace() {
    for (control, corner) in
        [Control::Blocking, Control::Concurrent].into_iter().flat_map(|c| (0..16).map(move |i| (c, i)))
    {
        let action: Vec<f32> = (0..5).map(|axis| if corner >> axis & 1 == 1 { 3.0 } else { -3.0 }).collect();
        let steps = play(&mut sim("saycan-pick", under(control, quick())), 1, corner, |_| action.clone());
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

/// In how many of 100 scenes the pixel under a marker has the apple's colour.
fn marks_red(instruction: &str, marker: usize, config: SimConfig) -> usize {
    let ([height, width], mut sim) = (config.image, sim("saycan-297", config));
    let is_red = |&seed: &u64| {
        let (context, observation) = sim.reset(task(built_in("saycan-297"), instruction), seed).unwrap();
        let Marker { x, y, .. } = context.markers[marker];
        let pixel =
            &observation.image[3 * ((y * height as f32) as usize * width + (x * width as f32) as usize)..];
        pixel[0] / 2 > pixel[1].max(pixel[2])
    };
    (0..100).filter(is_red).count()
}

#[test]
fn markers_lie_on_their_objects_pixels() {
    // The apple's leaf or a taller object sometimes covers its centre, and a few distractors are red.
    for image in [[64, 64], [96, 160], [130, 80]] {
        for (instruction, marker) in
            [("pick apple", 0), ("move apple near sponge", 0), ("move 7up can near apple", 1)]
        {
            assert!(
                marks_red(instruction, marker, SimConfig { image, ..quick() }) >= 80,
                "{instruction} at {image:?}"
            );
        }
    }
    assert!(
        marks_red("pick apple", 0, SimConfig { marked: Marked::Distractor, ..SimConfig::default() }) <= 20
    );
}

#[test]
fn each_skill_has_its_own_roles() {
    let mut sim = sim("saycan-297", quick());
    let roles = ["pick coke can", "knock coke can over", "move coke can near apple"].map(|instruction| {
        let (context, _) = sim.reset(task(built_in("saycan-297"), instruction), 0).unwrap();
        assert!(context.sentence.is_empty());
        Vec::from_iter(context.markers.iter().map(|marker| marker.role))
    });
    assert_eq!(roles, [vec![0], vec![1], vec![2, 3]]);
}

#[test]
fn a_sentence_alone_tells_a_task_of_six_objects_and_training_never_hears_the_held_out_ones() {
    let heard = |wordings| {
        let mut sim = sim("six-objects", SimConfig { wordings, ..quick() });
        let contexts = (0..600)
            .map(|seed| sim.reset(0, seed).unwrap().0)
            .inspect(|context| assert_eq!(context.markers, []));
        contexts.map(|context| context.sentence).collect::<std::collections::BTreeSet<_>>()
    };
    let (trained, held_out) = (heard(Split::Train), heard(Split::HeldOut));
    assert!(trained.contains("pick up the apple") && trained.len() >= 24 && held_out.len() == 6);
    assert!(trained.is_disjoint(&held_out));
}

#[test]
fn misuse_is_an_error() {
    let mut sim = sim("saycan-pick", quick());
    assert!(sim.step(&[0.0; 5]).is_err());
    assert!(sim.reset(17, 0).is_err());
    sim.reset(0, 0).unwrap();
    assert!(sim.step(&[0.0; 4]).is_err());
    assert!(sim.step(&[0.0, f32::NAN, 0.0, 0.0, 0.0]).is_err());
    assert!(sim.step(&[0.0; 5]).is_ok());
    play(&mut sim, 0, 0, scripted);
    assert!(sim.step(&[0.0; 5]).is_err());
}

#[test]
fn a_frame_is_the_same_whether_or_not_those_before_it_were_drawn() {
    let config = SimConfig { look: crate::Look::Shifted, ..SimConfig::default() };
    let [mut seen, mut unseen] =
        [(); 2].map(|()| Sim::new(Experiment::load("saycan-move").unwrap().into(), &config).unwrap());
    for seed in 0..4 {
        assert!(seen.reset(0, seed).unwrap() == unseen.reset(0, seed).unwrap());
        let last = loop {
            let action = seen.scripted_action().unwrap().unwrap();
            let step = seen.step(&action).unwrap();
            assert_eq!(unseen.advance(&action).unwrap(), step.ending);
            if step.ending.is_some() {
                break step.observation;
            }
        };
        assert!(unseen.observe().unwrap() == last);
    }
}
