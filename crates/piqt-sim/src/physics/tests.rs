use glam::{Quat, Vec2};

use super::*;
use crate::experiment::Experiment;
use crate::objects;

const PLACE: Vec3 = Vec3::new(0.3, 0.0, 0.0);

fn every_object() -> impl Iterator<Item = (&'static str, &'static Object)> {
    let pick = Experiment::named("saycan-pick").unwrap();
    pick.tasks.iter().map(|task| task.instruction.as_str()).zip(pick.targets.iter().copied())
}

/// One object, with the gripper 20 cm up and `offset` to its side.
fn alone(object: &'static Object, heading: f32, offset: Vec2) -> Physics {
    let pose = Pose::from_parts(PLACE, Quat::from_rotation_z(heading));
    Physics::new(&[(object, pose)], Tool { position: PLACE + offset.extend(0.2), yaw: 0.0 })
}

fn shift(physics: &mut Physics, by: Vec3, close: bool) {
    assert!(physics.advance(physics.tool().shifted(by), close));
}

/// Descends, closes and rises 12 cm, without correcting for where the object is.
fn grasp_and_lift(physics: &mut Physics) {
    let descent = (physics.items[0].top() - 0.075).max(0.004) - 0.2;
    for close in [false, false, true] {
        shift(physics, Vec3::Z * descent / 3.0, close);
    }
    for _ in 0..2 {
        shift(physics, Vec3::Z * 0.06, true);
    }
}

#[test]
fn objects_at_rest_stay_put_even_when_woken() {
    for (name, object) in every_object() {
        let mut physics = alone(object, 0.7, Vec2::splat(0.2));
        let start = physics.items[0].pose;
        shift(&mut physics, Vec3::ZERO, true);
        assert_eq!(physics.items[0].pose, start, "{name}");
        for _ in 0..20 {
            physics.world.wake_up_all(true);
            shift(&mut physics, Vec3::ZERO, false);
        }
        let end = physics.items[0].pose;
        assert!(end.translation.distance(start.translation) < 1e-3, "{name}");
        assert!(end.rotation.angle_between(start.rotation) < 0.02, "{name}");
    }
}

#[test]
fn grasps_hold_across_offsets_and_through_a_swing() {
    let mut dropped = Vec::new();
    for (name, object) in every_object() {
        for (x, y, heading) in
            [(0.0, 0.0, 0.3), (0.018, 0.0, 0.0), (0.0, 0.018, 0.0), (-0.012, -0.012, -0.15)]
        {
            let mut physics = alone(object, heading, Vec2::new(x, y));
            grasp_and_lift(&mut physics);
            for side in [1.0, -1.0, 1.0] {
                let position = physics.tool().position + Vec3::new(0.08, 0.08, 0.0) * side;
                assert!(physics.advance(Tool { position, yaw: 0.39 * side }, true));
            }
            if !(physics.items[0].held && physics.items[0].rise() > 0.1) {
                dropped.push((name, x, y));
            }
        }
    }
    assert_eq!(dropped, []);
}

#[test]
fn fingers_stop_at_an_objects_surface() {
    for (name, object) in every_object() {
        let mut physics = alone(object, 0.0, Vec2::ZERO);
        grasp_and_lift(&mut physics);
        let width = 2.0 * object.colliders[0].half.y;
        assert!((physics.opening() - width).abs() < 0.004, "{name}: {} for {width}", physics.opening());
    }
}

#[test]
fn a_slippery_object_drops() {
    let rise = |friction| {
        let can = Box::leak(Box::new(Object { friction, ..objects::named("coke can").clone() }));
        let mut physics = alone(can, 0.0, Vec2::ZERO);
        grasp_and_lift(&mut physics);
        physics.items[0].rise()
    };
    assert!(rise(0.6) > 0.1);
    assert!(rise(0.05) < 0.01);
}

#[test]
fn opening_the_fingers_lets_go() {
    let mut physics = alone(objects::named("sponge"), 0.0, Vec2::ZERO);
    grasp_and_lift(&mut physics);
    assert!(physics.items[0].held);
    shift(&mut physics, Vec3::ZERO, false);
    assert!(!physics.items[0].held && physics.items[0].rise() < 0.01);
}

#[test]
fn the_gripper_is_stopped_by_what_it_presses_on() {
    for name in ["blue chip bag", "rxbar blueberry", "sponge", "coke can"] {
        let mut physics = alone(objects::named(name), 0.0, Vec2::ZERO);
        let top = physics.items[0].top();
        shift(&mut physics, Vec3::ZERO, true);
        for _ in 0..6 {
            let descent = (0.004 - physics.tool().position.z).max(-0.08);
            shift(&mut physics, Vec3::Z * descent, true);
        }
        assert!(physics.tool().position.z > top - 0.005, "{name}: {:?} under {top}", physics.tool());
    }
}

#[test]
fn skipping_the_solver_in_free_space_ends_in_the_same_pose() {
    let [skipped, solved] = [false, true].map(|awake| {
        let mut physics = alone(objects::named("apple"), 0.0, Vec2::ZERO);
        if awake {
            physics.world.wake_up_all(true);
        }
        let goal = Tool { position: physics.tool().position + Vec3::splat(0.08), yaw: 0.78 };
        assert_eq!(physics.free_ticks([(goal, false)].into_iter()), usize::from(!awake));
        assert!(physics.advance(goal, true));
        (physics.tool(), physics.opening())
    });
    assert!(skipped.0.position.distance(solved.0.position) < 1e-3);
    assert!((skipped.0.yaw - solved.0.yaw).abs() < 0.01);
    assert!((skipped.1 - solved.1).abs() < 2e-3);
}

#[test]
fn an_explosion_is_reported() {
    for speed in [1e3, f32::NAN] {
        let mut physics = alone(objects::named("apple"), 0.0, Vec2::splat(0.2));
        physics.world.bodies[physics.items[0].body].set_linvel(Vec3::Z * speed, true);
        assert!(!physics.advance(physics.tool(), false), "{speed}");
    }
}
