//! A CPU renderer that casts rays at one solid at a time, inside that solid's box on the screen.
//! Meshes are rasterised.

mod camera;
mod canvas;
mod material;
mod ray;
mod sensor;
mod triangles;

pub use camera::Camera;
pub use canvas::{Canvas, Light};
pub use material::{Grain, Material};
pub use sensor::Sensor;
