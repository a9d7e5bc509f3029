//! A CPU renderer that casts rays at one solid at a time, inside that solid's box on the screen.
//! Meshes are rasterised.

mod camera;
mod canvas;
mod ray;
mod triangles;

pub use camera::Camera;
pub use canvas::{Canvas, Light};
