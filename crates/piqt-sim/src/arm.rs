//! The arm's forward and inverse kinematics, in the base frame.

use std::f32::consts::PI;

use glam::{Quat, Vec3};
use rapier3d::na::{Matrix6, Vector6};
use rapier3d::prelude::Pose;

use crate::robot::Tool;
use crate::solid::Part;

const ITERATIONS: usize = 30;
/// In metres and radians.
const TOLERANCE: f32 = 5e-4;
/// Keeps steps finite where the arm is stretched straight.
const DAMPING: f32 = 1e-4;
/// The most that a joint turns in one iteration, beyond which the Jacobian misleads.
const MAX_TURN: f32 = 0.6;

#[derive(Clone)]
pub struct Joint {
    /// In the frame of the link before.
    pub origin: Pose,
    pub axis: Vec3,
    /// Whether it slides along its axis. Otherwise it turns about it.
    pub slides: bool,
    pub limits: [f32; 2],
    /// The link that it moves.
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub struct Arm {
    /// What comes before the first joint.
    pub base: Vec<Part>,
    pub joints: Vec<Joint>,
    /// The point between the fingertips, with z along the fingers, in the last link's frame.
    pub tip: Pose,
    /// The joint values that inverse kinematics starts from, so that one pose has one posture.
    pub rest: Vec<f32>,
}

/// The arm's joint values, always within their limits.
pub struct Posture {
    pub values: Vec<f32>,
    /// The frame of the link after each joint.
    pub links: Vec<Pose>,
    /// Whether they put the gripper where it was asked to be.
    pub reached: bool,
}

impl Arm {
    pub fn solve(&self, tool: Tool) -> Posture {
        self.solve_from(self.rest.clone(), tool)
    }

    /// Damped least squares.
    pub fn solve_from(&self, mut values: Vec<f32>, tool: Tool) -> Posture {
        let pointing_down = Quat::from_rotation_z(tool.yaw) * Quat::from_rotation_y(PI);
        let mut links = Vec::with_capacity(values.len());
        for _ in 0..ITERATIONS {
            let tip = self.place(&values, &mut links);
            let turn = pointing_down * tip.rotation.inverse();
            let error = twist(tool.position - tip.translation, 2.0 * turn.xyz() * turn.w.signum());
            if error.amax() < TOLERANCE {
                return Posture { values, links, reached: true };
            }
            let columns = self.joints.iter().zip(&links).map(|(joint, link)| {
                let axis = link.rotation * joint.axis;
                if joint.slides {
                    twist(axis, Vec3::ZERO)
                } else {
                    twist(axis.cross(tip.translation - link.translation), axis)
                }
            });
            let damped = columns
                .clone()
                .fold(Matrix6::from_diagonal_element(DAMPING), |sum, c| sum + c * c.transpose());
            let Some(factors) = damped.cholesky() else { break };
            let pull = factors.solve(&error);
            let steps = columns.map(|column| column.dot(&pull));
            let scale = (MAX_TURN / steps.clone().map(f32::abs).fold(0.0, f32::max)).min(1.0);
            for ((value, joint), step) in values.iter_mut().zip(&self.joints).zip(steps) {
                *value = (*value + scale * step).clamp(joint.limits[0], joint.limits[1]);
            }
        }
        self.place(&values, &mut links);
        Posture { values, links, reached: false }
    }

    /// Fills in each link's frame, and returns the fingertips'.
    fn place(&self, values: &[f32], links: &mut Vec<Pose>) -> Pose {
        let mut frame = Pose::IDENTITY;
        links.clear();
        for (joint, &value) in self.joints.iter().zip(values) {
            frame *= joint.origin;
            if joint.slides {
                frame = frame.prepend_translation(joint.axis * value);
            } else {
                frame.rotation *= Quat::from_axis_angle(joint.axis, value);
            }
            links.push(frame);
        }
        frame * self.tip
    }

    /// The pose as far along the way from `from` to `to` as the arm's length and joint limits allow.
    pub fn furthest_reachable(&self, from: Tool, to: Tool) -> Tool {
        if self.solve(to).reached {
            return to;
        }
        let mut share = 0.0;
        for stride in [0.5, 0.25, 0.125, 0.0625] {
            if self.solve(from.lerp(to, share + stride)).reached {
                share += stride;
            }
        }
        from.lerp(to, share)
    }

    /// The same arm, standing this much further on.
    pub fn shifted(&self, by: Vec3) -> Self {
        let base = self.base.iter().map(|part| part.placed(&Pose::from_translation(by))).collect();
        let mut arm = Self { base, ..self.clone() };
        arm.joints[0].origin.translation += by;
        arm
    }
}

fn twist(linear: Vec3, angular: Vec3) -> Vector6<f32> {
    Vector6::new(linear.x, linear.y, linear.z, angular.x, angular.y, angular.z)
}

#[cfg(test)]
mod tests {
    use piqt_core::{Role, Seed};
    use rand::RngExt;

    use super::*;
    use crate::support::built_in;

    #[test]
    fn the_arm_reaches_the_workspace_within_its_joint_limits() {
        let kitchen = built_in("saycan-pick");
        let (arm, space) = (&kitchen.robot.arm, &kitchen.robot.workspace);
        let mut rng = Seed(0).stream(Role::Simulation, 0);
        for _ in 0..2000 {
            let position = space.low + (space.high - space.low) * Vec3::from(rng.random::<[f32; 3]>());
            let tool = Tool { position, yaw: rng.random_range(-space.yaw..space.yaw) };
            let posture = arm.solve(tool);
            let tip = posture.links[6] * arm.tip;
            assert!(posture.reached, "{tool:?}");
            assert!(tip.translation.distance(position) < 1e-3);
            assert!((tip.rotation * Vec3::Z).distance(Vec3::NEG_Z) < 1e-3);
            assert!((tip.rotation * Vec3::Y).distance(tool.pose().rotation * Vec3::Y) < 1e-3);
            assert!(
                posture.values.iter().zip(&arm.joints).all(|(value, joint)| value.abs() <= joint.limits[1])
            );
        }
    }

    #[test]
    fn a_move_stops_short_at_full_stretch_and_at_the_elbow_limit() {
        let kitchen = built_in("saycan-pick");
        let at = |x| Tool { position: Vec3::new(x, 0.0, 0.06), yaw: 0.0 };
        let stop = |from, to| kitchen.robot.arm.furthest_reachable(at(from), at(to)).position.x;
        assert!((0.80..0.85).contains(&stop(0.7, 1.0)));
        assert!((0.24..0.28).contains(&stop(0.35, 0.15)));
    }
}
