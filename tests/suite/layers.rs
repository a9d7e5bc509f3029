//! The tuned layers against Burn's own ops and against finite differences, on random shapes.

use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use piqt_core::Stream;
use piqt_kernels::{Conv, Input, Kernels, Layer, Map, Op, Parameters, Pixels, moments};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::support::{assert_close, gpu, host, random, stream};

#[derive(Clone, Copy, Debug)]
struct Case {
    op: Op,
    relu: bool,
    input: Map,
    batch: usize,
}

/// The input, the weight and the bias, each flat.
type Values = [Tensor<1>; 3];

fn channels(rng: &mut Stream) -> usize {
    *[1, 2, 3, 5, 8, 16, 17, 24, 33, 48, 70].choose(rng).unwrap()
}

impl Case {
    fn draw(rng: &mut Stream, op: impl Fn(&mut Stream) -> Op) -> Self {
        loop {
            let input = Map::new([rng.random_range(1..=13), rng.random_range(1..=13), channels(rng)]);
            let case =
                Self { op: op(rng), relu: rng.random(), input, batch: *[1, 2, 7].choose(rng).unwrap() };
            if case.op.try_output(input).is_some() {
                return case;
            }
        }
    }

    fn weight_shape(&self) -> [usize; 2] {
        if let Op::Conv(conv) = self.op {
            [conv.fan_in(self.input), conv.channels]
        } else {
            [1, self.input.channels]
        }
    }

    fn values(&self, rng: &mut Stream) -> Values {
        let [rows, columns] = self.weight_shape();
        [self.batch * self.input.values(), rows * columns, columns].map(|len| random([len], rng))
    }

    fn layer(&self, weight: Tensor<1>, bias: Tensor<1>) -> Layer {
        let parameters = Parameters { weight: weight.reshape(self.weight_shape()), bias };
        let has_parameters = !matches!(self.op, Op::Pool { .. } | Op::SoftArgmax { .. });
        Layer { op: self.op, relu: self.relu, parameters: has_parameters.then_some(parameters) }
    }

    fn forward(&self, [x, weight, bias]: Values, kernels: Kernels) -> Tensor<4> {
        self.layer(weight, bias).forward(x.reshape(self.input.batch(self.batch)), kernels)
    }

    /// A random weight for each output. It is zero where rounding could decide a ReLU either way.
    fn probe(&self, values: &Values, rng: &mut Stream) -> Tensor<4> {
        let before_relu = Self { relu: false, ..*self }.forward(values.clone(), Kernels::Plain);
        random(before_relu.dims(), rng).mask_fill(before_relu.abs().lower_elem(0.02), 0.0)
    }

    fn check(self, rng: &mut Stream) {
        self.check_on(&Device::flex(), rng);
    }

    fn check_on(self, device: &Device, rng: &mut Stream) {
        let values = self.values(rng);
        let probe = self.probe(&values, rng);
        let [tuned, plain] = both(device, &values, &probe, |values, kernels| self.forward(values, kernels));
        for ((tuned, plain), part) in tuned.iter().zip(&plain).zip(["output", "input", "weight", "bias"]) {
            assert_close(tuned, plain, 3e-4, &format!("{part} of {self:?}"));
        }
    }
}

/// The output, then the gradient of its product with `probe` by each value.
fn differentiate(values: &Values, probe: &Tensor<4>, forward: impl Fn(Values) -> Tensor<4>) -> [Vec<f32>; 4] {
    let tracked = values.clone().map(|value| value.autodiff().require_grad());
    let output = forward(tracked.clone());
    let gradients = (output.clone() * probe.clone()).sum().backward();
    let [x, weight, bias] = tracked.map(|value| value.grad(&gradients).map(host).unwrap_or_default());
    [host(output), x, weight, bias]
}

/// `differentiate` with the tuned kernels on `device`, and with Burn's own on the CPU.
fn both(
    device: &Device,
    values: &Values,
    probe: &Tensor<4>,
    forward: impl Fn(Values, Kernels) -> Tensor<4>,
) -> [[Vec<f32>; 4]; 2] {
    [(Kernels::Tuned, device), (Kernels::Plain, &Device::flex())].map(|(kernels, device)| {
        let values = values.clone().map(|value| value.to_device(device));
        differentiate(&values, &probe.clone().to_device(device), |values| forward(values, kernels))
    })
}

fn convolution(rng: &mut Stream) -> Op {
    let kernel = [rng.random_range(1..=5), rng.random_range(1..=5)];
    let pad = rng.random_range(0..kernel[0].min(kernel[1]));
    Op::Conv(Conv { channels: channels(rng), kernel, stride: rng.random_range(1..=4), pad })
}

fn pool(rng: &mut Stream) -> Op {
    let size = rng.random_range(1..=4);
    Op::Pool { size, stride: rng.random_range(1..=size) }
}

fn smooth_op(rng: &mut Stream) -> Op {
    *[Op::Affine, Op::LayerNorm { epsilon: 0.01 }, Op::SoftArgmax { peak: false }].choose(rng).unwrap()
}

#[test]
fn convolutions_match_burn() {
    let rng = &mut stream(1);
    (0..150).for_each(|_| Case::draw(rng, convolution).check(rng));
}

#[test]
fn convolutions_large_enough_for_winograd_match_burn() {
    let rng = &mut stream(2);
    for (kernel, pad) in [(3, 0), (3, 1), (3, 2), (5, 0), (5, 2)].repeat(3) {
        let [inputs, channels] = [(); 2].map(|()| 16 * rng.random_range(1..=3));
        let input = Map::new([rng.random_range(15..=23), rng.random_range(15..=23), inputs]);
        let op = Op::Conv(Conv { channels, kernel: [kernel; 2], stride: 1, pad });
        Case { op, relu: pad > 0, input, batch: 5 }.check(rng);
    }
}

#[test]
fn pools_norms_and_soft_argmax_match_burn() {
    let rng = &mut stream(3);
    for _ in 0..40 {
        Case::draw(rng, pool).check(rng);
        Case::draw(rng, smooth_op).check(rng);
        Case::draw(rng, |_| Op::SoftArgmax { peak: true }).check(rng);
    }
}

#[test]
fn gradients_match_finite_differences() {
    const STEP: f32 = 0.005;
    let rng = &mut stream(4);
    for op in [convolution, smooth_op].repeat(25) {
        let case = Case { relu: false, ..Case::draw(rng, op) };
        let (values, direction) = (case.values(rng), case.values(rng));
        let probe = case.probe(&values, rng);
        let output_at = |step: f32| {
            let moved = [0, 1, 2].map(|i| values[i].clone() + direction[i].clone() * step);
            case.forward(moved, Kernels::Tuned)
        };
        let measured = host(((output_at(STEP) - output_at(-STEP)) * probe.clone()).sum())[0] / (2.0 * STEP);
        let [_, gradients @ ..] =
            differentiate(&values, &probe, |values| case.forward(values, Kernels::Tuned));
        let terms = gradients.iter().zip(direction.map(host)).flat_map(|(gradient, direction)| {
            gradient.iter().zip(direction).map(|(gradient, direction)| gradient * direction)
        });
        let (slope, squares) =
            terms.fold((0.0, 0.0), |(sum, squares), term| (sum + term, squares + term * term));
        assert!(
            (slope - measured).abs() <= 0.01 * f32::sqrt(squares) + 1e-4,
            "{slope}, not {measured}: {case:?}"
        );
    }
}

fn check_moments(device: &Device, rng: &mut Stream) {
    let case = Case::draw(rng, |_| Op::Affine);
    let (values, probe) = (case.values(rng), random([1, 1, 1, 2 * case.input.channels], rng));
    let [tuned, plain] = both(device, &values, &probe, |[x, ..], kernels| {
        let (mean, variance) = moments(x.reshape(case.input.batch(case.batch)) + 3.0, kernels);
        Tensor::cat(vec![mean, variance], 0).unsqueeze()
    });
    assert_close(&tuned[0], &plain[0], 1e-5, &format!("moments of {case:?}"));
    assert_close(&tuned[1], &plain[1], 1e-4, &format!("gradient of {case:?}"));
}

#[test]
fn batch_norm_moments_match_burn() {
    let rng = &mut stream(5);
    (0..30).for_each(|_| check_moments(&Device::flex(), rng));
}

#[test]
fn layers_on_a_gpu_match_burn() {
    let Some(gpu) = gpu() else { return };
    let rng = &mut stream(10);
    for _ in 0..5 {
        for op in [convolution, pool, smooth_op, |_: &mut Stream| Op::SoftArgmax { peak: true }] {
            Case::draw(rng, op).check_on(&gpu, rng);
        }
        check_moments(&gpu, rng);
    }
    // Products large enough for each of the larger tiles.
    for (inputs, channels, batch) in [(56, 60, 85), (56, 60, 25), (28, 30, 45), (14, 15, 25)] {
        let op = Op::Conv(Conv { channels, kernel: [3, 3], stride: 1, pad: 1 });
        Case { op, relu: true, input: Map::new([19, 21, inputs]), batch }.check_on(&gpu, rng);
    }
}

fn random_pixels(shape: [usize; 4], rng: &mut Stream) -> Arc<Vec<u8>> {
    Arc::new((0..shape.iter().product()).map(|_| rng.random()).collect())
}

#[test]
fn a_convolution_reads_bytes_as_it_reads_floats() {
    let rng = &mut stream(6);
    for _ in 0..40 {
        let case = Case { relu: false, ..Case::draw(rng, convolution) };
        let shape = case.input.batch(case.batch);
        let pixels = Pixels::upload(random_pixels(shape, rng), shape, &Device::flex());
        let values = case.values(rng);
        let probe = case.probe(&values, rng);
        let [tuned, plain] = [Kernels::Tuned, Kernels::Plain].map(|kernels| {
            differentiate(&values, &probe, |[_, weight, bias]| {
                case.layer(weight, bias).forward_pixels(&pixels, kernels)
            })
        });
        tuned
            .iter()
            .zip(&plain)
            .for_each(|(tuned, plain)| assert_close(tuned, plain, 1e-4, &format!("{case:?}")));
    }
}

#[test]
fn layers_chained_in_cache_match_burn() {
    let rng = &mut stream(8);
    for _ in 0..40 {
        let input = Map::new([rng.random_range(8..=30), rng.random_range(8..=30), channels(rng)]);
        let (batch, mut map, mut layers) = (*[1, 9, 50].choose(rng).unwrap(), input, Vec::new());
        while layers.len() < 4 {
            let op = [convolution, pool, smooth_op].choose(rng).unwrap()(rng);
            if let Some(output) = op.try_output(map) {
                let case = Case { op, relu: rng.random(), input: map, batch: 1 };
                let [_, weight, bias] = case.values(rng);
                layers.push(case.layer(weight / (case.weight_shape()[0] as f32).sqrt(), bias));
                map = output;
            }
        }
        let shape = input.batch(batch);
        let pixels = Pixels::upload(random_pixels(shape, rng), shape, &Device::flex());
        let plain = host(Input::Pixels(&pixels).through(&layers, Kernels::Plain));
        let ops: Vec<_> = layers.iter().map(|layer| layer.op).collect();
        for x in [Input::Pixels(&pixels), Input::Maps(pixels.floats())] {
            assert_close(&host(x.through(&layers, Kernels::Tuned)), &plain, 3e-4, &format!("{ops:?}"));
        }
    }
}

#[test]
fn layer_norm_keeps_its_precision_far_from_zero() {
    let case = Case { op: Op::LayerNorm { epsilon: 1e-5 }, relu: false, input: Map::vector(70), batch: 11 };
    let [x, weight, bias] = case.values(&mut stream(9));
    let [near, far] = [0.0, 1000.0]
        .map(|shift| host(case.forward([x.clone() + shift, weight.clone(), bias.clone()], Kernels::Tuned)));
    assert_close(&far, &near, 1e-3, "layer norm");
}

#[test]
fn a_gpu_unpacks_bytes_as_the_cpu_does() {
    let Some(gpu) = gpu() else { return };
    let shape = [3, 5, 7, 3];
    let bytes = random_pixels(shape, &mut stream(7));
    let [got, expected] =
        [gpu, Device::flex()].map(|device| host(Pixels::upload(bytes.clone(), shape, &device).floats()));
    assert_close(&got, &expected, 1e-6, "pixels");
}
