//! The instruction set, chosen once at run time, and a vector type to write kernels with.

use std::hint::black_box;
use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

use pulp::{Arch, MemMask, Simd};

/// The widest set that the processor has. `PIQT_SIMD` names a narrower one, so that one machine
/// can check them all.
pub(super) static ARCH: LazyLock<Arch> = LazyLock::new(|| match std::env::var("PIQT_SIMD").as_deref() {
    Ok("scalar") => Arch::Scalar,
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    _ => Arch::new(),
});

/// The name of the CPU path in use, such as `simd-avx2`.
pub fn instruction_set() -> &'static str {
    match *ARCH {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => "simd-avx512",
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => "simd-avx2",
        #[cfg(target_arch = "aarch64")]
        Arch::Neon(_) => "simd-neon",
        _ => "simd-scalar",
    }
}

/// Compiles `$body` once for each instruction set and runs the chosen one. Whatever it calls must
/// be inlined into it, or that code loses the instruction set.
macro_rules! vectorized {
    (|$simd:ident| $body:expr) => {
        match *$crate::cpu::simd::ARCH {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(set) => vectorized!(@with set, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(set) => vectorized!(@with set, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(set) => vectorized!(@with set, $simd, $body),
            _ => vectorized!(@with pulp::Scalar, $simd, $body),
        }
    };
    (@with $set:expr, $simd:ident, $body:expr) => {{
        let $simd = $set;
        $crate::cpu::simd::with_set($simd, #[inline(always)] || $body)
    }};
}

/// The bound makes the closure itself `FnOnce`. Any other kind is called through a shim that is
/// not inlined, which turns every vector instruction into a function call.
#[inline(always)]
pub(super) fn with_set<T>(simd: impl Simd, body: impl FnOnce() -> T) -> T {
    simd.vectorize(body)
}

/// Runs `$body` for each vector's worth of `0..$len`, with `$at` its range. The last may be short;
/// the body is compiled twice so that the full ones need no mask.
macro_rules! for_lanes {
    ($S:ty, $at:ident in $len:expr => $body:block) => {{
        let (len, lanes) = ($len, <$S>::F32_LANES);
        for vector in 0..len / lanes {
            let $at = $crate::cpu::simd::Span { start: vector * lanes, len: lanes };
            $body
        }
        if len % lanes > 0 {
            let $at = $crate::cpu::simd::Span { start: len - len % lanes, len: len % lanes };
            $body
        }
    }};
}

/// Up to one vector's worth of a row.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: usize,
    pub len: usize,
}

/// Selects the first `len` lanes. Made this way it takes the processor's own masked moves, where
/// pulp's partial loads and stores make a function call.
#[inline(always)]
pub(super) fn first_lanes<S: Simd>(simd: S, len: usize) -> MemMask<S::m32s> {
    MemMask::new(simd.mask_between_m32s(0, len as u32).mask())
}

/// A vector of f32 with arithmetic operators.
#[derive(Clone, Copy)]
pub(super) struct Lanes<S: Simd>(pub S, pub S::f32s);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    /// Lanes past the span are zero.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn load(simd: S, row: &[f32], at: Span) -> Self {
        let values = &row[at.start..][..at.len];
        Self(
            simd,
            if at.len == S::F32_LANES {
                S::as_simd_f32s(values).0[0]
            } else {
                // SAFETY: the mask selects only what `values` holds.
                unsafe { simd.mask_load_ptr_f32s(first_lanes(simd, at.len), values.as_ptr()) }
            },
        )
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn store(self, row: &mut [f32], at: Span) {
        let values = &mut row[at.start..][..at.len];
        if at.len == S::F32_LANES {
            S::as_mut_simd_f32s(values).0[0] = self.1;
        } else {
            // SAFETY: the mask selects only what `values` holds.
            unsafe { self.0.mask_store_ptr_f32s(first_lanes(self.0, at.len), values.as_mut_ptr(), self.1) };
        }
    }

    #[inline(always)]
    pub fn add_to(self, row: &mut [f32], at: Span) {
        (self + Self::load(self.0, row, at)).store(row, at);
    }

    /// Zeroes the lanes past the span.
    #[inline(always)]
    pub fn within(self, at: Span) -> Self {
        if at.len == S::F32_LANES {
            return self;
        }
        let inside = first_lanes(self.0, at.len).mask();
        Self(self.0, self.0.select_f32s(inside, self.1, self.0.splat_f32s(0.0)))
    }

    /// `self * factor + term`, fused where the processor can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, term.1))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0, self.0.max_f32s(self.1, other.1))
    }

    /// With zero as the first operand, x86 keeps a NaN, so that a broken network shows.
    #[inline(always)]
    pub fn relu_if(self, relu: bool) -> Self {
        if relu { Self::splat(self.0, 0.0).max(self) } else { self }
    }

    /// `self` where `a == b`, else zero.
    #[inline(always)]
    pub fn where_equal(self, a: Self, b: Self) -> Self {
        Self(self.0, self.0.select_f32s(self.0.equal_f32s(a.1, b.1), self.1, self.0.splat_f32s(0.0)))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// `e^self` for `self <= 0`. It stops at e^-30, which keeps products clear of subnormal numbers.
    #[inline(always)]
    pub fn exp_negative(self) -> Self {
        let simd = self.0;
        let x = Self::splat(simd, -30.0).max(self);
        // Adding this rounds to an integer, and leaves that plus the exponent bias in the low bits.
        let rounder = Self::splat(simd, 12_582_912.0 + 127.0);
        let rounded = x.mul_add(Self::splat(simd, std::f32::consts::LOG2_E), rounder);
        let rest = (rounded - rounder).mul_add(Self::splat(simd, -std::f32::consts::LN_2), x);
        let mut series = Self::splat(simd, 1.0 / 720.0);
        for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            series = series.mul_add(rest, Self::splat(simd, coefficient));
        }
        let power = simd.mul_u32s(simd.transmute_u32s_f32s(rounded.1), simd.splat_u32s(1 << 23));
        series * Self(simd, simd.transmute_f32s_u32s(power))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $instruction:ident),*) => {$(
        impl<S: Simd> $name for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }
        impl<S: Simd> $name<f32> for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(self.0, other))
            }
        }
    )*};
}
operators!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

/// Keeps one core's multiply-add units full for `rounds` rounds, and returns how many
/// multiply-adds that was. Timing it gives the machine's peak.
pub fn multiply_add_burst(rounds: usize) -> usize {
    vectorized!(|simd| burst(simd, rounds))
}

#[inline(always)]
fn burst<S: Simd>(simd: S, rounds: usize) -> usize {
    const CHAINS: usize = 12;
    let (factor, term) = (Lanes::splat(simd, black_box(0.5)), Lanes::splat(simd, black_box(1.0)));
    let mut chains = black_box([term; CHAINS]);
    for _ in 0..rounds {
        for chain in &mut chains {
            *chain = chain.mul_add(factor, term);
        }
    }
    black_box(chains);
    rounds * CHAINS * S::F32_LANES
}
