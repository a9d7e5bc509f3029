//! Scratch buffers that each thread reuses, and outputs that are filled in parallel.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

/// A cache line, so that no vector load straddles two.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; 16]);

thread_local! {
    static SPARE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// Working memory with stale contents. It is taken out of the thread's store, not borrowed from
/// it, because a thread that waits for one kernel may pick up another.
pub(super) struct Scratch {
    lines: Vec<Line>,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Self {
        let mut lines = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if lines.len() * 16 < len {
            lines = vec![Line::zeroed(); len.div_ceil(16)];
        }
        Self { lines, len }
    }

    pub fn zeroed(len: usize) -> Self {
        let mut scratch = Self::new(len);
        scratch.fill(0.0);
        scratch
    }
}

impl Deref for Scratch {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Scratch {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Bounded, since a thread may be handed more buffers than it takes.
        SPARE.with_borrow_mut(|spare| {
            if spare.len() < 32 {
                spare.push(std::mem::take(&mut self.lines));
            }
        });
    }
}

/// A vector of `len` values, whose pieces `fill` gets zeroed and in parallel, with its results.
/// Each piece is zeroed by the core that goes on to write it.
#[allow(unsafe_code)]
pub(super) fn fill_pieces<T: Send>(
    len: usize,
    piece: usize,
    fill: impl Fn(usize, &mut [f32]) -> T + Sync,
) -> (Vec<f32>, Vec<T>) {
    let mut values = Vec::with_capacity(len);
    let run = |(index, piece): (usize, &mut [MaybeUninit<f32>])| {
        piece.fill(MaybeUninit::new(0.0));
        // SAFETY: the line above initialised every value.
        fill(index, unsafe { piece.assume_init_mut() })
    };
    let spare = &mut values.spare_capacity_mut()[..len];
    let results = if len <= piece {
        vec![run((0, spare))]
    } else {
        spare.par_chunks_mut(piece).enumerate().map(run).collect()
    };
    // SAFETY: the pieces cover the first `len` values, and `run` initialised each.
    unsafe { values.set_len(len) };
    (values, results)
}
