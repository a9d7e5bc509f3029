//! One frame of a clip, with its markers and captions.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::{FONT_6X13, FONT_8X13};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::Rectangle;
use embedded_graphics::text::{Baseline, Text};
use image::buffer::ConvertBuffer;
use image::{Pixel as _, Rgb, RgbImage, Rgba, RgbaImage};
use piqt_core::{Context, ImageShape, Square};

/// The picture's longer side.
pub const SIDE: usize = 320;
const CAPTION: u32 = 40;
/// For the target, and for its destination.
const MARKERS: [[f32; 3]; 2] = [[255.0, 0.0, 255.0], [0.0, 255.0, 255.0]];
/// A marker's side, as a share of the picture's height.
const MARKER_SIZE: f32 = 0.05;
pub const GOOD: Rgb888 = Rgb888::new(90, 220, 120);
pub const BAD: Rgb888 = Rgb888::new(255, 110, 100);

/// A line of black text on a strip of colour.
pub fn label(text: &str, colour: Rgb<u8>) -> RgbImage {
    let mut strip = Canvas(RgbaImage::from_pixel(8 * text.chars().count() as u32 + 4, 15, colour.to_rgba()));
    let style = MonoTextStyle::new(&FONT_8X13, Rgb888::BLACK);
    let Ok(_) = Text::with_baseline(text, Point::new(2, 1), style, Baseline::Top).draw(&mut strip);
    strip.0.convert()
}

/// A frame above two lines of caption.
pub struct Canvas(pub RgbaImage);

impl Canvas {
    pub fn new(frame: &[u8], shape: ImageShape) -> Self {
        Self(RgbaImage::from_fn(SIDE as u32, shape.height as u32 + CAPTION, |x, y| {
            let inside = (x as usize) < shape.width && (y as usize) < shape.height;
            let at = shape.channels * (y as usize * shape.width + x as usize);
            let colour = |index| frame[at + if shape.channels >= 3 { index } else { 0 }];
            Rgba(if inside { [colour(0), colour(1), colour(2), 255] } else { [24, 24, 28, 255] })
        }))
    }

    /// The markers, see-through so that the target shows.
    pub fn mark(&mut self, context: &Context, ImageShape { height, width, .. }: ImageShape) {
        for (marker, colour) in context.markers.iter().zip(MARKERS) {
            let square = Square {
                x: marker.x * width as f32,
                y: marker.y * height as f32,
                side: MARKER_SIZE * height as f32,
            };
            for (row, column, covered) in square.pixels(height, width) {
                for (value, marker) in self.0[(column as u32, row as u32)].0.iter_mut().zip(colour) {
                    *value = (f32::from(*value) + 0.5 * covered * (marker - f32::from(*value))) as u8;
                }
            }
        }
    }

    fn line_top(&self, line: i32) -> i32 {
        (self.0.height() - CAPTION) as i32 + 5 + 17 * line
    }

    pub fn caption(&mut self, line: i32, text: &str, colour: Rgb888) {
        let corner = Point::new(8, self.line_top(line));
        let font = if 8 * (text.chars().count() + 2) <= SIDE { &FONT_8X13 } else { &FONT_6X13 };
        let Ok(_) =
            Text::with_baseline(text, corner, MonoTextStyle::new(font, colour), Baseline::Top).draw(self);
    }

    /// The step's number and, for a learned policy, its Q-value in figures and as a bar.
    pub fn status(&mut self, step: usize, value: Option<f32>) {
        let figures = value.map_or(String::new(), |value| format!("Q {value:.2}"));
        self.caption(1, &format!("step {:<4}{figures}", step + 1), Rgb888::new(200, 200, 205));
        if let Some(value) = value {
            for (share, colour) in [(1.0, Rgb888::new(70, 70, 78)), (value, GOOD)] {
                let bar = Rectangle::new(
                    Point::new(140, self.line_top(1) + 2),
                    Size::new((170.0 * share) as u32, 9),
                );
                let Ok(()) = self.fill_solid(&bar, colour);
            }
        }
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(self.0.width(), self.0.height())
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        for Pixel(at, colour) in pixels {
            if let Some(pixel) = self.0.get_pixel_mut_checked(at.x as u32, at.y as u32) {
                *pixel = Rgba([colour.r(), colour.g(), colour.b(), 255]);
            }
        }
        Ok(())
    }
}
