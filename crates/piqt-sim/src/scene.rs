//! Draws an episode's scene: which objects stand where, the robot's base and the light.

use std::f32::consts::{PI, TAU};

use glam::{Quat, Vec2, Vec3};
use piqt_core::Stream;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rapier3d::prelude::Pose;

use crate::objects::Object;
use crate::render::Light;
use crate::robot::ROBOT;
use crate::solid::Solid;

/// The target's index among a scene's objects.
pub const TARGET: usize = 0;
/// The corners of the area that objects' centres are drawn from.
const AREA: [Vec2; 2] = [Vec2::new(0.12, -0.225), Vec2::new(0.42, 0.225)];
/// The least space between two objects' footprints.
const GAP: f32 = 0.03;
/// How far the base may be from its usual place, along x and along y.
const BASE_OFFSET: f32 = 0.02;

pub fn counter() -> Solid {
    Solid::cuboid(Vec3::new(0.9, 2.4, 0.04), Vec3::new(0.45, 0.0, -0.02))
}

pub fn floor() -> Solid {
    Solid::cuboid(Vec3::new(20.0, 20.0, 1.0), Vec3::new(0.0, 0.0, -1.4))
}

pub struct Scene {
    /// Each object with its pose at rest. The target is first.
    pub objects: Vec<(&'static Object, Pose)>,
    /// The origin of the robot's base frame, whose axes are the world's.
    pub base: Vec3,
    pub light: Light,
}

impl Scene {
    pub fn draw(target: &'static Object, distractors: &[&'static Object], rng: &mut Stream) -> Self {
        let count = rng.random_range(2..=4);
        let chosen: Vec<_> = [target].into_iter().chain(distractors.sample(rng, count).copied()).collect();
        let objects = loop {
            if let Some(objects) = scatter(&chosen, rng) {
                break objects;
            }
        };
        let [x, y] = [(); 2].map(|()| rng.random_range(-BASE_OFFSET..BASE_OFFSET));
        // The usual place puts the gripper's home above the counter's edge.
        Self { objects, base: Vec3::new(x - ROBOT.home.x, y, 0.0), light: light(rng) }
    }
}

/// Places the objects one by one. Gives up if the earlier ones leave no room.
fn scatter(objects: &[&'static Object], rng: &mut Stream) -> Option<Vec<(&'static Object, Pose)>> {
    let mut placed: Vec<(&Object, Pose)> = Vec::new();
    for &object in objects {
        let is_free = |place: &Vec3| {
            placed.iter().all(|(other, pose)| {
                pose.translation.distance(*place) >= object.footprint() + other.footprint() + GAP
            })
        };
        let anywhere = |_| (AREA[0] + (AREA[1] - AREA[0]) * Vec2::from(rng.random::<[f32; 2]>())).extend(0.0);
        let place = (0..50).map(anywhere).find(is_free)?;
        placed.push((object, Pose::from_parts(place, Quat::from_rotation_z(rng.random_range(-PI..PI)))));
    }
    Some(placed)
}

fn light(rng: &mut Stream) -> Light {
    let bearing = Vec2::from_angle(rng.random_range(0.0..TAU));
    Light {
        towards: (bearing * rng.random_range(0.2..1.0)).extend(1.0).normalize(),
        ambient: rng.random_range(0.45..0.6),
        direct: rng.random_range(0.4..0.6),
    }
}

#[cfg(test)]
mod tests {
    use piqt_core::{Role, Seed, Split};

    use super::*;
    use crate::experiment::Experiment;

    fn scenes(split: Split) -> Vec<Scene> {
        let pick = Experiment::named("saycan-pick").unwrap();
        let mut rng = Seed(0).stream(Role::Simulation, 0);
        let tasks = (0..pick.tasks.len()).filter(|&task| pick.tasks[task].split == split);
        tasks
            .cycle()
            .take(600)
            .map(|task| Scene::draw(pick.targets[task], &pick.distractors(task), &mut rng))
            .collect()
    }

    #[test]
    fn held_out_objects_never_appear_in_training_scenes() {
        let held_out = ["blue plastic bottle", "green rice chip bag", "orange", "rxbar chocolate", "sponge"]
            .map(crate::objects::named);
        let shown =
            |scene: &Scene| scene.objects.iter().filter(|(object, _)| held_out.contains(object)).count();
        assert!(scenes(Split::Train).iter().all(|scene| shown(scene) == 0));
        assert!(scenes(Split::HeldOut).iter().any(|scene| shown(scene) > 1));
    }

    #[test]
    fn a_target_and_two_to_four_other_objects_spread_over_30_by_45_cm() {
        let scenes = scenes(Split::Train);
        let counts: std::collections::BTreeSet<_> =
            scenes.iter().map(|scene| scene.objects.len() - 1).collect();
        assert_eq!(counts, [2, 3, 4].into());
        for scene in &scenes {
            assert!(scene.objects[1..].iter().all(|(object, _)| *object != scene.objects[TARGET].0));
        }
        for index in [TARGET, 1] {
            let places = scenes.iter().map(|scene| scene.objects[index].1.translation);
            let span = places.clone().reduce(Vec3::max).unwrap() - places.reduce(Vec3::min).unwrap();
            assert!(span.x > 0.295 && span.y > 0.445, "{span}");
        }
    }
}
