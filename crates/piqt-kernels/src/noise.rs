//! Counter-based Gaussian noise. The GPU kernels compute the same function, so a search gives the
//! same candidates on every device and can be compared with the reference.

/// Odd multipliers of the integer hash.
pub(crate) const MIX: [u32; 2] = [0x7feb_352d, 0x846c_a68b];

/// Giles's polynomials for the inverse error function ("Approximating the erfinv function", 2010),
/// highest power first: in `w - 2.5` where `w < 5`, else in `sqrt(w) - 3`, for `w = -ln(1 - x²)`.
pub(crate) const CENTRE: [f32; 9] = [
    2.810_226_4e-8,
    3.432_739_4e-7,
    -3.523_387_7e-6,
    -4.391_506_5e-6,
    2.185_808_7e-4,
    -1.253_725e-3,
    -4.177_681_6e-3,
    0.246_640_73,
    1.501_409_4,
];
pub(crate) const TAIL: [f32; 9] = [
    -2.002_142_6e-4,
    1.009_505_6e-4,
    1.349_343_2e-3,
    -3.673_428_4e-3,
    5.739_507_7e-3,
    -7.622_461e-3,
    9.438_870_5e-3,
    1.001_674,
    2.832_976_8,
];

/// A stream of standard normal values, addressed by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Noise {
    pub(crate) key: [u32; 2],
}

impl Noise {
    /// A seed gives the same values on every device.
    pub fn new(seed: u64) -> Self {
        Self { key: [seed as u32, (seed >> 32) as u32] }
    }

    /// The value at `counter`. A search reads its stream in the order
    /// `[state, iteration, sample, action dimension]`.
    ///
    /// It has no branch or library call, so that a loop over it vectorises.
    #[inline(always)]
    pub fn normal(self, counter: u32) -> f32 {
        let bits = mix(mix(counter ^ self.key[0]).wrapping_add(self.key[1]));
        // An odd multiple of 2^-23: exact in f32, and strictly inside (-1, 1).
        let x = ((bits >> 8 | 1) as i32 - (1 << 23)) as f32 / (1 << 23) as f32;
        let w = -ln((1.0 - x) * (1.0 + x));
        let (centre, tail) = (polynomial(&CENTRE, w - 2.5), polynomial(&TAIL, w.abs().sqrt() - 3.0));
        std::f32::consts::SQRT_2 * x * if w < 5.0 { centre } else { tail }
    }
}

#[inline(always)]
fn mix(mut x: u32) -> u32 {
    x = (x ^ x >> 16).wrapping_mul(MIX[0]);
    x = (x ^ x >> 15).wrapping_mul(MIX[1]);
    x ^ x >> 16
}

#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f32; N], x: f32) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, c| sum * x + c)
}

/// The logarithm of a positive, normal number, by the series of atanh on a mantissa near 1.
#[inline(always)]
fn ln(x: f32) -> f32 {
    let exponent = (x.to_bits() as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits((x.to_bits() as i32 - (exponent << 23)) as u32);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(&[2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0], s * s);
    exponent as f32 * std::f32::consts::LN_2 + s * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_standard_normal_and_uncorrelated() {
        let values: Vec<f64> = (0..400_000).map(|i| Noise::new(7).normal(i).into()).collect();
        let mean = |f: &dyn Fn(usize) -> f64| (1..values.len()).map(f).sum::<f64>() / values.len() as f64;
        assert!(mean(&|i| values[i]).abs() < 0.005);
        assert!((mean(&|i| values[i].powi(2)) - 1.0).abs() < 0.01);
        assert!((mean(&|i| values[i].powi(4)) - 3.0).abs() < 0.05);
        assert!((mean(&|i| f64::from(values[i] > 3.0)) - 0.00135).abs() < 0.0002);
        assert!(mean(&|i| values[i] * values[i - 1]).abs() < 0.005);
        assert!(mean(&|i| values[i] * f64::from(Noise::new(8).normal(i as u32))).abs() < 0.005);
    }
}
