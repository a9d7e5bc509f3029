//! The solids that everything is built from.

use std::sync::Arc;

use glam::{Mat3, Quat, Vec3};
use rapier3d::prelude::{Pose, SharedShape};

use crate::mesh::{self, Mesh};

/// The radius of a colliding cylinder's edges. Sharp ones give noisy contacts, on which cans creep.
const RIM: f32 = 0.003;

pub type Colour = [u8; 3];

/// A unit shape, which spans -1 to 1 along each axis.
#[derive(Clone, Debug)]
pub enum Shape {
    Box,
    Ellipsoid,
    /// Along its own z.
    Cylinder,
    Mesh(Arc<Mesh>),
}

#[derive(Clone, Debug)]
pub struct Solid {
    pub shape: Shape,
    pub half: Vec3,
    pub pose: Pose,
}

/// A solid that the camera sees.
#[derive(Clone, Debug)]
pub struct Part {
    pub solid: Solid,
    pub colour: Colour,
}

impl Part {
    pub fn placed(&self, frame: &Pose) -> Self {
        Self { solid: self.solid.placed(frame), colour: self.colour }
    }
}

impl Shape {
    /// The point of the unit shape that lies furthest along `direction`.
    fn support(&self, direction: Vec3) -> Vec3 {
        match self {
            Self::Box => direction.signum(),
            Self::Ellipsoid => direction.normalize_or_zero(),
            Self::Cylinder => direction.truncate().normalize_or_zero().extend(direction.z.signum()),
            Self::Mesh(mesh) => mesh::furthest(&mesh.outline, direction),
        }
    }
}

impl Solid {
    pub fn cuboid(size: Vec3, at: Vec3) -> Self {
        Self { shape: Shape::Box, half: size / 2.0, pose: Pose::from_translation(at) }
    }

    /// This solid, when the frame that it is given in has the pose `frame`.
    pub fn placed(&self, frame: &Pose) -> Self {
        Self { pose: *frame * self.pose, ..self.clone() }
    }

    /// The greatest `point.dot(direction)` of any point in the solid.
    pub fn reach(&self, direction: Vec3) -> f32 {
        let local = self.pose.inverse_transform_vector(direction) * self.half;
        self.pose.translation.dot(direction) + self.shape.support(local).dot(local)
    }

    /// Maps the unit shape onto this one about its centre.
    pub fn axes(&self) -> Mat3 {
        Mat3::from_quat(self.pose.rotation) * Mat3::from_diagonal(self.half)
    }

    pub fn is_ball(&self) -> bool {
        matches!(self.shape, Shape::Ellipsoid) && self.half.min_element() == self.half.max_element()
    }

    /// What physics feels. A shape that rapier lacks, such as an oval or a mesh, is its convex hull.
    /// `None` if that has no volume.
    pub fn collider(&self) -> Option<(Pose, SharedShape)> {
        let Vec3 { x, y, z } = self.half;
        Some(match self.shape {
            Shape::Box => (self.pose, SharedShape::cuboid(x, y, z)),
            Shape::Ellipsoid if self.is_ball() => (self.pose, SharedShape::ball(x)),
            Shape::Cylinder if x == y => {
                let upright = Pose::from_rotation(Quat::from_rotation_arc(Vec3::Y, Vec3::Z));
                let rim = RIM.min(x.min(z) / 2.0);
                (self.pose * upright, SharedShape::round_cylinder(z - rim, x - rim, rim))
            }
            _ => {
                let points = mesh::directions().map(|direction| self.shape.support(direction) * self.half);
                let hull = SharedShape::convex_hull(&points.collect::<Vec<_>>())?;
                (self.pose, Some(hull).filter(|hull| hull.mass_properties(1.0).mass() > 1e-10)?)
            }
        })
    }
}

/// The greatest `point.dot(direction)` of any point in any of the solids.
pub fn reach<'a>(solids: impl IntoIterator<Item = &'a Solid>, direction: Vec3) -> f32 {
    solids.into_iter().map(|solid| solid.reach(direction)).fold(f32::MIN, f32::max)
}
