//! What an action means, which actions are safe, and what the policy is told about the arm.
//! Poses here are in the base frame.

use std::f32::consts::FRAC_PI_4;

use glam::Vec3;
use piqt_core::Bounds;

use crate::robot::{ROBOT, Tool};

pub const ACTION_DIM: usize = 5;
pub const STATE_DIM: usize = 8;
/// The longest move along each axis in one step.
pub const MAX_MOVE: f32 = 0.08;
pub const MAX_TURN: f32 = FRAC_PI_4;

/// Where an action sends the gripper, and whether it closes the fingers.
pub fn decode(tool: Tool, action: [f32; ACTION_DIM]) -> (Tool, bool) {
    let [x, y, z, turn, grip] = action;
    let position = tool.position + Vec3::new(x, y, z) * MAX_MOVE;
    (Tool { position, yaw: tool.yaw + turn * MAX_TURN }, grip > 0.0)
}

/// The actions that end inside the workspace, or head back to it if the gripper was pushed out.
pub fn bounds(tool: Tool) -> Bounds {
    let towards = |corner: Vec3, yaw: f32, grip: f32| {
        let Vec3 { x, y, z } = (corner - tool.position) / MAX_MOVE;
        [x, y, z, (yaw - tool.yaw) / MAX_TURN, grip].map(|value| value.clamp(-1.0, 1.0)).to_vec()
    };
    let space = &ROBOT.workspace;
    Bounds { low: towards(space.low, -space.yaw, -1.0), high: towards(space.high, space.yaw, 1.0) }
}

pub fn state(tool: Tool, opening: f32, closing: bool) -> [f32; STATE_DIM] {
    let space = &ROBOT.workspace;
    let Vec3 { x, y, z } = 2.0 * (tool.position - space.low) / (space.high - space.low) - 1.0;
    // Half a turn leaves a parallel gripper as it was, hence twice the angle.
    let (sin, cos) = (2.0 * tool.yaw).sin_cos();
    let opening = 2.0 * opening / ROBOT.gripper.opening - 1.0;
    [x, y, z, tool.yaw / space.yaw, sin, cos, opening, if closing { 1.0 } else { -1.0 }]
}
