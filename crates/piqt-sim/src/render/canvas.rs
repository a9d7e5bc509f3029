//! Depth and colour at four samples a pixel, and the drawing of lit solids into them.

use glam::{Mat3, Vec2, Vec3};

use super::ray::{self, Hit, select};
use super::{Camera, Material, triangles};
use crate::solid::{Colour, Part, Shape, Solid};

/// Rows are drawn in whole SIMD vectors of this many samples.
const LANES: usize = 4;

/// A surface is in shadow if the lamp sees another this far in front of it.
const SHADOW_GAP: f32 = 0.012;

#[derive(Clone, Copy)]
pub struct Light {
    /// A unit vector that points at the lamp.
    pub towards: Vec3,
    pub ambient: f32,
    pub direct: f32,
}

impl Light {
    /// `facing` is the cosine of the angle between a surface's normal and the lamp.
    #[inline(always)]
    fn shade(&self, albedo: Vec3, facing: f32) -> u32 {
        // Faces turned from the lamp keep a little of its shading, so that they still look round.
        let lit = albedo * (self.ambient + self.direct * select(facing > 0.0, facing, 0.25 * facing));
        byte(lit.x) | byte(lit.y) << 8 | byte(lit.z) << 16
    }
}

#[derive(Default)]
pub struct Canvas {
    /// In samples: twice the image's height and width.
    rows: usize,
    columns: usize,
    stride: usize,
    depth: Vec<f32>,
    /// Red in the lowest byte, then green and blue.
    colour: Vec<u32>,
}

impl Canvas {
    /// Starts a picture of this size, with a plain colour behind everything.
    pub fn clear(&mut self, [height, width]: [usize; 2], [red, green, blue]: Colour) {
        (self.rows, self.columns, self.stride) = (2 * height, 2 * width, (2 * width).next_multiple_of(LANES));
        self.depth.clear();
        self.depth.resize(self.rows * self.stride, f32::INFINITY);
        self.colour.clear();
        self.colour.resize(self.rows * self.stride, u32::from_le_bytes([red, green, blue, 0]));
    }

    pub fn copy_from(&mut self, other: &Self) {
        (self.rows, self.columns, self.stride) = (other.rows, other.columns, other.stride);
        self.depth.clone_from(&other.depth);
        self.colour.clone_from(&other.colour);
    }

    pub fn draw(&mut self, camera: &Camera, light: &Light, part: &Part, material: &Material) {
        let albedo = material.albedo(part.colour);
        match material.grain {
            None => self.paint(camera, light, &part.solid, |_| albedo),
            Some(grain) => self.paint(camera, light, &part.solid, |point| albedo * grain.at(point)),
        }
    }

    /// `albedo` gives the colour at a point of the solid's own frame.
    fn paint(&mut self, camera: &Camera, light: &Light, solid: &Solid, albedo: impl Fn(Vec3) -> Vec3) {
        match &solid.shape {
            Shape::Box => self.cast(camera, light, solid, albedo, ray::cube),
            Shape::Ellipsoid => self.cast(camera, light, solid, albedo, ray::sphere),
            Shape::Cylinder => self.cast(camera, light, solid, albedo, ray::cylinder),
            Shape::Mesh(mesh) => {
                let size = Vec2::new(self.columns as f32, self.rows as f32);
                triangles::cover(camera, size, solid, mesh, |column, row, depth, normal| {
                    let at = row * self.stride + column;
                    if depth < self.depth[at] {
                        let ray =
                            camera.rays * ((Vec2::new(column as f32, row as f32) + 0.5) / size).extend(1.0);
                        let albedo = albedo(solid.pose.inverse_transform_point(camera.eye + ray * depth));
                        (self.depth[at], self.colour[at]) =
                            (depth, light.shade(albedo, normal.dot(light.towards)));
                    }
                });
            }
        }
    }

    fn cast(
        &mut self,
        camera: &Camera,
        light: &Light,
        solid: &Solid,
        albedo: impl Fn(Vec3) -> Vec3,
        meet: impl Fn(Vec3, Vec3) -> Hit,
    ) {
        let size = Vec2::new(self.columns as f32, self.rows as f32);
        let [low, high] =
            camera.bounding_box(solid).map(|corner| (corner * size).round().clamp(Vec2::ZERO, size));
        if low.cmpge(high).any() {
            return;
        }
        let (left, right) = (low.x as usize / LANES * LANES, (high.x as usize).next_multiple_of(LANES));

        // Rays move to the unit shape's frame, which leaves distances along them as they are.
        let shrink = solid.half.recip();
        let to_unit = Mat3::from_diagonal(shrink) * Mat3::from_quat(solid.pose.rotation.inverse());
        let origin = to_unit * (camera.eye - solid.pose.translation);
        let rays = to_unit * camera.rays;
        let across = rays.x_axis / size.x;
        let lamp = solid.pose.inverse_transform_vector(light.towards);

        for row in low.y as usize..high.y as usize {
            let first = rays * ((Vec2::new(left as f32, row as f32) + 0.5) / size).extend(1.0);
            let span = row * self.stride + left..row * self.stride + right;
            let samples = self.depth[span.clone()].iter_mut().zip(&mut self.colour[span]);
            for (column, (depth, colour)) in samples.enumerate() {
                let direction = first + across * column as i32 as f32;
                let hit = meet(origin, direction);
                let albedo = albedo((origin + direction * hit.distance) * solid.half);
                let normal = hit.normal * shrink;
                let lit = light.shade(albedo, normal.dot(lamp) / normal.length());
                let nearest = (hit.distance < *depth) & (hit.distance > 0.0);
                *depth = select(nearest, hit.distance, *depth);
                *colour = select(nearest, lit, *colour);
            }
        }
    }

    /// How far a point is behind what `camera` drew at its place, or `None` if that is outside the picture.
    pub fn behind(&self, camera: &Camera, point: Vec3) -> Option<f32> {
        self.behind_projected(camera.projection * (point - camera.eye))
    }

    #[inline(always)]
    fn behind_projected(&self, seen: Vec3) -> Option<f32> {
        let size = Vec2::new(self.columns as f32, self.rows as f32);
        let at = seen.truncate() / seen.z * size;
        let inside = seen.z > 0.0 && at.cmpge(Vec2::ZERO).all() && at.cmplt(size).all();
        inside.then(|| seen.z - self.depth[at.y as u32 as usize * self.stride + at.x as u32 as usize])
    }

    /// Takes `share` of the brightness from whatever is hidden in `lamp`, which is the scene as seen `from` the light.
    pub fn darken(&mut self, camera: &Camera, lamp: &Self, from: &Camera, share: f32) {
        let (origin, rays) = (from.projection * (camera.eye - from.eye), from.projection * camera.rays);
        let (size, kept) = (Vec2::new(self.columns as f32, self.rows as f32), (256.0 * (1.0 - share)) as u32);
        let lines = self.depth.chunks(self.stride).zip(self.colour.chunks_mut(self.stride));
        for (row, (depths, colours)) in lines.enumerate() {
            let (first, across) =
                (rays * (Vec2::new(0.5, row as f32 + 0.5) / size).extend(1.0), rays.x_axis / size.x);
            for (column, (&depth, colour)) in depths.iter().zip(colours).enumerate() {
                let seen = origin + (first + across * column as i32 as f32) * depth;
                if lamp.behind_projected(seen).is_some_and(|behind| behind > SHADOW_GAP) {
                    let dimmed = |mask: u32| (((*colour & mask) * kept) >> 8) & mask;
                    *colour = dimmed(0xff00ff) | dimmed(0x00ff00);
                }
            }
        }
    }

    /// Averages each pixel's samples into RGB bytes.
    pub fn image(&self) -> Vec<u8> {
        let mut image = vec![0; self.rows / 2 * self.columns / 2 * 3];
        let mut means = vec![0; self.columns / 2];
        for (line, samples) in
            image.chunks_exact_mut(self.columns / 2 * 3).zip(self.colour.chunks_exact(2 * self.stride))
        {
            let (upper, lower) = samples.split_at(self.stride);
            for ((mean, [a, b]), [c, d]) in means.iter_mut().zip(upper.as_chunks().0).zip(lower.as_chunks().0)
            {
                // Red and blue are far enough apart in a word to be summed together.
                let average = |mask: u32| (((a & mask) + (b & mask) + (c & mask) + (d & mask)) >> 2) & mask;
                *mean = average(0xff00ff) | average(0x00ff00);
            }
            for (pixel, mean) in line.as_chunks_mut::<3>().0.iter_mut().zip(&means) {
                pixel.copy_from_slice(&mean.to_le_bytes()[..3]);
            }
        }
        image
    }
}

/// Rounds by adding 2²³, which leaves the integer in the low bits; a saturating `as` does not vectorise.
#[inline(always)]
fn byte(value: f32) -> u32 {
    (select(value < 255.0, select(value > 0.0, value, 0.0), 255.0) + 8_388_608.0).to_bits() & 0xff
}

#[cfg(test)]
mod tests {
    use glam::Quat;
    use rapier3d::prelude::Pose;

    use super::*;
    use crate::mesh;
    use crate::support::built_in;

    const SIZE: [usize; 2] = [200, 301];

    /// The red channel of unlit solids on black.
    fn picture(solids: &[(Solid, u8)]) -> Vec<u8> {
        let camera = Camera::new(&built_in("saycan-pick").robot.camera, Vec3::ZERO, SIZE);
        let mut canvas = Canvas::default();
        canvas.clear(SIZE, [0; 3]);
        for (solid, red) in solids {
            canvas.draw(
                &camera,
                &Light { towards: Vec3::Z, ambient: 1.0, direct: 0.0 },
                &Part { solid: solid.clone(), colour: [*red, 0, 0] },
                &Material::PLAIN,
            );
        }
        canvas.image().into_iter().step_by(3).collect()
    }

    #[test]
    fn each_shape_just_fills_its_bounding_box_with_smoothed_edges() {
        for shape in [Shape::Box, Shape::Ellipsoid, Shape::Cylinder] {
            let pose =
                Pose::from_parts(Vec3::new(0.45, 0.1, 0.1), Quat::from_scaled_axis(Vec3::new(0.5, 0.9, 0.2)));
            let solid = Solid { shape: shape.clone(), half: Vec3::new(0.03, 0.05, 0.08), pose };
            let red = picture(&[(solid.clone(), 200)]);
            let covered =
                (0..red.len()).filter(|&i| red[i] > 0).map(|i| Vec2::new((i % 301) as f32, (i / 301) as f32));
            let drawn =
                [covered.clone().reduce(Vec2::min).unwrap(), covered.reduce(Vec2::max).unwrap() + 1.0];
            let expected =
                Camera::new(&built_in("saycan-pick").robot.camera, Vec3::ZERO, SIZE).bounding_box(&solid);
            for (drawn, expected) in drawn.into_iter().zip(expected) {
                assert!(drawn.abs_diff_eq(expected * Vec2::new(301.0, 200.0), 1.5), "{shape:?}");
            }
            assert!(red.contains(&200) && red.contains(&100), "{shape:?}");
        }
    }

    #[test]
    fn a_mesh_of_a_box_looks_and_hides_like_the_box() {
        let (vertices, triangles) = rapier3d::prelude::Cuboid::new(Vec3::new(0.03, 0.05, 0.08)).to_trimesh();
        for turn in 0..20 {
            let pose = Pose::from_parts(
                Vec3::new(0.5, 0.0, 0.1),
                Quat::from_scaled_axis(Vec3::new(0.5, 0.9, 0.2) * turn as f32),
            );
            let mesh = mesh::solid(&vertices, &triangles).placed(&pose);
            let rod = (Solid::cuboid(Vec3::new(0.3, 0.02, 0.02), pose.translation), 80);
            let [drawn, cast] = [mesh.clone(), Solid { shape: Shape::Box, ..mesh }]
                .map(|solid| picture(&[rod.clone(), (solid, 200)]));
            let differing = drawn.iter().zip(&cast).filter(|(a, b)| a != b).count();
            assert!(differing < 8 && drawn.iter().filter(|&&red| red == 200).count() > 500, "{differing}");
        }
    }

    #[test]
    fn a_mesh_that_reaches_behind_the_camera_is_drawn() {
        let (vertices, triangles) = rapier3d::prelude::Cuboid::new(Vec3::new(9.0, 0.2, 0.02)).to_trimesh();
        let bench = mesh::solid(&vertices, &triangles);
        let [drawn, cast] =
            [bench.clone(), Solid { shape: Shape::Box, ..bench }].map(|solid| picture(&[(solid, 200)]));
        let differing = drawn.iter().zip(&cast).filter(|(a, b)| a != b).count();
        assert!(differing < 8 && drawn.iter().filter(|&&red| red == 200).count() > 5000, "{differing}");
    }

    #[test]
    fn the_nearer_solid_wins_in_either_order() {
        let along_view = |share| {
            Solid::cuboid(
                Vec3::splat(0.05),
                built_in("saycan-pick")
                    .robot
                    .camera
                    .eye
                    .lerp(built_in("saycan-pick").robot.camera.target, share),
            )
        };
        let (near, far) = ((along_view(0.7), 50), (along_view(1.0), 250));
        assert_eq!(picture(&[near.clone(), far.clone()])[100 * 301 + 150], 50);
        assert_eq!(picture(&[far, near])[100 * 301 + 150], 50);
    }
}
