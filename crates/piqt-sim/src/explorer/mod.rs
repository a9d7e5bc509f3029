//! The noisy scripted explorers. They see true poses, but remember nothing: each action follows from
//! the present state, so a Q-function can learn from it.

mod carry;
mod grasp;
mod sweep;

use std::f32::consts::{FRAC_PI_2, PI};

use glam::{Vec2, Vec3};
use piqt_core::Stream;
use rand::RngExt;
use rand_distr::StandardNormal;
use rapier3d::geometry::BoundingVolume;
use rapier3d::prelude::Aabb;

use crate::control::{self, Action, MAX_MOVE};
use crate::goal::{Goal, TARGET};
use crate::item::Item;
use crate::physics::Physics;
use crate::robot::{Robot, Tool, Workspace};
use crate::scene::Scene;

/// The size of the gripper command, small enough for noise to flip it at times.
const GRIP: f32 = 0.6;
/// The gripper descends when it is this near its spot and this near the right heading.
const NEAR: f32 = 0.025;
const ALIGNED: f32 = 0.35;
/// The space kept above objects on the way, and between the palm and the target.
const CLEARANCE: f32 = 0.025;

pub struct Explorer {
    noise: f32,
    rng: Stream,
}

/// Where the gripper should head, and whether its fingers should close.
type Command = (Tool, bool);

/// What an explorer knows.
struct Situation<'a> {
    physics: &'a Physics,
    robot: &'a Robot,
    base: Vec3,
    /// Where the gripper will be when the action takes over.
    tool: Tool,
    target: &'a Item,
}

impl Explorer {
    /// Draws the episode's noise level, so that the data runs from nearly clean to very noisy.
    pub fn new(most_noise: f32, mut rng: Stream) -> Self {
        Self { noise: most_noise * rng.random::<f32>(), rng }
    }

    pub fn act(&mut self, goal: &Goal, Scene { physics, base, .. }: &Scene, robot: &Robot) -> Action {
        let now = Situation {
            physics,
            robot,
            base: *base,
            tool: physics.expected_tool(),
            target: &physics.items[TARGET],
        };
        let (to, close) = match goal {
            Goal::Pick => now.pick(),
            Goal::Knock => now.knock(),
            Goal::Move => now.move_near(),
            Goal::Push(way) => now.push(*way),
            Goal::Place(zone) => now.place(zone.pose.translation.truncate()),
        };
        control::encode(now.tool, to, if close { GRIP } else { -GRIP })
            .map(|value| value + self.noise * self.rng.sample::<f32, _>(StandardNormal))
    }
}

impl Situation<'_> {
    fn here(&self) -> Vec2 {
        self.tool.position.truncate()
    }

    fn others(&self) -> impl Iterator<Item = &Item> + Clone {
        self.physics.items[TARGET + 1..].iter()
    }

    fn is_in_reach(&self, spot: Vec2) -> bool {
        let (space, spot) = (&self.robot.workspace, spot - self.base.truncate());
        spot.clamp(space.low.truncate(), space.high.truncate()) == spot
    }

    /// The yaw, by the shortest turn, at which the fingers close across this bearing.
    fn across(&self, bearing: f32) -> f32 {
        let turn = (bearing - self.tool.yaw + FRAC_PI_2).rem_euclid(PI) - FRAC_PI_2;
        let yaw = self.tool.yaw + turn;
        if yaw.abs() > self.robot.workspace.yaw { yaw - PI.copysign(turn) } else { yaw }
    }

    /// Whether the gripper can come straight down on `to`.
    fn is_over(&self, to: Tool) -> bool {
        self.here().distance(to.position.truncate()) < NEAR && (to.yaw - self.tool.yaw).abs() < ALIGNED
    }

    /// The height of the tallest of `items` within `room` of the rest of the way to `spot`, and of any wall
    /// that near the workspace.
    fn skyline<'a>(&self, items: impl Iterator<Item = &'a Item>, spot: Vec2, room: f32) -> f32 {
        let here = self.here();
        let next = here + (spot - here).clamp(Vec2::splat(-MAX_MOVE), Vec2::splat(MAX_MOVE));
        let in_the_way = |item: &&Item| {
            let centre = item.centre().truncate();
            distance_to_segment(centre, here, next).min(distance_to_segment(centre, next, spot))
                < item.object.footprint + room
        };
        let Workspace { low, high, .. } = self.robot.workspace;
        let reach = Aabb::new(self.base + low - room, self.base + high + room);
        let walls = self.physics.walls.iter().filter(|wall| wall.intersects(&reach)).map(|wall| wall.maxs.z);
        items.filter(in_the_way).map(Item::top).chain(walls).fold(0.0, f32::max)
    }

    /// Heads for the point over `to` at this height, but first rises from among the objects, which a
    /// sideways move would knock over.
    fn travel_at(&self, height: f32, to: Tool) -> Tool {
        let level = if height - self.tool.position.z > 2.0 * CLEARANCE { self.tool } else { to };
        Tool { position: level.position.with_z(height), ..level }
    }

    /// Takes the empty gripper over everything on the way to `to`.
    fn travel(&self, to: Tool) -> Tool {
        let room = self.robot.hand.palm.y / 2.0 + 0.01;
        self.travel_at(self.skyline(self.physics.items.iter(), to.position.truncate(), room) + CLEARANCE, to)
    }
}

fn distance_to_segment(point: Vec2, start: Vec2, end: Vec2) -> f32 {
    let along = end - start;
    let share = (point - start).dot(along) / along.length_squared().max(f32::EPSILON);
    point.distance(start + along * share.clamp(0.0, 1.0))
}
