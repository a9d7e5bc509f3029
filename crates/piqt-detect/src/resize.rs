//! Pillow's bicubic resizing, to the bit. The model's logits move by 0.01 and more if pixels round otherwise.

use piqt_core::outside::Picture;
use rayon::prelude::*;

/// Of the fixed-point weights.
const BITS: u32 = 22;

fn cubic(distance: f64) -> f64 {
    match distance.abs() {
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        _ => 0.0,
    }
}

/// For each new cell of an axis, the first old one that it reads and the weights from there on.
fn taps(from: usize, to: usize) -> Vec<(usize, Vec<i32>)> {
    let step = from as f64 / to as f64;
    let spread = step.max(1.0);
    let tap = |index| {
        let centre = (index as f64 + 0.5) * step;
        let [start, end] = [-2.0, 2.0].map(|reach| from.min((centre + reach * spread + 0.5) as usize));
        let weights = (start..end).map(|old| cubic((old as f64 - centre + 0.5) / spread));
        let total: f64 = weights.clone().sum();
        (start, weights.map(|weight| (weight / total * f64::from(1 << BITS)).round() as i32).collect())
    };
    (0..to).map(tap).collect()
}

fn byte(sum: i32) -> u8 {
    ((sum + (1 << (BITS - 1))) >> BITS).clamp(0, 255) as u8
}

/// An RGB picture as a square of this side.
pub fn resize(Picture { shape, bytes }: &Picture, side: usize) -> Vec<u8> {
    let (columns, line) = (taps(shape.width, side), 3 * side);
    let mut narrowed = vec![0; shape.height * line];
    narrowed.par_chunks_mut(line).zip(bytes.par_chunks(3 * shape.width)).for_each(|(new, old)| {
        for (pixel, (start, weights)) in new.as_chunks_mut().0.iter_mut().zip(&columns) {
            let old = old[3 * start..].as_chunks::<3>().0.iter().zip(weights);
            let add = |sums: [i32; 3], (old, weight): (&[u8; 3], _)| {
                [0, 1, 2].map(|colour| sums[colour] + i32::from(old[colour]) * weight)
            };
            *pixel = old.fold([0; 3], add).map(byte);
        }
    });
    let row = |(start, weights): (usize, Vec<i32>)| {
        let mut sums = vec![0; line];
        for (old, weight) in narrowed.chunks(line).skip(start).zip(weights) {
            sums.iter_mut().zip(old).for_each(|(sum, &old)| *sum += i32::from(old) * weight);
        }
        Vec::from_iter(sums.into_iter().map(byte))
    };
    taps(shape.height, side).into_par_iter().map(row).collect::<Vec<_>>().concat()
}
