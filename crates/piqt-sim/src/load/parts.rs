//! Solids as the files write them: a primitive shape, or a mesh.

use anyhow::{Context, Result, bail, ensure};
use glam::{EulerRot, Quat, Vec3};
use piqt_core::in_range;
use rapier3d::parry::transformation::vhacd::{VHACD, VHACDParameters};
use rapier3d::prelude::Pose;
use serde::Deserialize;

use super::files::{Files, Source};
use super::meshes::read_mesh;
use crate::mesh;
use crate::object::Colliders;
use crate::solid::{Colour, Part, Shape, Solid};

pub const PLAIN: Colour = [200, 200, 205];
const MAX_PARTS: usize = 256;
/// In metres.
const LONGEST: f32 = 1000.0;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Primitive {
    Box,
    Ellipsoid,
    Cylinder,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenPart {
    shape: Option<Primitive>,
    size: Option<Vec3>,
    mesh: Option<String>,
    scale: Option<f32>,
    /// Whether a mesh collides as several convex pieces.
    #[serde(default)]
    hollow: bool,
    #[serde(default)]
    at: Vec3,
    #[serde(default)]
    turn: Vec3,
    colour: Option<Colour>,
    /// An index into its owner's colours.
    paint: Option<usize>,
}

/// A list of parts, with the file that its meshes are relative to.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub key: &'a str,
    pub written: &'a [WrittenPart],
    pub source: &'a Source,
    pub files: &'a Files,
}

impl Parts<'_> {
    fn each<T>(&self, build: impl Fn(&WrittenPart, Solid) -> Result<T>) -> Result<Vec<T>> {
        in_range(&format!("the number of {}", self.key), self.written.len(), 1..=MAX_PARTS)?;
        let build = |(index, part): (usize, &WrittenPart)| {
            let built = part.solid(self.source, self.files).and_then(|solid| build(part, solid));
            built.with_context(|| format!("{}[{index}]", self.key))
        };
        self.written.iter().enumerate().map(build).collect()
    }

    pub fn painted(&self, colours: &[Colour]) -> Result<Vec<Part>> {
        self.each(|part, solid| Ok(Part { solid, colour: part.colour(colours)? }))
    }

    pub fn colliders(&self) -> Result<Colliders> {
        let each = self.each(|part, solid| {
            let whole = Colliders::of(solid).context("it is flat, and what collides needs a thickness")?;
            Ok(if part.hollow { in_pieces(whole) } else { whole })
        })?;
        Ok(each.into_iter().reduce(Colliders::join).expect("there is a part"))
    }
}

impl WrittenPart {
    pub fn solid(&self, source: &Source, files: &Files) -> Result<Solid> {
        in_range("a length in `at`", self.at.abs().element_sum(), 0.0..=LONGEST)?;
        ensure!(self.turn.is_finite(), "`turn` must be three angles in degrees");
        let solid = match (self.shape, self.size, &self.mesh) {
            (Some(shape), Some(size), None) => {
                ensure!(
                    self.scale.is_none() && !self.hollow,
                    "only a mesh takes `scale` and `hollow`; remove it"
                );
                let shape = match shape {
                    Primitive::Box => Shape::Box,
                    Primitive::Ellipsoid => Shape::Ellipsoid,
                    Primitive::Cylinder => Shape::Cylinder,
                };
                primitive(shape, size)?
            }
            (None, None, Some(path)) => {
                let scale = in_range("scale", self.scale.unwrap_or(1.0), 1e-6..=1e3)?;
                read_mesh(files, &source.beside(path), Vec3::splat(scale))?
            }
            _ => bail!("give either `shape` and `size`, or `mesh`"),
        };
        Ok(solid.placed(&pose(self.at, self.turn.map(f32::to_radians))))
    }

    pub fn colour(&self, colours: &[Colour]) -> Result<Colour> {
        match (self.colour, self.paint) {
            (Some(_), Some(_)) => bail!("give `colour` or `paint`, not both"),
            (None, Some(paint)) => colours.get(paint).copied().with_context(|| {
                format!("paint is {paint}, but `colours` has {}, counted from 0; add one", colours.len())
            }),
            (colour, None) => Ok(colour.or(colours.first().copied()).unwrap_or(PLAIN)),
        }
    }
}

/// `turn` is in radians about x, then y, then z.
pub fn pose(at: Vec3, turn: Vec3) -> Pose {
    Pose::from_parts(at, Quat::from_euler(EulerRot::ZYX, turn.z, turn.y, turn.x))
}

pub fn primitive(shape: Shape, size: Vec3) -> Result<Solid> {
    for length in size.to_array() {
        in_range("a length in its size", length, 1e-4..=LONGEST)?;
    }
    Ok(Solid { shape, half: size / 2.0, pose: Pose::IDENTITY })
}

/// A mesh's collider as convex pieces, so that a gripper can reach into it.
fn in_pieces(whole: Colliders) -> Colliders {
    let solid = &whole.solids[0];
    let Shape::Mesh(mesh) = &solid.shape else { return whole };
    let vertices: Vec<_> = mesh.vertices.iter().map(|&vertex| vertex * solid.half).collect();
    let parameters = VHACDParameters { max_convex_hulls: 32, ..Default::default() };
    let hulls = VHACD::decompose(&parameters, &vertices, &mesh.triangles, true)
        .compute_exact_convex_hulls(&vertices, &mesh.triangles);
    let pieces = hulls.iter().filter(|(_, triangles)| !triangles.is_empty());
    let shapes: Vec<_> = pieces
        .filter_map(|(points, triangles)| mesh::solid(points, triangles).placed(&solid.pose).collider())
        .collect();
    if shapes.is_empty() { whole } else { Colliders { shapes, ..whole } }
}
