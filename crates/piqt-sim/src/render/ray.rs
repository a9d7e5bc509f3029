//! Where a ray first meets each unit shape, which spans -1 to 1. Nothing here branches, so that a
//! row of rays compiles to SIMD; a miss is a distance of NaN, which fails every comparison.

use glam::Vec3;

pub struct Hit {
    /// In lengths of the ray's direction.
    pub distance: f32,
    /// Outward, and not normalised.
    pub normal: Vec3,
}

#[inline(always)]
pub fn sphere(origin: Vec3, direction: Vec3) -> Hit {
    let a = direction.length_squared();
    // The cross product avoids the cancellation in b² - ac when a small shape is far away.
    let root = (a - origin.cross(direction).length_squared()).sqrt();
    let distance = (-origin.dot(direction) - root) / a;
    Hit { distance, normal: origin + direction * distance }
}

#[inline(always)]
pub fn cylinder(origin: Vec3, direction: Vec3) -> Hit {
    let (from, along) = (origin.truncate(), direction.truncate());
    let a = along.length_squared();
    let cross = from.perp_dot(along);
    let (middle, root, scale) = (-from.dot(along), (a - cross * cross).sqrt(), a.recip());
    let (wall_in, wall_out) = ((middle - root) * scale, (middle + root) * scale);
    let (cap_in, cap_out) = slab(origin.z, direction.z);
    let on_cap = cap_in > wall_in;
    let distance = select(on_cap, cap_in, wall_in);
    let point = from + along * distance;
    Hit {
        distance: select((distance <= wall_out) & (distance <= cap_out), distance, f32::NAN),
        normal: Vec3::new(
            select(on_cap, 0.0, point.x),
            select(on_cap, 0.0, point.y),
            select(on_cap, origin.z, 0.0),
        ),
    }
}

#[inline(always)]
pub fn cube(origin: Vec3, direction: Vec3) -> Hit {
    let (x_in, x_out) = slab(origin.x, direction.x);
    let (y_in, y_out) = slab(origin.y, direction.y);
    let (z_in, z_out) = slab(origin.z, direction.z);
    let later = |a: f32, b: f32| select(a > b, a, b);
    let distance = later(x_in, later(y_in, z_in));
    let face = |entry: f32, side: f32| select(entry == distance, side, 0.0);
    Hit {
        distance: select((distance <= x_out) & (distance <= y_out) & (distance <= z_out), distance, f32::NAN),
        normal: Vec3::new(face(x_in, origin.x), face(y_in, origin.y), face(z_in, origin.z)),
    }
}

/// Where a ray enters and leaves the space between the planes at -1 and 1.
#[inline(always)]
fn slab(origin: f32, direction: f32) -> (f32, f32) {
    let scale = direction.recip();
    (-origin * scale - scale.abs(), -origin * scale + scale.abs())
}

#[inline(always)]
pub fn select<T>(condition: bool, yes: T, no: T) -> T {
    std::hint::select_unpredictable(condition, yes, no)
}
