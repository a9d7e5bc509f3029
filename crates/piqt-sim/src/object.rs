//! A rigid object, and the surroundings that it stands in.

use glam::{Vec2, Vec3};
use rapier3d::prelude::{Pose, SharedShape};

use crate::solid::{self, Part, Solid};

/// Solids with the shapes that physics gives them, which are worked out once.
#[derive(Clone, Debug)]
pub struct Colliders {
    pub solids: Vec<Solid>,
    pub shapes: Vec<(Pose, SharedShape)>,
}

impl Colliders {
    /// `None` if the solid has no volume.
    pub fn of(solid: Solid) -> Option<Self> {
        Some(Self { shapes: vec![solid.collider()?], solids: vec![solid] })
    }

    pub fn cuboid(size: Vec3, at: Vec3) -> Self {
        Self::of(Solid::cuboid(size, at)).expect("a box has a volume")
    }

    pub fn join(mut self, other: Self) -> Self {
        self.solids.extend(other.solids);
        self.shapes.extend(other.shapes);
        self
    }
}

/// Its origin is the point of the surface under its main body when it stands at rest.
#[derive(Clone, Debug)]
pub struct Object {
    pub mass: f32,
    pub friction: f32,
    /// The first is the main body, which a gripper should hold.
    pub colliders: Colliders,
    pub parts: Vec<Part>,
    /// The radius of a circle that holds the object as it stands.
    pub footprint: f32,
}

impl Object {
    pub fn new(mass: f32, friction: f32, colliders: Colliders, parts: Vec<Part>) -> Self {
        Self { mass, friction, colliders, parts, footprint: 0.0 }.standing(Pose::IDENTITY)
    }

    /// The same object, standing as it would when turned by `pose`.
    pub fn standing(mut self, pose: Pose) -> Self {
        let turned: Vec<_> = self.colliders.solids.iter().map(|solid| solid.placed(&pose)).collect();
        let under = turned[0].pose.translation.with_z(-solid::reach(&turned, Vec3::NEG_Z));
        let frame = pose.append_translation(-under);
        self.colliders.solids.iter_mut().for_each(|solid| *solid = solid.placed(&frame));
        self.colliders.shapes.iter_mut().for_each(|(pose, _)| *pose = frame * *pose);
        self.parts.iter_mut().for_each(|part| *part = part.placed(&frame));
        let bearings = (0..64).map(|i| Vec2::from_angle(i as f32 * std::f32::consts::TAU / 64.0).extend(0.0));
        self.footprint =
            bearings.map(|bearing| solid::reach(&self.colliders.solids, bearing)).fold(0.0, f32::max);
        self
    }

    pub fn main_body(&self) -> &Solid {
        &self.colliders.solids[0]
    }

    /// Whether it has no side to stand or lie on.
    pub fn rolls(&self) -> bool {
        self.main_body().is_ball()
    }
}

/// What never moves: the work surface, whose top is at a height of 0, and any walls.
pub struct Furniture {
    pub colliders: Colliders,
    pub parts: Vec<Part>,
}
