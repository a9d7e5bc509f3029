//! The robot: an arm with a parallel gripper, and a camera on its base.
//! Positions are in the base frame, and angles in radians.

use glam::{Quat, Vec3};
use rapier3d::prelude::Pose;
use serde::{Deserialize, Deserializer};

use crate::arm::Arm;
use crate::solid::Colour;

pub struct Robot {
    pub arm: Arm,
    pub hand: Hand,
    pub workspace: Workspace,
    pub camera: Mount,
}

/// The box that the fingertips may move in.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    pub low: Vec3,
    pub high: Vec3,
    /// Either way.
    #[serde(deserialize_with = "degrees")]
    pub yaw: f32,
    /// Where the fingertips start.
    pub home: Vec3,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub eye: Vec3,
    pub target: Vec3,
    pub up: Vec3,
    #[serde(deserialize_with = "degrees")]
    pub field_of_view: f32,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hand {
    pub opening: f32,
    pub finger: Vec3,
    pub palm: Vec3,
    pub friction: f32,
    pub grip_force: f32,
    pub push_force: f32,
    pub finger_colour: Colour,
    pub palm_colour: Colour,
}

fn degrees<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    f32::deserialize(deserializer).map(f32::to_radians)
}

impl Hand {
    /// The box round both fingers when they are fully open.
    pub fn open_fingers(&self) -> Vec3 {
        self.finger.with_y(self.opening + 2.0 * self.finger.y)
    }
}

impl Workspace {
    pub fn home(&self) -> Tool {
        Tool { position: self.home, yaw: 0.0 }
    }

    pub fn nearest(&self, tool: Tool) -> Tool {
        Tool { position: tool.position.clamp(self.low, self.high), yaw: tool.yaw.clamp(-self.yaw, self.yaw) }
    }
}

/// The pose of the gripper, which always points down. At zero yaw the fingers close along y.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tool {
    /// The point between the fingertips.
    pub position: Vec3,
    pub yaw: f32,
}

impl Tool {
    pub fn pose(self) -> Pose {
        Pose::from_parts(self.position, Quat::from_rotation_z(self.yaw))
    }

    pub fn shifted(self, by: Vec3) -> Self {
        Self { position: self.position + by, ..self }
    }

    /// Moved on as from `from` to `to`.
    pub fn carried(self, from: Self, to: Self) -> Self {
        Self { position: self.position + to.position - from.position, yaw: self.yaw + to.yaw - from.yaw }
    }

    pub fn lerp(self, to: Self, share: f32) -> Self {
        Self { position: self.position.lerp(to.position, share), yaw: self.yaw + (to.yaw - self.yaw) * share }
    }
}
