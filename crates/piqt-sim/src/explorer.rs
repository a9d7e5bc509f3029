//! The noisy scripted explorer. It sees true poses, but remembers nothing: each action follows from
//! the present state, so a Q-function can learn from it.

use std::f32::consts::{FRAC_PI_2, PI};

use glam::{Vec2, Vec3};
use piqt_core::Stream;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::control::{ACTION_DIM, MAX_MOVE, MAX_TURN};
use crate::physics::{Item, Physics};
use crate::robot::{ROBOT, Tool};
use crate::scene::TARGET;
use crate::solid::Solid;

/// The noise's standard deviation in the noisiest episodes, on an action's range of -1 to 1.
const MAX_NOISE: f32 = 0.76;
/// The size of the gripper command, small enough for noise to flip it at times.
const GRIP: f32 = 0.6;
/// The gripper descends when it is this near the target and this near the right heading.
const NEAR: f32 = 0.025;
const ALIGNED: f32 = 0.35;
/// The space kept above objects on the way, and between the palm and the target.
const CLEARANCE: f32 = 0.025;

pub struct Explorer {
    noise: f32,
    rng: Stream,
}

impl Explorer {
    /// Draws the episode's noise level, so that the data runs from nearly clean to very noisy.
    pub fn new(scale: f32, mut rng: Stream) -> Self {
        Self { noise: scale * MAX_NOISE * rng.random::<f32>(), rng }
    }

    pub fn act(&mut self, physics: &Physics) -> [f32; ACTION_DIM] {
        let (shift, turn, close) = pick(physics);
        let Vec3 { x, y, z } = shift / MAX_MOVE;
        [x, y, z, turn / MAX_TURN, if close { GRIP } else { -GRIP }]
            .map(|value| value.clamp(-1.0, 1.0) + self.noise * self.rng.sample::<f32, _>(StandardNormal))
    }
}

/// The move, turn and gripper command that bring a pick nearer.
fn pick(physics: &Physics) -> (Vec3, f32, bool) {
    let target = &physics.items[TARGET];
    if physics.closing && target.held {
        return (Vec3::Z * MAX_MOVE, 0.0, true);
    }
    let tool = physics.tool();
    let body = target.main_body();
    let offset = (body.pose.translation - tool.position).truncate();
    let turn = turn_across(&body, tool.yaw);
    if offset.length() < NEAR && turn.abs() < ALIGNED {
        let descent = grasp_height(target) - tool.position.z;
        // Fingers that are closing but do not hold the target have missed, and must open first.
        return (offset.extend(descent), turn, !physics.closing && descent > -MAX_MOVE - 0.01);
    }
    let climb = travel_height(&physics.items, tool, offset) - tool.position.z;
    if climb > 2.0 * CLEARANCE {
        // Among the objects, a sideways move would knock them over.
        return (Vec3::Z * climb, 0.0, false);
    }
    (offset.extend(climb), turn, false)
}

/// The shortest turn after which the fingers close across the body's narrow side.
fn turn_across(body: &Solid, yaw: f32) -> f32 {
    // Summing the axes seen from above, at twice their angles, leaves nothing of a round outline.
    let axes = body.axes();
    let flat = [axes.x_axis, axes.y_axis, axes.z_axis].map(Vec3::truncate);
    let elongation: Vec2 = flat.iter().map(|axis| axis.rotate(*axis)).sum();
    if elongation.length() < 0.2 * flat.iter().map(|axis| axis.length_squared()).sum::<f32>() {
        return 0.0;
    }
    let turn = (elongation.to_angle() / 2.0 - yaw + FRAC_PI_2).rem_euclid(PI) - FRAC_PI_2;
    if (yaw + turn).abs() > ROBOT.workspace.yaw { turn - PI.copysign(turn) } else { turn }
}

/// Fingertips below the target's middle, or as low as the palm and the counter allow.
fn grasp_height(target: &Item) -> f32 {
    let under_palm = target.top() + CLEARANCE - ROBOT.gripper.finger.z;
    (target.main_body().pose.translation.z - 0.02).max(under_palm).max(ROBOT.workspace.low.z)
}

/// A height that clears the target, and every object beside the rest of the way.
fn travel_height(items: &[Item], tool: Tool, offset: Vec2) -> f32 {
    let here = tool.position.truncate();
    let next = here + offset.clamp(Vec2::splat(-MAX_MOVE), Vec2::splat(MAX_MOVE));
    let in_the_way = |item: &&Item| {
        let centre = item.main_body().pose.translation.truncate();
        let room = item.object.footprint() + ROBOT.gripper.palm.y / 2.0 + 0.01;
        distance_to_segment(centre, here, next).min(distance_to_segment(centre, next, here + offset)) < room
    };
    items.iter().filter(in_the_way).map(Item::top).fold(0.0, f32::max) + CLEARANCE
}

fn distance_to_segment(point: Vec2, start: Vec2, end: Vec2) -> f32 {
    let along = end - start;
    let share = (point - start).dot(along) / along.length_squared().max(f32::EPSILON);
    point.distance(start + along * share.clamp(0.0, 1.0))
}
