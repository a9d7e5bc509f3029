//! An object in an episode, as the physics last left it.

use std::sync::Arc;

use glam::{Vec2, Vec3};
use rapier3d::prelude::Pose;

use crate::object::Object;
use crate::solid::{Part, Solid};

/// An object is on the surface when its lowest point is this near it.
const ON_SURFACE: f32 = 0.004;

#[derive(Clone)]
pub struct Item {
    pub object: Arc<Object>,
    pub pose: Pose,
    /// Where its centre was when the episode began.
    pub start: Vec3,
    /// Whether any part of the gripper presses on it.
    pub touched: bool,
    /// Whether both fingers do.
    pub held: bool,
    pub was_ever_held: bool,
    pub moving: bool,
}

impl Item {
    pub fn new(object: Arc<Object>, pose: Pose) -> Self {
        let start = pose.transform_point(object.main_body().pose.translation);
        Self { object, pose, start, touched: false, held: false, was_ever_held: false, moving: false }
    }

    /// The part that a gripper should hold, in the world's frame.
    pub fn main_body(&self) -> Solid {
        self.object.main_body().placed(&self.pose)
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.object.parts.iter().map(|part| part.placed(&self.pose))
    }

    /// The centre of the main body.
    pub fn centre(&self) -> Vec3 {
        self.pose.transform_point(self.object.main_body().pose.translation)
    }

    pub fn rise(&self) -> f32 {
        self.centre().z - self.start.z
    }

    /// The greatest `point.dot(direction)` of any of its points.
    pub fn reach(&self, direction: Vec3) -> f32 {
        let local = self.pose.inverse_transform_vector(direction);
        self.pose.translation.dot(direction) + crate::solid::reach(&self.object.colliders.solids, local)
    }

    pub fn top(&self) -> f32 {
        self.reach(Vec3::Z)
    }

    pub fn bottom(&self) -> f32 {
        -self.reach(Vec3::NEG_Z)
    }

    pub fn is_on_surface(&self) -> bool {
        self.bottom().abs() < ON_SURFACE
    }

    /// Seen from above, a unit vector at twice the angle of its long side. `None` if its outline is round.
    pub fn heading(&self) -> Option<Vec2> {
        // Summing the axes at twice their angles leaves nothing of a round outline.
        let axes = self.main_body().axes();
        let flat = [axes.x_axis, axes.y_axis, axes.z_axis].map(Vec3::truncate);
        let elongation: Vec2 = flat.iter().map(|axis| axis.rotate(*axis)).sum();
        let round = elongation.length() < 0.2 * flat.iter().map(|axis| axis.length_squared()).sum::<f32>();
        (!round).then(|| elongation.normalize())
    }

    /// The angle from standing upright.
    pub fn tilt(&self) -> f32 {
        (self.pose.rotation * Vec3::Z).angle_between(Vec3::Z)
    }
}
