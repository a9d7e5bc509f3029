use glam::{Quat, Vec2};
use piqt_core::Split;

use super::*;
use crate::config::Control;
use crate::motion::TICKS;
use crate::support::{built_in, object, scenes};

const PLACE: Vec3 = Vec3::new(0.3, 0.0, 0.0);

fn objects_of(experiment: &str) -> impl Iterator<Item = (&'static str, &'static Arc<Object>)> {
    let experiment = built_in(experiment);
    experiment
        .tasks
        .iter()
        .zip(&experiment.briefs)
        .map(|(task, brief)| (task.instruction.as_str(), &brief.objects[0]))
}

fn every_object() -> impl Iterator<Item = (&'static str, &'static Arc<Object>)> {
    objects_of("saycan-pick")
}

/// One object, with the gripper 20 cm up and `offset` to its side.
fn alone(object: &Arc<Object>, heading: f32, offset: Vec2) -> Physics {
    let (kitchen, pose) = (built_in("saycan-pick"), Pose::from_parts(PLACE, Quat::from_rotation_z(heading)));
    let tool = Tool { position: PLACE + offset.extend(0.2), yaw: 0.0 };
    Physics::new(&kitchen.stage.furniture, &[(object.clone(), pose)], kitchen.robot.hand, tool)
}

impl Physics {
    /// Gives the first object a velocity.
    pub(crate) fn kick(&mut self, velocity: Vec3) {
        self.world.bodies[self.bodies[0]].set_linvel(velocity, true);
    }

    fn advance(&mut self, goal: Tool, close: bool) -> bool {
        self.motion = self.motion.then(self.tool(), goal, close, Control::Blocking);
        self.run(TICKS)
    }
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
    for (name, object) in every_object().chain(objects_of("six-objects").take(6)) {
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
fn a_can_that_is_set_rolling_stops() {
    let mut physics = alone(&object("coke can"), 0.0, Vec2::splat(0.2));
    let can = &mut physics.world.bodies[physics.bodies[0]];
    can.set_position(Pose::from_parts(PLACE.with_z(0.033), Quat::from_rotation_y(90_f32.to_radians())), true);
    physics.kick(Vec3::Y * -0.2);
    (0..5).for_each(|_| shift(&mut physics, Vec3::ZERO, false));
    assert!(physics.world.bodies[physics.bodies[0]].is_sleeping());
    assert!((-0.15..-0.01).contains(&physics.items[0].centre().y), "{}", physics.items[0].centre());
}

#[test]
fn a_settled_pile_stays_put_when_woken() {
    let mut shifts = Vec::new();
    for mut scene in scenes(built_in("instance-grasping"), Split::Train, 37) {
        scene.physics.world.wake_up_all(true);
        (0..5).for_each(|_| shift(&mut scene.physics, Vec3::ZERO, false));
        shifts.extend(scene.physics.items.iter().map(|item| item.centre().distance(item.start)));
    }
    // A piece that was balanced on another may yet slip.
    let stayed = shifts.iter().filter(|&&shift| shift < 0.003).count();
    assert!(stayed * 100 >= shifts.len() * 85, "{stayed} of {}", shifts.len());
}

#[test]
fn a_bins_wall_stops_the_gripper() {
    let bins = built_in("instance-grasping");
    let tool = Tool { position: Vec3::new(0.3, 0.15, 0.02), yaw: 0.0 };
    let mut physics = Physics::new(&bins.stage.furniture, &[], bins.robot.hand, tool);
    (0..3).for_each(|_| shift(&mut physics, Vec3::X * 0.08, false));
    assert!((0.41..0.425).contains(&physics.tool().position.x), "{:?}", physics.tool());
}

#[test]
fn grasps_hold_across_offsets_and_through_a_swing() {
    let mut dropped = Vec::new();
    // Anything thinner is pinched by the fingers' very edges, and a swing can shake it loose.
    let trash = objects_of("instance-grasping").filter(|(_, object)| object.main_body().half.z > 0.012);
    let large = every_object().chain(objects_of("six-objects").take(6)).map(|object| (object, 1.0));
    // Some trash is narrower than the largest offset.
    for ((name, object), share) in large.chain(trash.map(|object| (object, 0.5))) {
        for (x, y, heading) in
            [(0.0, 0.0, 0.3), (0.018, 0.0, 0.0), (0.0, 0.018, 0.0), (-0.012, -0.012, -0.15)]
        {
            let mut physics = alone(object, heading, Vec2::new(x, y) * share);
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
        let width = 2.0 * object.main_body().half.y;
        assert!((physics.opening() - width).abs() < 0.004, "{name}: {} for {width}", physics.opening());
    }
}

#[test]
fn a_slippery_object_drops() {
    let rise = |friction| {
        let can = &Arc::new(Object { friction, ..Object::clone(&object("coke can")) });
        let mut physics = alone(can, 0.0, Vec2::ZERO);
        grasp_and_lift(&mut physics);
        physics.items[0].rise()
    };
    assert!(rise(0.6) > 0.1);
    assert!(rise(0.05) < 0.01);
}

#[test]
fn opening_the_fingers_lets_go() {
    let mut physics = alone(&object("sponge"), 0.0, Vec2::ZERO);
    grasp_and_lift(&mut physics);
    assert!(physics.items[0].held);
    shift(&mut physics, Vec3::ZERO, false);
    assert!(!physics.items[0].held && physics.items[0].rise() < 0.01);
}

#[test]
fn the_gripper_is_stopped_by_what_it_presses_on() {
    for name in ["blue chip bag", "rxbar blueberry", "sponge", "coke can"] {
        let mut physics = alone(&object(name), 0.0, Vec2::ZERO);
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
        let mut physics = alone(&object("apple"), 0.0, Vec2::ZERO);
        if awake {
            physics.world.wake_up_all(true);
        }
        let goal = Tool { position: physics.tool().position + Vec3::splat(0.08), yaw: 0.78 };
        assert_eq!(physics.free_ticks(1), usize::from(!awake));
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
        let mut physics = alone(&object("apple"), 0.0, Vec2::splat(0.2));
        physics.kick(Vec3::Z * speed);
        assert!(!physics.advance(physics.tool(), false), "{speed}");
    }
}
