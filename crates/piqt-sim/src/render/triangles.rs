//! The samples that a mesh's triangles cover.

use glam::{Mat3, UVec2, Vec2, Vec3};

use super::Camera;
use crate::mesh::Mesh;
use crate::solid::Solid;

/// Nothing nearer to the camera than this is drawn.
const NEAREST: f32 = 0.01;

/// Calls `visit` with the column, row, depth and unit normal of each covered sample of a grid of `size`.
/// Both sides of a triangle show, since meshes are often wound either way.
pub fn cover(
    camera: &Camera,
    size: Vec2,
    solid: &Solid,
    mesh: &Mesh,
    mut visit: impl FnMut(usize, usize, f32, Vec3),
) {
    let (axes, centre) = (solid.axes(), solid.pose.translation - camera.eye);
    let project = |&vertex: &Vec3| {
        let point = centre + axes * vertex;
        let seen = camera.projection * point;
        (point, seen.truncate() / seen.z * size, seen.z)
    };
    let vertices: Vec<_> = mesh.vertices.iter().map(project).collect();
    for triangle in &mesh.triangles {
        let [(p, a, u), (q, b, v), (r, c, w)] = triangle.map(|index| vertices[index as usize]);
        let is_cut = u.min(v).min(w) < NEAREST;
        let [low, high] = [a.min(b).min(c), a.max(b).max(c)]
            .map(|corner| (corner + 0.5).clamp(Vec2::ZERO, size).as_uvec2());
        if !is_cut && low.cmpge(high).any() {
            continue;
        }
        let normal = (q - p).cross(r - p).normalize_or_zero();
        let normal = if normal.dot(p) > 0.0 { -normal } else { normal };
        if is_cut {
            let corners = [p, q, r].map(|point| camera.projection * point);
            cast(corners, size, |column, row, depth| visit(column, row, depth, normal));
            continue;
        }
        let (area, nearness) = ((b - a).perp_dot(c - a), Vec3::new(u, v, w).recip());
        for row in low.y..high.y {
            for column in low.x..high.x {
                let [a, b, c] = [a, b, c].map(|corner| corner - Vec2::new(column as f32, row as f32) - 0.5);
                let shares = Vec3::new(b.perp_dot(c), c.perp_dot(a), a.perp_dot(b)) / area;
                if shares.cmpge(Vec3::ZERO).all() {
                    visit(column as usize, row as usize, shares.dot(nearness).recip(), normal);
                }
            }
        }
    }
}

/// A triangle that passes the camera has no outline in the image, so each sample's ray is tested.
/// Its corners are in homogeneous image coordinates.
fn cast(corners: [Vec3; 3], size: Vec2, mut visit: impl FnMut(usize, usize, f32)) {
    let beyond: [fn(&Vec3) -> bool; 5] =
        [|p| p.z < NEAREST, |p| p.x < 0.0, |p| p.y < 0.0, |p| p.x > p.z, |p| p.y > p.z];
    let Some(inverse) = Mat3::from_cols(corners[0], corners[1], corners[2]).try_inverse() else { return };
    if beyond.iter().any(|side| corners.iter().all(side)) {
        return;
    }
    let UVec2 { x: width, y: height } = size.as_uvec2();
    for (row, column) in (0..height).flat_map(|row| (0..width).map(move |column| (row, column))) {
        let shares = inverse * ((UVec2::new(column, row).as_vec2() + 0.5) / size).extend(1.0);
        let depth = shares.element_sum().recip();
        if shares.cmpge(Vec3::ZERO).all() && depth >= NEAREST {
            visit(column as usize, row as usize, depth);
        }
    }
}
