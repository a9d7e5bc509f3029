//! What an action means, which actions are safe, and what the policy is told about the arm.
//! Poses here are in the base frame.

use std::f32::consts::FRAC_PI_4;

use glam::Vec3;
use piqt_core::Bounds;

use crate::robot::{Robot, Tool, Workspace};

pub const ACTION_DIM: usize = 5;
pub const STATE_DIM: usize = 17;
/// The longest move along each axis in one step.
pub const MAX_MOVE: f32 = 0.08;
const MAX_TURN: f32 = FRAC_PI_4;

pub type Action = [f32; ACTION_DIM];

/// Where an action sends the gripper, and whether it closes the fingers.
pub fn decode(tool: Tool, [x, y, z, turn, grip]: Action) -> (Tool, bool) {
    let position = tool.position + Vec3::new(x, y, z) * MAX_MOVE;
    (Tool { position, yaw: tool.yaw + turn * MAX_TURN }, grip > 0.0)
}

/// The action that goes as far from `from` towards `to` as one step can.
pub fn encode(from: Tool, to: Tool, grip: f32) -> Action {
    let Vec3 { x, y, z } = (to.position - from.position) / MAX_MOVE;
    [x, y, z, (to.yaw - from.yaw) / MAX_TURN, grip].map(|value| value.clamp(-1.0, 1.0))
}

/// The actions that end inside the workspace, or head back to it if the gripper was pushed out.
pub fn bounds(space: &Workspace, tool: Tool) -> Bounds {
    let towards = |position, side: f32| encode(tool, Tool { position, yaw: side * space.yaw }, side).to_vec();
    Bounds { low: towards(space.low, -1.0), high: towards(space.high, 1.0) }
}

/// `previous` is the last action, which has yet to take the gripper from `tool` to `goal`.
pub fn state(robot: &Robot, tool: Tool, opening: f32, previous: Action, goal: Tool) -> Vec<f32> {
    let space = &robot.workspace;
    let Vec3 { x, y, z } = 2.0 * (tool.position - space.low) / (space.high - space.low) - 1.0;
    // Half a turn leaves a parallel gripper as it was, hence twice the angle.
    let (sin, cos) = (2.0 * tool.yaw).sin_cos();
    let opening = 2.0 * opening / robot.hand.opening - 1.0;
    let closing = if decode(tool, previous).1 { 1.0 } else { -1.0 };
    let arm = [x, y, z, tool.yaw / space.yaw, sin, cos, opening, closing];
    [&arm[..], &previous, &encode(tool, goal, 0.0)[..4]].concat()
}
