//! The primitive solids that everything is built from.

use glam::{EulerRot, Mat3, Quat, Vec3};
use rapier3d::prelude::{Pose, SharedShape};
use serde::Deserialize;

/// The radius of a colliding cylinder's edges. Sharp ones give noisy contacts, on which cans creep.
const RIM: f32 = 0.003;

pub type Colour = [u8; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    Box,
    Ellipsoid,
    /// Along its own z.
    Cylinder,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct Solid {
    pub shape: Shape,
    pub half: Vec3,
    pub pose: Pose,
}

/// A solid as the assets give it.
#[derive(Deserialize)]
struct Written {
    shape: Shape,
    size: Vec3,
    at: Vec3,
    #[serde(default)]
    turn: [f32; 3],
}

impl From<Written> for Solid {
    fn from(Written { shape, size, at, turn }: Written) -> Self {
        let [x, y, z] = turn.map(f32::to_radians);
        Self { shape, half: size / 2.0, pose: Pose::from_parts(at, Quat::from_euler(EulerRot::ZYX, z, y, x)) }
    }
}

/// A visible solid, and which of its owner's colours it has.
#[derive(Clone, Debug, Deserialize)]
pub struct Part {
    #[serde(flatten)]
    pub solid: Solid,
    pub paint: usize,
}

impl Solid {
    pub fn cuboid(size: Vec3, at: Vec3) -> Self {
        Self { shape: Shape::Box, half: size / 2.0, pose: Pose::from_translation(at) }
    }

    /// This solid, when the frame that it is given in has the pose `frame`.
    pub fn placed(&self, frame: &Pose) -> Self {
        Self { pose: *frame * self.pose, ..*self }
    }

    /// How far the solid extends from its centre along a unit direction.
    pub fn reach(&self, direction: Vec3) -> f32 {
        let local = self.pose.inverse_transform_vector(direction) * self.half;
        match self.shape {
            Shape::Box => local.abs().element_sum(),
            Shape::Ellipsoid => local.length(),
            Shape::Cylinder => local.truncate().length() + local.z.abs(),
        }
    }

    /// Maps the unit shape, which spans -1 to 1, onto this one about its centre.
    pub fn axes(&self) -> Mat3 {
        Mat3::from_quat(self.pose.rotation) * Mat3::from_diagonal(self.half)
    }

    /// Rapier's round shapes are circular, so they take their radius from x.
    pub fn collider(&self) -> (Pose, SharedShape) {
        let Vec3 { x, y, z } = self.half;
        match self.shape {
            Shape::Box => (self.pose, SharedShape::cuboid(x, y, z)),
            Shape::Ellipsoid => (self.pose, SharedShape::ball(x)),
            Shape::Cylinder => {
                let upright = Pose::from_rotation(Quat::from_rotation_arc(Vec3::Y, Vec3::Z));
                (self.pose * upright, SharedShape::round_cylinder(z - RIM, x - RIM, RIM))
            }
        }
    }
}
