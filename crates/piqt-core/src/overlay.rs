//! The square that stands for a marker in the overlay.

/// An axis-aligned square in pixel coordinates, where pixel `(0, 0)` spans 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Square {
    /// Of its centre, from the left.
    pub x: f32,
    /// Of its centre, from the top.
    pub y: f32,
    /// In pixels.
    pub side: f32,
}

impl Square {
    /// Each `(row, column, covered share)` that the square touches. Partly covered edge pixels
    /// carry the position to less than a pixel, which small images need.
    pub fn pixels(self, height: usize, width: usize) -> impl Iterator<Item = (usize, usize, f32)> {
        span(self.y, self.side, height).flat_map(move |(row, tall)| {
            span(self.x, self.side, width).map(move |(column, wide)| (row, column, tall * wide))
        })
    }
}

fn span(centre: f32, side: f32, size: usize) -> impl Iterator<Item = (usize, f32)> {
    let (start, end) = (centre - side / 2.0, centre + side / 2.0);
    (start as usize..size.min(end.ceil() as usize))
        .map(move |i| (i, end.min(i as f32 + 1.0) - start.max(i as f32)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coverage_keeps_the_area_and_the_centre() {
        let pixels: Vec<_> = Square { x: 5.3, y: 2.75, side: 3.0 }.pixels(8, 12).collect();
        let area: f32 = pixels.iter().map(|p| p.2).sum();
        let x: f32 = pixels.iter().map(|p| (p.1 as f32 + 0.5) * p.2).sum();
        assert!((area - 9.0).abs() < 1e-4);
        assert!((x / area - 5.3).abs() < 1e-4);
    }

    #[test]
    fn the_part_outside_the_image_is_dropped() {
        let area = |x| Square { x, y: 4.0, side: 2.0 }.pixels(8, 8).map(|p| p.2).sum::<f32>();
        assert_eq!([area(0.0), area(8.0), area(-5.0), area(20.0)], [2.0, 2.0, 0.0, 0.0]);
    }
}
