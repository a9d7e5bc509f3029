//! What a look does to a part's own colour.

use glam::Vec3;

use crate::solid::Colour;

#[derive(Clone, Copy)]
pub struct Material {
    /// A colour from 0 to 255, and the share of the part's own that it replaces.
    pub paint: Vec3,
    pub cover: f32,
    pub grain: Option<Grain>,
}

/// Wavy stripes through a solid, which make wood, marble or print.
#[derive(Clone, Copy)]
pub struct Grain {
    /// Stripes a metre, and the waves in them likewise.
    pub across: Vec3,
    pub along: Vec3,
    /// From a stripe's darkest to its brightest, as a share of each channel.
    pub tint: Vec3,
}

impl Material {
    pub const PLAIN: Self = Self { paint: Vec3::ZERO, cover: 0.0, grain: None };

    pub fn albedo(&self, colour: Colour) -> Vec3 {
        Vec3::from(colour.map(f32::from)) * (1.0 - self.cover) + self.paint * self.cover
    }
}

impl Grain {
    /// The factor on the colour at a point of the solid's own frame.
    #[inline(always)]
    pub fn at(&self, point: Vec3) -> Vec3 {
        let phase = point.dot(self.across) + zigzag(point.dot(self.along));
        1.0 + self.tint * (0.6 * zigzag(phase) + 0.4 * zigzag(0.37 * phase) - 0.5)
    }
}

/// From 0 to 1 and back with a period of 1. Adding 1.5 × 2²³ rounds, and unlike `round` it vectorises.
#[inline(always)]
fn zigzag(x: f32) -> f32 {
    2.0 * (x - (x + 12_582_912.0 - 12_582_912.0)).abs()
}
