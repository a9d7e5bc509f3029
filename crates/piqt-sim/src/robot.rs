//! The robot's description, from `assets/robot.toml`.

use std::sync::LazyLock;

use glam::{Quat, Vec3};
use rapier3d::prelude::Pose;
use serde::{Deserialize, Deserializer};

use crate::solid::{Colour, Part};

pub const JOINTS: usize = 7;

pub static ROBOT: LazyLock<Robot> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/robot.toml")).expect("the built-in robot is valid")
});

/// Positions are in the base frame, and angles in radians.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Robot {
    pub colours: Vec<Colour>,
    pub tool_length: f32,
    pub home: Vec3,
    pub workspace: Workspace,
    pub camera: Mount,
    pub gripper: Hand,
    pub joints: [Joint; JOINTS],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    pub low: Vec3,
    pub high: Vec3,
    #[serde(deserialize_with = "degrees")]
    pub yaw: f32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub eye: Vec3,
    pub target: Vec3,
    pub up: Vec3,
    #[serde(deserialize_with = "degrees")]
    pub field_of_view: f32,
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Joint {
    pub offset: f32,
    pub axis: Vec3,
    #[serde(deserialize_with = "degrees")]
    pub limit: f32,
    #[serde(deserialize_with = "degrees")]
    pub rest: f32,
    pub parts: Vec<Part>,
}

fn degrees<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    f32::deserialize(deserializer).map(f32::to_radians)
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

    pub fn lerp(self, to: Self, share: f32) -> Self {
        Self { position: self.position.lerp(to.position, share), yaw: self.yaw + (to.yaw - self.yaw) * share }
    }
}
