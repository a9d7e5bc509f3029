//! How an episode looks: its materials, light and camera. Scenes and physics are the same in every look.

use std::f32::consts::TAU;

use glam::{Vec2, Vec3};
use piqt_core::{Seed, Stream};
use rand::RngExt;
use rand_distr::{Distribution, UnitSphere};

use crate::config::{Look, Randomised, SimConfig};
use crate::render::{Grain, Light, Material, Sensor};
use crate::robot::Mount;
use crate::scene::Scene;

/// What is behind everything.
const FLOOR: Vec3 = Vec3::new(74.0, 70.0, 70.0);

pub struct Appearance {
    pub mount: Mount,
    pub light: Light,
    /// The share of a surface's brightness that a shadow takes.
    pub shadow: f32,
    pub floor: Vec3,
    /// The first part of the furniture, and the rest.
    pub surface: Material,
    pub furniture: Material,
    pub robot: Material,
    /// One an object.
    pub items: Vec<Material>,
    pub sensor: Option<Sensor>,
}

impl Appearance {
    pub fn new(config: &SimConfig, mount: Mount, scene: &Scene, rng: &mut Stream) -> Self {
        let plain = Self {
            mount,
            light: scene.light,
            shadow: 0.0,
            floor: FLOOR,
            surface: Material::PLAIN,
            furniture: Material::PLAIN,
            robot: Material::PLAIN,
            items: vec![Material::PLAIN; scene.physics.items.len()],
            sensor: None,
        };
        match config.look {
            Look::Plain => plain,
            Look::Random => plain.randomised(config.random, rng),
            Look::Shifted => plain.shifted(rng),
        }
    }

    fn randomised(
        self,
        Randomised { textures, lights, camera, noise }: Randomised,
        rng: &mut Stream,
    ) -> Self {
        let Self { mount, light, .. } = self;
        let lit = Light {
            towards: (light.towards + lights * 0.5 * either_way(rng).with_z(0.0)).normalize(),
            ambient: light.ambient + lights * 0.2 * either_way(rng).x,
            direct: light.direct + lights * 0.2 * either_way(rng).x,
        };
        let mount = Mount {
            eye: mount.eye + camera * 0.03 * either_way(rng),
            target: mount.target + camera * 0.01 * either_way(rng),
            up: mount.up + camera * 0.03 * either_way(rng),
            field_of_view: mount.field_of_view * (1.0 + camera * 0.03 * either_way(rng).x),
        };
        let [shadow, vignette, blur, grain] = rng.random::<[f32; 4]>();
        let sensor = Sensor {
            gain: Vec3::ONE + lights * 0.15 * either_way(rng),
            vignette: noise * 0.4 * vignette,
            blur: noise * 0.012 * blur,
            noise: noise * 8.0 * grain,
            seed: Seed::draw(rng),
        };
        // An object keeps most of its colour, since that may be all that names it.
        Self {
            mount,
            light: lit,
            shadow: lights * 0.45 * shadow,
            floor: self.floor.lerp(any_colour(rng), textures.min(1.0)),
            surface: any_material(textures, rng),
            furniture: any_material(0.25 * textures, rng),
            robot: any_material(0.6 * textures, rng),
            items: self.items.iter().map(|_| any_material(0.25 * textures, rng)).collect(),
            sensor: Some(sensor),
        }
    }

    /// A wooden counter under a warm lamp, seen by a cheap camera.
    fn shifted(self, rng: &mut Stream) -> Self {
        let grain = |across, along, contrast| Some(Grain { across, along, tint: Vec3::splat(contrast) });
        let wood = grain(Vec3::new(17.0, 1.5, 0.0), Vec3::new(2.0, 3.1, 0.0), 0.4);
        let print = grain(Vec3::new(35.0, 20.0, 45.0), Vec3::new(-20.0, 30.0, 10.0), 0.25);
        let faded = Material { paint: Vec3::splat(150.0), cover: 0.15, grain: print };
        let bearing = Vec2::from_angle(0.3 * TAU + 0.4 * either_way(rng).x);
        let sensor = Sensor {
            gain: Vec3::new(1.1, 0.98, 0.8) * (1.0 + 0.05 * either_way(rng).x),
            vignette: 0.4,
            blur: 0.009,
            noise: 5.0,
            seed: Seed::draw(rng),
        };
        Self {
            light: Light { towards: (0.7 * bearing).extend(1.0).normalize(), ambient: 0.42, direct: 0.65 },
            shadow: 0.45,
            floor: Vec3::new(150.0, 155.0, 160.0),
            surface: Material { paint: Vec3::new(128.0, 92.0, 66.0), cover: 1.0, grain: wood },
            furniture: faded,
            robot: Material { paint: Vec3::new(70.0, 110.0, 170.0), cover: 0.45, grain: None },
            items: vec![faded; self.items.len()],
            sensor: Some(sensor),
            ..self
        }
    }
}

/// From -1 to 1 along each axis.
fn either_way(rng: &mut Stream) -> Vec3 {
    Vec3::from(rng.random::<[f32; 3]>()) * 2.0 - 1.0
}

fn any_colour(rng: &mut Stream) -> Vec3 {
    128.0 + 110.0 * either_way(rng)
}

fn any_material(strength: f32, rng: &mut Stream) -> Material {
    let mut wave = || Vec3::from(UnitSphere.sample(rng)) * rng.random_range(1.0..30.0);
    let (across, along) = (wave(), wave());
    let tint = strength * (0.5 * rng.random::<f32>() + 0.2 * either_way(rng));
    let cover = (strength * rng.random_range(0.0..1.5)).min(strength).min(1.0);
    Material {
        paint: any_colour(rng),
        cover,
        grain: (strength > 0.0).then_some(Grain { across, along, tint }),
    }
}

#[cfg(test)]
mod tests;
