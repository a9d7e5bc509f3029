//! The one matrix product behind every convolution, dense layer and gradient.
//!
//! The left matrix is read through two tables, `a[rows[i] + depth[k]]`. With output cells as rows
//! and kernel taps as depth that is a convolution, with no patch matrix ever built; with the two
//! swapped it is the weight's gradient.

use pulp::Simd;

use super::simd::first_lanes;

/// Increasing positions in a buffer.
pub(super) struct Offsets(Vec<usize>);

impl Offsets {
    /// Every point of a grid whose axes are `(count, stride)`, outermost first.
    pub fn grid(axes: &[(usize, usize)]) -> Self {
        let mut offsets = Vec::with_capacity(axes.iter().map(|axis| axis.0).product());
        offsets.push(0);
        for &(count, stride) in axes.iter().rev() {
            let inner = offsets.len();
            // The product's bounds checks look at the last offset alone.
            assert!(count == 1 || count > 1 && stride > offsets[inner - 1], "a grid's axes must not overlap");
            if inner == 1 {
                offsets.extend((1..count).map(|i| i * stride));
                continue;
            }
            for i in 1..count {
                offsets.extend_from_within(..inner);
                offsets[i * inner..].iter_mut().for_each(|offset| *offset += i * stride);
            }
        }
        Self(offsets)
    }

    /// Becomes the positions of the values that are not zero, and always the first position.
    pub fn set_to_nonzero(&mut self, values: &[f32]) {
        self.0.resize(values.len(), 0);
        let mut count = 1;
        for (position, value) in values.iter().enumerate().skip(1) {
            // Written either way, since a branch here cannot be predicted.
            self.0[count] = position;
            count += usize::from(value.to_bits() != 0);
        }
        self.0.truncate(count);
    }

    pub fn all(&self) -> Positions<'_> {
        Positions(&self.0)
    }

    pub fn range(&self, range: std::ops::Range<usize>) -> Positions<'_> {
        Positions(&self.0[range])
    }
}

/// A run of [`Offsets`], so still increasing.
#[derive(Clone, Copy)]
pub(super) struct Positions<'a>(&'a [usize]);

impl Positions<'_> {
    fn last(&self) -> usize {
        self.0[self.0.len() - 1]
    }
}

/// What becomes of each sum.
#[derive(Clone, Copy)]
pub(super) enum Finish<'a> {
    Store,
    /// Adds to the output. Output rows may overlap.
    Accumulate,
    Activate {
        bias: &'a [f32],
        relu: bool,
    },
}

/// Where the right matrix's row for step `k` of the sum starts, given its stride.
#[derive(Clone, Copy)]
pub(super) enum Rows {
    /// At `k * stride`.
    InOrder(usize),
    /// At `depth[k] * stride`, so that a shorter table leaves terms out.
    AtDepth(usize),
}

impl Rows {
    /// The factors on `k` and on `depth[k]`.
    #[inline(always)]
    fn strides(self) -> (usize, usize) {
        match self {
            Self::InOrder(stride) => (stride, 0),
            Self::AtDepth(stride) => (0, stride),
        }
    }
}

/// `out[out_rows[i] + j] = Σ_k a[rows[i] + depth[k]] · b[b_rows[k] + j]` for `j < columns`.
pub(super) struct Product<'a> {
    pub a: &'a [f32],
    pub rows: Positions<'a>,
    pub depth: Positions<'a>,
    pub b: &'a [f32],
    pub b_rows: Rows,
    pub columns: usize,
    pub out_rows: Positions<'a>,
    pub finish: Finish<'a>,
}

#[allow(unsafe_code)]
impl Product<'_> {
    pub fn run(&self, out: &mut [f32]) {
        assert_eq!(self.rows.0.len(), self.out_rows.0.len());
        assert!(self.rows.last() + self.depth.last() < self.a.len());
        let (step, jump) = self.b_rows.strides();
        assert!((self.depth.0.len() - 1) * step + self.depth.last() * jump + self.columns <= self.b.len());
        assert!(self.out_rows.last() + self.columns <= out.len());
        if let Finish::Activate { bias, .. } = self.finish {
            assert!(self.columns <= bias.len());
        }
        // SAFETY: the assertions above are `panels`' conditions.
        vectorized!(|simd| unsafe { self.panels(simd, out.as_mut_ptr()) })
    }

    /// Covers the columns with the widest tiles that fit the registers.
    ///
    /// # Safety
    /// Every position that the formula on [`Product`] names lies inside its buffer.
    #[inline(always)]
    unsafe fn panels<S: Simd>(&self, simd: S, out: *mut f32) {
        let mut column = 0;
        // Tiles of six rows are the fastest, unless many of those rows would be idle.
        let sixes = self.rows.0.len().is_multiple_of(6) || self.rows.0.len() > 32;
        while column < self.columns {
            let left = self.columns - column;
            macro_rules! tile {
                ($tall:literal, $wide:literal) => {
                    if left < $wide * S::F32_LANES {
                        self.panel::<S, $tall, $wide, true>(simd, out, column)
                    } else {
                        self.panel::<S, $tall, $wide, false>(simd, out, column)
                    }
                };
            }
            // SAFETY: each arm takes no more vectors than are left, and masks a partial one.
            column += unsafe {
                match (left.div_ceil(S::F32_LANES), S::REGISTER_COUNT >= 32) {
                    (1, _) => tile!(8, 1),
                    // Four by three needs all 16 registers, and the compiler then keeps a sum in memory.
                    (_, false) if !sixes => tile!(4, 2),
                    (_, false) => tile!(6, 2),
                    // Three vectors go together, since a tile of one waits on its loads.
                    (3, true) if !sixes => tile!(4, 3),
                    (3, true) => tile!(6, 3),
                    (4 | 6.., true) if sixes => tile!(6, 4),
                    (_, true) => tile!(8, 2),
                }
            };
        }
    }

    /// Computes `WIDE` vectors of columns, `TALL` rows at a time in registers, and returns how many
    /// columns that was. `MASKED` says that the last vector is partial.
    ///
    /// # Safety
    /// As for `panels`, and the columns exist, but for the rest of a `MASKED` vector.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Indices into several register arrays at once.
    unsafe fn panel<S: Simd, const TALL: usize, const WIDE: usize, const MASKED: bool>(
        &self,
        simd: S,
        out: *mut f32,
        column: usize,
    ) -> usize {
        let (lanes, zero) = (S::F32_LANES, simd.splat_f32s(0.0));
        let mask = first_lanes(simd, self.columns % lanes);
        macro_rules! load {
            ($j:expr, $at:expr) => {
                if MASKED && $j == WIDE - 1 {
                    simd.mask_load_ptr_f32s(mask, $at)
                } else {
                    $at.cast::<S::f32s>().read_unaligned()
                }
            };
        }
        // SAFETY: rows past the last repeat it and are not stored, so the caller's bounds hold.
        unsafe {
            for (rows, out_rows) in self.rows.0.chunks(TALL).zip(self.out_rows.0.chunks(TALL)) {
                let mut a = [self.a.as_ptr(); TALL];
                for i in 0..TALL {
                    a[i] = a[i].add(rows[i.min(rows.len() - 1)]);
                }
                let mut sums = [[zero; WIDE]; TALL];
                if let Finish::Activate { bias, .. } = self.finish {
                    for j in 0..WIDE {
                        sums[0][j] = load!(j, bias.as_ptr().add(column + j * lanes));
                    }
                    sums = [sums[0]; TALL];
                }
                let (mut b, (step, jump)) = (self.b.as_ptr().add(column), self.b_rows.strides());
                for &k in self.depth.0 {
                    let mut weights = [zero; WIDE];
                    for j in 0..WIDE {
                        weights[j] = load!(j, b.add(k * jump + j * lanes));
                    }
                    for i in 0..TALL {
                        let value = simd.splat_f32s(*a[i].add(k));
                        for j in 0..WIDE {
                            sums[i][j] = simd.mul_add_e_f32s(value, weights[j], sums[i][j]);
                        }
                    }
                    b = b.wrapping_add(step);
                }
                macro_rules! store {
                    (|$sum:ident, $j:ident, $at:ident| $value:expr) => {
                        for i in 0..TALL {
                            if let Some(&row) = out_rows.get(i) {
                                for $j in 0..WIDE {
                                    let ($sum, $at) = (sums[i][$j], out.add(row + column + $j * lanes));
                                    if MASKED && $j == WIDE - 1 {
                                        simd.mask_store_ptr_f32s(mask, $at, $value);
                                    } else {
                                        $at.cast::<S::f32s>().write_unaligned($value);
                                    }
                                }
                            }
                        }
                    };
                }
                match self.finish {
                    Finish::Accumulate => store!(|sum, j, at| simd.add_f32s(sum, load!(j, at))),
                    Finish::Activate { relu: true, .. } => store!(|sum, j, at| simd.max_f32s(zero, sum)),
                    _ => store!(|sum, j, at| sum),
                }
            }
        }
        WIDE * lanes
    }
}
