//! A CPU renderer that casts rays at one solid at a time, inside that solid's box on the screen.

mod camera;
mod canvas;
mod ray;

pub use camera::Camera;
pub use canvas::{Canvas, Light};
