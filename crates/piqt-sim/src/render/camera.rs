//! A pinhole camera with square pixels.

use glam::{Mat3, Vec2, Vec3};

use crate::robot::Mount;
use crate::solid::{Shape, Solid};

/// Points of the image run from (0, 0) at the top left to (1, 1) at the bottom right.
pub struct Camera {
    pub eye: Vec3,
    /// Takes `(x, y, 1)` in the image to the ray through it, whose length along the view is 1.
    pub rays: Mat3,
    /// Its inverse.
    pub projection: Mat3,
}

impl Camera {
    pub fn new(mount: &Mount, base: Vec3, [height, width]: [usize; 2]) -> Self {
        let forward = (mount.target - mount.eye).normalize();
        let right = forward.cross(mount.up).normalize();
        let pixel = 2.0 * (mount.field_of_view / 2.0).tan() / height.min(width) as f32;
        let (across, down) = (right * pixel * width as f32, forward.cross(right) * pixel * height as f32);
        let rays = Mat3::from_cols(across, down, forward - (across + down) / 2.0);
        Self { eye: base + mount.eye, rays, projection: rays.inverse() }
    }

    /// The top left and bottom right of the tightest box around a solid's picture, which may leave
    /// the image. A solid that is not wholly in front of the camera gets the whole image.
    pub fn bounding_box(&self, solid: &Solid) -> [Vec2; 2] {
        let centre = self.projection * (solid.pose.translation - self.eye);
        let Mat3 { x_axis: x, y_axis: y, z_axis: z } = self.projection * solid.axes();
        if centre.z <= x.z.abs() + y.z.abs() + z.z.abs() {
            return [Vec2::ZERO, Vec2::ONE];
        }
        match &solid.shape {
            Shape::Ellipsoid => outline(centre, &[x, y, z]),
            Shape::Cylinder => union([centre + z, centre - z].map(|end| outline(end, &[x, y]))),
            Shape::Box => union([x + y, x - y, y - x, -x - y].map(|edge| outline(centre + edge, &[z]))),
            Shape::Mesh(mesh) => {
                union(mesh.outline.iter().map(|at| outline(centre + x * at.x + y * at.y + z * at.z, &[])))
            }
        }
    }

    /// The box around several solids' pictures.
    pub fn box_round(&self, solids: impl Iterator<Item = Solid>) -> [Vec2; 2] {
        union(solids.map(|solid| self.bounding_box(&solid)))
    }
}

/// The box around a segment, ellipse or ellipsoid with these half-axes, in homogeneous image
/// coordinates. Its sides are the two roots of the condition that a line touches the outline.
fn outline(centre: Vec3, axes: &[Vec3]) -> [Vec2; 2] {
    let origin = centre.truncate() / centre.z;
    let (mut a, mut b, mut c) = (centre.z * centre.z, Vec2::ZERO, Vec2::ZERO);
    for axis in axes {
        let sideways = axis.truncate() - origin * axis.z;
        a -= axis.z * axis.z;
        b += sideways * axis.z;
        c += sideways * sideways;
    }
    let spread = (b * b + a * c).map(f32::sqrt);
    [origin - (b + spread) / a, origin - (b - spread) / a]
}

fn union(boxes: impl IntoIterator<Item = [Vec2; 2]>) -> [Vec2; 2] {
    boxes.into_iter().fold([Vec2::MAX, Vec2::MIN], |all, one| [all[0].min(one[0]), all[1].max(one[1])])
}
