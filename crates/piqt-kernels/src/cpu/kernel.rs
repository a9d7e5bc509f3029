//! One layer, made ready to run on any number of maps on the calling thread. Training's layers
//! and the fused CEM op both run these.

use std::sync::OnceLock;

use super::conv::{Direct, bias_gradient, transpose};
use super::memory::Scratch;
use super::pool::Pool;
use super::soft_argmax::SoftArgmax;
use super::winograd::Winograd;
use super::{dense, norm};
use crate::op::{Conv, Map, Op};

/// A layer's input. Bytes are pixels, which stand for `byte / 255`.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Floats(&'a [f32]),
    Bytes(&'a [u8]),
}

impl<'a> Source<'a> {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Floats(x) => x.len(),
            Self::Bytes(x) => x.len(),
        }
    }

    /// Up to `len` values from `start`.
    pub(super) fn part(self, start: usize, len: usize) -> Self {
        let range = start..self.len().min(start + len);
        match self {
            Self::Floats(x) => Self::Floats(&x[range]),
            Self::Bytes(x) => Self::Bytes(&x[range]),
        }
    }

    pub(super) fn chunks(self, len: usize) -> impl Iterator<Item = Self> {
        (0..self.len()).step_by(len).map(move |start| self.part(start, len))
    }

    pub(super) fn copy_to(self, out: &mut [f32]) {
        vectorized!(|_simd| self.convert(out))
    }

    /// `copy_to`, for code that is already vectorized.
    #[inline(always)]
    pub(super) fn convert(self, out: &mut [f32]) {
        match self {
            Self::Floats(x) => out.copy_from_slice(x),
            Self::Bytes(x) => {
                for (out, &byte) in out.iter_mut().zip(x) {
                    *out = f32::from(byte) * (1.0 / 255.0);
                }
            }
        }
    }

    fn floats(self) -> &'a [f32] {
        match self {
            Self::Floats(x) => x,
            Self::Bytes(_) => unreachable!("only a convolution is given bytes"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Op(Op),
    /// Each map's mean of every channel, then its variance.
    Moments,
}

impl Kind {
    pub fn output(self, input: Map) -> Map {
        match self {
            Self::Op(op) => op.output(input),
            Self::Moments => Map::vector(2 * input.channels),
        }
    }
}

/// Where a backward pass adds its results. `input` starts zeroed, and may be empty for a
/// convolution whose input needs no gradient. Under Winograd's method, `weight` is the transformed one.
pub(super) struct Gradients<'a> {
    pub input: &'a mut [f32],
    pub weight: &'a mut [f32],
    pub bias: &'a mut [f32],
}

enum Method {
    /// `winograd` says that it pays; its weights, like the transposed ones, are made on first use.
    Conv {
        conv: Conv,
        direct: Direct,
        winograd: bool,
    },
    Pool(Pool),
    Norm {
        epsilon: Option<f32>,
    },
    SoftArgmax(SoftArgmax),
    Moments,
}

/// Runs `kernels` in a row, with what lies between them in scratch memory.
pub(super) fn chain(kernels: &[Kernel], x: Source, y: &mut [f32]) {
    let Some((last, kernels)) = kernels.split_last() else { return x.copy_to(y) };
    let (maps, mut held) = (y.len() / last.output.values(), None::<Scratch>);
    for kernel in kernels {
        let mut next = Scratch::new(maps * kernel.output.values());
        kernel.forward(held.as_deref().map_or(x, Source::Floats), &mut next);
        held = Some(next);
    }
    last.forward(held.as_deref().map_or(x, Source::Floats), y);
}

pub(crate) struct Kernel<'a> {
    pub(super) input: Map,
    pub(super) output: Map,
    pub(super) weight: &'a [f32],
    pub(super) bias: &'a [f32],
    /// Roughly how long one map takes, in multiply-adds.
    pub(super) cost: usize,
    /// Whether maps that follow one another tend to be zero in the same places.
    pub(super) shared_zeros: bool,
    relu: bool,
    method: Method,
    forward: OnceLock<Winograd>,
    reversed: OnceLock<Winograd>,
    transposed: OnceLock<Vec<f32>>,
}

impl<'a> Kernel<'a> {
    /// `parameters` are the weight and the bias, and `maps` is how many the kernel will see in all.
    pub fn new(kind: Kind, relu: bool, input: Map, [weight, bias]: [&'a [f32]; 2], maps: usize) -> Self {
        let output = kind.output(input);
        let method = match kind {
            Kind::Op(Op::Conv(conv)) => Method::Conv {
                conv,
                direct: Direct::new(conv, input, maps),
                winograd: Winograd::pays(conv, input, maps),
            },
            Kind::Op(Op::Pool { size, stride }) => Method::Pool(Pool { size, stride, input, output }),
            Kind::Op(Op::Affine) => Method::Norm { epsilon: None },
            Kind::Op(Op::LayerNorm { epsilon }) => Method::Norm { epsilon: Some(epsilon) },
            Kind::Op(Op::SoftArgmax { peak }) => Method::SoftArgmax(SoftArgmax::new(input, peak)),
            Kind::Moments => Method::Moments,
        };
        let cost = 16 * input.values() + if let Kind::Op(op) = kind { op.multiply_adds(input) } else { 0 };
        let (forward, reversed, transposed) = Default::default();
        Self {
            input,
            output,
            weight,
            bias,
            cost,
            shared_zeros: false,
            relu,
            method,
            forward,
            reversed,
            transposed,
        }
    }

    /// The transformed convolution, if that is what runs on an input like `x`.
    pub(super) fn winograd(&self, x: Source) -> Option<&Winograd> {
        let (Method::Conv { conv, winograd: true, .. }, Source::Floats(_)) = (&self.method, x) else {
            return None;
        };
        Some(self.forward.get_or_init(|| Winograd::new(*conv, self.input, self.weight)))
    }

    pub(super) fn forward(&self, x: Source, y: &mut [f32]) {
        let (weight, bias, relu) = (self.weight, self.bias, self.relu);
        let dense =
            |conv: &Conv| matches!(x, Source::Floats(_)) && *conv == Conv::dense(self.input, conv.channels);
        match &self.method {
            Method::Conv { conv, .. } if dense(conv) && conv.channels == 1 => {
                vectorized!(|simd| dense::one_output(simd, x.floats(), weight, bias[0], relu, y))
            }
            Method::Conv { conv, .. } if dense(conv) && self.shared_zeros => {
                dense::skipping_zeros(x.floats(), weight, bias, relu, y)
            }
            Method::Conv { direct, .. } => match self.winograd(x) {
                Some(winograd) => winograd.forward(x.floats(), Some(bias), relu, y),
                None => direct.forward(x, weight, bias, relu, y),
            },
            Method::Norm { epsilon } => {
                vectorized!(|simd| norm::forward(simd, x.floats(), *epsilon, [weight, bias], relu, y))
            }
            Method::Pool(pool) => {
                self.each_map(x, y, |x, y| vectorized!(|simd| pool.forward(simd, x, relu, y)))
            }
            Method::SoftArgmax(op) => {
                self.each_map(x, y, |x, y| vectorized!(|simd| op.forward(simd, x, relu, y)))
            }
            Method::Moments => self.each_map(x, y, |x, y| vectorized!(|simd| norm::moments(simd, x, y))),
        }
    }

    fn each_map(&self, x: Source, y: &mut [f32], work: impl Fn(&[f32], &mut [f32])) {
        for (x, y) in
            x.floats().chunks_exact(self.input.values()).zip(y.chunks_exact_mut(self.output.values()))
        {
            work(x, y);
        }
    }

    pub(super) fn backward(&self, x: Source, y: &[f32], dy: &[f32], out: Gradients) {
        let through_relu = self.relu.then(|| {
            let mut passed = Scratch::new(dy.len());
            vectorized!(|_simd| {
                for ((passed, &y), &dy) in passed.iter_mut().zip(y).zip(dy) {
                    *passed = if y > 0.0 { dy } else { 0.0 };
                }
            });
            passed
        });
        let dy = through_relu.as_deref().unwrap_or(dy);
        match &self.method {
            Method::Conv { conv, direct, winograd } => {
                bias_gradient(dy, out.bias);
                match self.winograd(x) {
                    Some(winograd) => winograd.weight_gradient(x.floats(), dy, out.weight),
                    None => direct.weight_gradient(x, dy, out.weight),
                }
                if out.input.is_empty() {
                } else if *winograd {
                    let reversed =
                        self.reversed.get_or_init(|| Winograd::reversed(*conv, self.input, self.weight));
                    reversed.forward(dy, None, false, out.input);
                } else {
                    direct.input_gradient(
                        dy,
                        self.transposed.get_or_init(|| transpose(self.weight, conv.channels)),
                        out.input,
                    );
                }
            }
            Method::Norm { epsilon } => {
                vectorized!(|simd| norm::backward(simd, x.floats(), *epsilon, self.weight, dy, out))
            }
            Method::Pool(pool) => self.each_gradient(x, y, dy, out, |x, y, dy, dx| {
                vectorized!(|simd| pool.backward(simd, x, y, dy, dx))
            }),
            Method::SoftArgmax(op) => self.each_gradient(x, y, dy, out, |x, _, dy, dx| {
                vectorized!(|simd| op.backward(simd, x, dy, dx))
            }),
            Method::Moments => self.each_gradient(x, y, dy, out, |x, y, dy, dx| {
                vectorized!(|simd| norm::moments_backward(simd, x, y, dy, dx))
            }),
        }
    }

    fn each_gradient(
        &self,
        x: Source,
        y: &[f32],
        dy: &[f32],
        out: Gradients,
        work: impl Fn(&[f32], &[f32], &[f32], &mut [f32]),
    ) {
        let inputs =
            x.floats().chunks_exact(self.input.values()).zip(out.input.chunks_exact_mut(self.input.values()));
        for ((x, dx), (y, dy)) in
            inputs.zip(y.chunks_exact(self.output.values()).zip(dy.chunks_exact(self.output.values())))
        {
            work(x, y, dy, dx);
        }
    }
}
