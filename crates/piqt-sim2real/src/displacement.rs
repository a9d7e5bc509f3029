//! How far a translation moves each object. It matches edges, so it owes nothing to the detector that
//! the generator was trained to please.

use crate::Frame;

/// The longest shift that is tried along each axis, in pixels.
const REACH: isize = 4;

/// The length of each pixel's colour gradient.
fn edges(image: &[u8], [height, width]: [usize; 2]) -> Vec<f32> {
    let pixels = image.as_chunks::<3>().0;
    let step = |a: usize, b: usize| -> f32 {
        pixels[a].iter().zip(pixels[b]).map(|(&a, b)| (f32::from(a) - f32::from(b)).powi(2)).sum()
    };
    let length = |at: usize| {
        let (row, column) = (at / width, at % width);
        let across = step(at - usize::from(column > 0), at + usize::from(column + 1 < width));
        (across + step(at - width * usize::from(row > 0), at + width * usize::from(row + 1 < height))).sqrt()
    };
    (0..height * width).map(length).collect()
}

fn correlation(pairs: impl Iterator<Item = (f32, f32)>) -> f32 {
    let (a, b): (Vec<_>, Vec<_>) = pairs.unzip();
    let [a, b] = [a, b].map(|values| {
        let mean = values.iter().sum::<f32>() / values.len() as f32;
        Vec::from_iter(values.iter().map(|value| value - mean))
    });
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt().max(1e-6)
}

/// For each object in `frame`, the length in pixels of the shift at which its edges best match those of `translated`.
pub fn displacements(frame: &Frame, translated: &[u8], size: [usize; 2]) -> Vec<f32> {
    let ([before, after], [height, width]) =
        ([&frame.image[..], translated].map(|image| edges(image, size)), size.map(|side| side as isize));
    let of = |[left, top, right, bottom]: [f32; 4]| {
        let span = |from: f32, to: f32, side: isize| {
            ((from * side as f32) as isize - 1).max(0)..((to * side as f32) as isize + 2).min(side)
        };
        let cells = span(top, bottom, height).flat_map(|y| span(left, right, width).map(move |x| (x, y)));
        let at = |x: isize, y: isize| (y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as usize;
        let matched = |[dx, dy]: [isize; 2]| {
            correlation(cells.clone().map(|(x, y)| (before[at(x, y)], after[at(x + dx, y + dy)])))
        };
        let shifts = (-REACH..=REACH).flat_map(|dy| (-REACH..=REACH).map(move |dx| [dx, dy]));
        let best = shifts.map(|shift| (matched(shift), shift)).max_by(|a, b| a.0.total_cmp(&b.0));
        let (peak, [dx, dy]) = best.expect("there are shifts");
        // The top of the parabola through the peak and its neighbours.
        let nudge = |[less, more]: [f32; 2]| {
            (0.5 * (more - less) / (2.0 * peak - less - more).max(1e-6)).clamp(-0.5, 0.5)
        };
        let x = dx as f32 + nudge([[dx - 1, dy], [dx + 1, dy]].map(matched));
        x.hypot(dy as f32 + nudge([[dx, dy - 1], [dx, dy + 1]].map(matched)))
    };
    frame.sights.iter().filter(|sight| sight.kind.is_some()).map(|sight| of(sight.edges)).collect()
}
