//! The arm's forward and inverse kinematics, in the base frame.

use std::f32::consts::PI;

use glam::{Quat, Vec3};
use rapier3d::na::{Matrix6, SMatrix, Vector6};
use rapier3d::prelude::Pose;

use crate::robot::{JOINTS, ROBOT, Tool};

const ITERATIONS: usize = 30;
/// In metres and radians.
const TOLERANCE: f32 = 5e-4;
/// Keeps steps finite where the arm is stretched straight.
const DAMPING: f32 = 1e-4;
/// The most that a joint turns in one iteration, beyond which the Jacobian misleads.
const MAX_TURN: f32 = 0.6;

/// The arm's joint angles, always within their limits.
pub struct Posture {
    angles: [f32; JOINTS],
    /// Whether they put the gripper where it was asked to be.
    pub reached: bool,
}

impl Posture {
    /// Damped least squares. It always starts from rest, so that one pose has one posture.
    pub fn solve(tool: Tool) -> Self {
        let mut posture = Self { angles: ROBOT.joints.each_ref().map(|joint| joint.rest), reached: false };
        let pointing_down = Quat::from_rotation_z(tool.yaw) * Quat::from_rotation_y(PI);
        for _ in 0..ITERATIONS {
            let links = posture.links();
            let tip = fingertips(&links);
            let turn = pointing_down * links[JOINTS - 1].rotation.inverse();
            let error = twist(tool.position - tip, 2.0 * turn.xyz() * turn.w.signum());
            if error.amax() < TOLERANCE {
                posture.reached = true;
                break;
            }
            let jacobian =
                SMatrix::<f32, 6, JOINTS>::from_columns(&std::array::from_fn::<_, JOINTS, _>(|i| {
                    let axis = links[i].rotation * ROBOT.joints[i].axis;
                    twist(axis.cross(tip - links[i].translation), axis)
                }));
            let damped = jacobian * jacobian.transpose() + Matrix6::from_diagonal_element(DAMPING);
            let Some(factors) = damped.cholesky() else { break };
            let step = jacobian.tr_mul(&factors.solve(&error));
            let scale = (MAX_TURN / step.amax()).min(1.0);
            for ((angle, joint), step) in posture.angles.iter_mut().zip(&ROBOT.joints).zip(&step) {
                *angle = (*angle + scale * step).clamp(-joint.limit, joint.limit);
            }
        }
        posture
    }

    /// The frame of the link after each joint.
    pub fn links(&self) -> [Pose; JOINTS] {
        let mut frame = Pose::IDENTITY;
        std::array::from_fn(|i| {
            let joint = &ROBOT.joints[i];
            frame *=
                Pose::from_parts(Vec3::Z * joint.offset, Quat::from_axis_angle(joint.axis, self.angles[i]));
            frame
        })
    }
}

/// The pose as far along the way from `from` to `to` as the arm's length and joint limits allow.
pub fn furthest_reachable(from: Tool, to: Tool) -> Tool {
    if Posture::solve(to).reached {
        return to;
    }
    let mut share = 0.0;
    for stride in [0.5, 0.25, 0.125, 0.0625] {
        if Posture::solve(from.lerp(to, share + stride)).reached {
            share += stride;
        }
    }
    from.lerp(to, share)
}

fn fingertips(links: &[Pose; JOINTS]) -> Vec3 {
    links[JOINTS - 1].transform_point(Vec3::Z * ROBOT.tool_length)
}

fn twist(linear: Vec3, angular: Vec3) -> Vector6<f32> {
    Vector6::new(linear.x, linear.y, linear.z, angular.x, angular.y, angular.z)
}

#[cfg(test)]
mod tests {
    use piqt_core::{Role, Seed};
    use rand::RngExt;

    use super::*;

    #[test]
    fn the_arm_reaches_the_workspace_within_its_joint_limits() {
        let space = &ROBOT.workspace;
        let mut rng = Seed(0).stream(Role::Simulation, 0);
        for _ in 0..2000 {
            let position = space.low + (space.high - space.low) * Vec3::from(rng.random::<[f32; 3]>());
            let tool = Tool { position, yaw: rng.random_range(-space.yaw..space.yaw) };
            let posture = Posture::solve(tool);
            let links = posture.links();
            assert!(posture.reached, "{tool:?}");
            assert!(fingertips(&links).distance(position) < 1e-3);
            assert!((links[JOINTS - 1].rotation * Vec3::Z).distance(Vec3::NEG_Z) < 1e-3);
            assert!((links[JOINTS - 1].rotation * Vec3::Y).distance(tool.pose().rotation * Vec3::Y) < 1e-3);
            assert!(
                posture.angles.iter().zip(&ROBOT.joints).all(|(angle, joint)| angle.abs() <= joint.limit)
            );
        }
    }

    #[test]
    fn a_move_stops_short_at_full_stretch_and_at_the_elbow_limit() {
        let at = |x| Tool { position: Vec3::new(x, 0.0, 0.06), yaw: 0.0 };
        let stop = |from, to| furthest_reachable(at(from), at(to)).position.x;
        assert!((0.80..0.85).contains(&stop(0.7, 1.0)));
        assert!((0.24..0.28).contains(&stop(0.35, 0.15)));
    }
}
