//! Draws an episode's scene: which objects are where, the robot's base and the light.

use std::f32::consts::{FRAC_PI_2, PI, TAU};
use std::sync::Arc;

use anyhow::{Context, Result};
use glam::{Quat, Vec2, Vec3};
use piqt_core::{Stream, Task};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rapier3d::parry::query::intersection_test;
use rapier3d::prelude::{Aabb, Pose};
use serde::Deserialize;

use crate::experiment::Brief;
use crate::item::Item;
use crate::object::{Furniture, Object};
use crate::physics::Physics;
use crate::render::Light;
use crate::robot::Robot;

/// The least space between two footprints of objects that stand apart.
const GAP: f32 = 0.03;
/// How far the base may be from its usual place, along x and along y.
const BASE_OFFSET: f32 = 0.02;
/// How many layouts of one choice of objects are tried, and how many choices.
const TRIES: [usize; 2] = [50, 20];
/// The space under each object of a pile as it is let go.
const DROP: f32 = 0.004;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// Upright, with space between them.
    Apart,
    /// Dropped onto one another round the middle of each area.
    Pile,
}

/// A rectangle of the surface.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Area {
    pub low: Vec2,
    pub high: Vec2,
}

impl Area {
    pub fn contains(&self, point: Vec2) -> bool {
        point.clamp(self.low, self.high) == point
    }

    /// A point in this share of it, round its middle.
    fn draw(&self, share: f32, rng: &mut Stream) -> Vec3 {
        let offset = (Vec2::from(rng.random::<[f32; 2]>()) - 0.5) * share;
        (self.low + (self.high - self.low) * (0.5 + offset)).extend(0.0)
    }
}

/// What all of an experiment's scenes share.
pub struct Stage {
    pub furniture: Furniture,
    pub layout: Layout,
    /// Where objects' centres start.
    pub areas: Vec<Area>,
    /// The fewest and the most objects beside the task's own.
    pub distractors: [usize; 2],
    /// The usual origin of the robot's base frame.
    pub base: Vec2,
}

pub struct Scene {
    /// The task's objects come first.
    pub physics: Physics,
    /// The origin of the robot's base frame, whose axes are the world's.
    pub base: Vec3,
    pub light: Light,
}

type Placed = Vec<(Arc<Object>, Pose)>;

impl Stage {
    pub fn draw(&self, task: &Task, brief: &Brief, robot: &Robot, rng: &mut Stream) -> Result<Scene> {
        let offset = Vec2::from([(); 2].map(|()| rng.random_range(-BASE_OFFSET..BASE_OFFSET)));
        let (base, light) = ((self.base + offset).extend(0.0), light(rng));
        let suits = |items: &[Item]| brief.goal.can_start(items, &self.areas);
        let start = |placed: &Placed| {
            Physics::new(&self.furniture, placed, robot.hand, robot.workspace.home().shifted(base))
        };
        let lay_out = |objects: &[Arc<Object>], rng: &mut Stream| match self.layout {
            Layout::Apart => {
                let placed = self.scatter(objects, rng)?;
                let items: Vec<_> =
                    placed.iter().map(|(object, pose)| Item::new(object.clone(), *pose)).collect();
                suits(&items).then(|| start(&placed))
            }
            Layout::Pile => {
                let mut physics = start(&self.stack(objects, rng));
                let inside = |item: &Item| self.areas.iter().any(|area| area.contains(item.start.truncate()));
                (physics.settle() && inside(&physics.items[0]) && suits(&physics.items)).then_some(physics)
            }
        };
        let physics = (0..TRIES[1]).find_map(|_| {
            let objects = self.choose(brief, rng);
            (0..TRIES[0]).find_map(|_| lay_out(&objects, rng))
        });
        let physics = physics.with_context(|| {
            format!("no layout suits `{}`; widen scene.areas or lower scene.distractors", task.instruction)
        })?;
        Ok(Scene { physics, base, light })
    }

    fn choose(&self, brief: &Brief, rng: &mut Stream) -> Vec<Arc<Object>> {
        let count = rng.random_range(self.distractors[0]..=self.distractors[1]);
        let is_other = |object: &&Arc<Object>| !brief.objects.iter().any(|own| Arc::ptr_eq(own, object));
        let others = brief.pool.sample(rng, count + brief.objects.len()).filter(is_other).take(count);
        brief.objects.iter().chain(others).cloned().collect()
    }

    /// Stands the objects up one by one. Gives up if the earlier ones leave no room.
    fn scatter(&self, objects: &[Arc<Object>], rng: &mut Stream) -> Option<Placed> {
        let mut placed = Placed::new();
        for object in objects {
            let is_free = |place: &Vec3| {
                placed.iter().all(|(other, pose)| {
                    pose.translation.distance(*place) >= object.footprint + other.footprint + GAP
                })
            };
            let pose = (0..TRIES[0]).find_map(|_| {
                let place = Some(self.areas.choose(rng)?.draw(1.0, rng)).filter(is_free)?;
                Some(Pose::from_parts(place, heading(rng))).filter(|pose| !self.obstructs(object, pose))
            })?;
            placed.push((object.clone(), pose));
        }
        Some(placed)
    }

    /// Whether any furniture but the surface is where the object would stand.
    fn obstructs(&self, object: &Object, pose: &Pose) -> bool {
        let lifted = pose.append_translation(Vec3::Z * DROP);
        self.furniture.colliders.shapes.iter().any(|(at, fixed)| {
            object.colliders.shapes.iter().any(|(within, own)| {
                intersection_test(at, &**fixed, &(lifted * *within), &**own)
                    .is_ok_and(|test| test.intersecting)
            })
        })
    }

    /// Holds the objects just over one another, in any order, so the target is as likely as any to be buried.
    fn stack(&self, objects: &[Arc<Object>], rng: &mut Stream) -> Placed {
        let mut order: Vec<_> = (0..objects.len()).collect();
        order.shuffle(rng);
        let mut placed: Placed = objects.iter().map(|object| (object.clone(), Pose::IDENTITY)).collect();
        let mut boxes: Vec<Aabb> = Vec::new();
        for (index, area) in order.into_iter().zip(self.areas.iter().cycle()) {
            let (object, pose) = &mut placed[index];
            // What is taller than wide lands on its side.
            let tall = Item::new(object.clone(), Pose::IDENTITY).top() > 2.0 * object.footprint;
            let tilt = if tall { FRAC_PI_2 } else { 0.0 } + rng.random_range(-0.3..0.3);
            let turned =
                Item::new(object.clone(), Pose::from_rotation(heading(rng) * Quat::from_rotation_y(tilt)));
            let corner = |sign: f32| Vec3::from(Vec3::AXES.map(|axis| sign * turned.reach(sign * axis)));
            let (low, high) = (corner(-1.0), corner(1.0));
            // Clear of the walls, if it is small enough.
            let spot = area.draw(0.25, rng) - turned.start;
            let spot = spot.max(area.low.extend(0.0) - low).min(area.high.extend(0.0) - high);
            let under = |other: &&Aabb| {
                (spot + low).truncate().cmplt(other.maxs.truncate()).all()
                    && (spot + high).truncate().cmpgt(other.mins.truncate()).all()
            };
            let floor = boxes.iter().filter(under).map(|other| other.maxs.z).fold(0.0, f32::max);
            let spot = spot.with_z(floor + DROP - low.z);
            boxes.push(Aabb::new(spot + low, spot + high));
            *pose = turned.pose.append_translation(spot);
        }
        placed
    }
}

fn heading(rng: &mut Stream) -> Quat {
    Quat::from_rotation_z(rng.random_range(-PI..PI))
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
mod tests;
