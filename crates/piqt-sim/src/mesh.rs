//! Triangle meshes, cut down to the detail that a small picture and a grasp can tell.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use glam::Vec3;
use rapier3d::prelude::Pose;

use crate::solid::{Shape, Solid};

/// Vertices nearer than the mesh's side over this are merged, so a scan draws as fast as a model.
const DETAIL: f32 = 48.0;
/// Gives a flat mesh a thickness that can be divided by.
const LEAST_HALF: f32 = 1e-6;

/// In the frame where it spans -1 to 1.
#[derive(Debug)]
pub struct Mesh {
    pub vertices: Vec<Vec3>,
    pub triangles: Vec<[u32; 3]>,
    /// The few vertices that stand for its convex hull.
    pub outline: Vec<Vec3>,
}

/// The solid that these triangles bound, in their own frame. There must be at least one, and each
/// index must name a finite vertex.
pub fn solid(vertices: &[Vec3], triangles: &[[u32; 3]]) -> Solid {
    let used = || triangles.iter().flatten().map(|&index| vertices[index as usize]);
    let (low, high) = (used().fold(Vec3::MAX, Vec3::min), used().fold(Vec3::MIN, Vec3::max));
    let (centre, half) = (low.midpoint(high), ((high - low) / 2.0).max(Vec3::splat(LEAST_HALF)));

    let (mut cells, mut merged) = (HashMap::new(), Vec::<Vec3>::new());
    let mut merge = |index: u32| {
        let vertex = (vertices[index as usize] - centre) / half;
        let cell = *cells.entry((vertex * DETAIL / 2.0).round().as_ivec3()).or_insert_with(|| {
            merged.push(vertex);
            merged.len() - 1
        });
        // The outermost stands for its cell, so that the mesh does not shrink.
        if vertex.length_squared() > merged[cell].length_squared() {
            merged[cell] = vertex;
        }
        cell as u32
    };
    let triangles = triangles.iter().map(|triangle| triangle.map(&mut merge));
    let triangles: BTreeSet<_> = triangles.filter(|[a, b, c]| a != b && b != c && c != a).collect();
    let outline = directions().map(|direction| furthest(&merged, direction)).collect();
    let mesh = Mesh { vertices: merged, triangles: triangles.into_iter().collect(), outline };
    Solid { shape: Shape::Mesh(Arc::new(mesh)), half, pose: Pose::from_translation(centre) }
}

/// Towards the 98 outer points of a 5 × 5 × 5 grid. The axes are among them, so flat sides stay flat.
pub fn directions() -> impl Iterator<Item = Vec3> {
    let grid = (0..125).map(|i| Vec3::new((i % 5) as f32, (i / 5 % 5) as f32, (i / 25) as f32) - 2.0);
    grid.filter(|point| point.abs().max_element() == 2.0)
}

pub fn furthest(points: &[Vec3], direction: Vec3) -> Vec3 {
    let further =
        |best: Vec3, point: Vec3| if point.dot(direction) > best.dot(direction) { point } else { best };
    points.iter().copied().reduce(further).expect("a mesh has vertices")
}
