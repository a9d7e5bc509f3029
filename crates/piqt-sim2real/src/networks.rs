//! The generator's and the critic's layers. Each image is `[batch, height, width, 3]`.

use anyhow::{Result, ensure};
use burn::module::{Module, Param};
use burn::tensor::activation::{leaky_relu, relu};
use burn::tensor::{Device, Tensor};
use piqt_core::Stream;
use piqt_kernels::{Input, Kernels, Map};
use piqt_model::{LayerConfig, Pass, Plan, Stack};

use crate::frames::Colours;

/// The side in pixels of a cell of the coarsest maps, and of the detector's.
pub const CELL: usize = 4;
const MAX_SIDE: usize = 1024;
const WIDTH: usize = 32;

/// A convolution and a ReLU that keep the map's size, or with a kernel of 4 halve it.
pub fn conv(channels: usize, kernel: usize) -> LayerConfig {
    let (stride, pad) = (Some(if kernel == 4 { 2 } else { 1 }), Some((kernel - 1) / 2));
    LayerConfig { conv: Some(channels), kernel: Some(kernel), stride, pad, ..Default::default() }
}

pub fn linear(layer: LayerConfig) -> LayerConfig {
    LayerConfig { relu: Some(false), ..layer }
}

pub fn run(stack: &Stack, x: Tensor<4>) -> Tensor<4> {
    stack.forward(Input::Maps(x), &mut Pass::inference(Kernels::Tuned))
}

pub fn check_size(size: [usize; 2]) -> Result<()> {
    ensure!(
        size.iter().all(|side| (16..=MAX_SIDE).contains(side) && side.is_multiple_of(CELL)),
        "env.image is {size:?}, but a generator's sides are multiples of {CELL} from 16 to {MAX_SIDE}"
    );
    Ok(())
}

/// Makes the parts of networks for one size of image.
pub struct Maker<'a> {
    size: [usize; 2],
    /// Without one the weights are zero, to be overwritten.
    rng: Option<&'a mut Stream>,
    device: Device,
}

impl<'a> Maker<'a> {
    pub fn new(size: [usize; 2], rng: Option<&'a mut Stream>, device: &Device) -> Result<Self> {
        check_size(size)?;
        Ok(Self { size, rng, device: device.clone() })
    }

    /// `scale` is the side of an input cell in pixels.
    fn map(&self, scale: usize, channels: usize) -> Map {
        Map::new([self.size[0] / scale, self.size[1] / scale, channels])
    }

    pub fn stack(&mut self, scale: usize, channels: usize, layers: &[LayerConfig]) -> Stack {
        let plan = Plan::new("", self.map(scale, channels), layers).expect("the image's size is checked");
        Stack::new(&plan, 1e-5, self.rng.as_deref_mut(), &self.device)
    }

    fn colour(&self, values: [f32; 3]) -> Param<Tensor<4>> {
        Param::from_tensor(Tensor::from_data([[[values]]], &self.device))
    }

    /// A vector for each cell. The camera is fixed, so the table's grain and the lens's dark corners keep their places.
    fn places(&self) -> Param<Tensor<4>> {
        Param::from_tensor(Tensor::zeros(self.map(CELL, WIDTH).batch(1), &self.device))
    }
}

/// A small U-Net that gives the change to an image.
#[derive(Module, Debug)]
pub struct Painter {
    /// On each colour of the image itself.
    gain: Param<Tensor<4>>,
    offset: Param<Tensor<4>>,
    fine: Stack,
    coarse: Stack,
    places: Param<Tensor<4>>,
    middle: Stack,
    out: Stack,
    /// The logarithm of each colour's sensor noise, in tenths. No function of the image could supply that.
    grain: Param<Tensor<4>>,
}

/// Spreads each cell's channels over four cells.
fn doubled(x: Tensor<4>) -> Tensor<4> {
    let [batch, height, width, channels] = x.dims();
    let rows = x.reshape([batch * height, width, 2, channels / 2]).swap_dims(1, 2);
    rows.reshape([batch, 2 * height, 2 * width, channels / 4])
}

impl Painter {
    /// It starts by giving images of the colours `from` those of `to`, so that no critic wins before it has begun.
    pub fn new(maker: &mut Maker, from: Colours, to: Colours) -> Self {
        let gain = [0, 1, 2].map(|colour| (to.spread[colour] / from.spread[colour]).clamp(0.5, 2.0));
        let offset = [0, 1, 2].map(|colour| to.mean[colour] - gain[colour] * from.mean[colour]);
        Self {
            gain: maker.colour(gain),
            offset: maker.colour(offset),
            fine: maker.stack(1, 3, &[conv(WIDTH, 4)]),
            coarse: maker.stack(2, WIDTH, &[linear(conv(WIDTH, 4))]),
            places: maker.places(),
            middle: maker.stack(CELL, WIDTH, &[conv(WIDTH, 3), conv(WIDTH, 3), linear(conv(4 * WIDTH, 1))]),
            out: maker.stack(2, WIDTH, &[conv(WIDTH, 1), linear(conv(4 * 3, 3))]),
            grain: maker.colour([-0.35; 3]),
        }
    }

    pub fn paint(&self, images: Tensor<4>) -> Tensor<4> {
        let fine = run(&self.fine, images.clone());
        let coarse = relu(run(&self.coarse, fine.clone()) + self.places.val());
        images * self.gain.val()
            + self.offset.val()
            + doubled(run(&self.out, fine + doubled(run(&self.middle, coarse))))
    }

    /// What to add to painted images, from `noise` of unit variance.
    pub fn grain(&self, noise: Tensor<4>) -> Tensor<4> {
        noise * (self.grain.val() * 10.0).exp()
    }
}

/// A discriminator that judges each patch of an image: 1 for genuine, 0 for painted.
#[derive(Module, Debug)]
pub struct Critic {
    layers: Vec<Stack>,
    places: Param<Tensor<4>>,
}

impl Critic {
    pub fn new(maker: &mut Maker) -> Self {
        let layers = [
            (1, 3, conv(WIDTH / 2, 4)),
            (2, WIDTH / 2, conv(WIDTH, 4)),
            (CELL, WIDTH, conv(2 * WIDTH, 4)),
            (CELL, 2 * WIDTH, conv(1, 3)),
        ];
        let layers = layers.map(|(scale, channels, layer)| maker.stack(scale, channels, &[linear(layer)]));
        Self { layers: layers.into(), places: maker.places() }
    }

    /// The least-squares loss of calling the images `label`. With plain ReLUs, a critic that is sure gives no gradient.
    pub fn loss(&self, images: Tensor<4>, label: f32) -> Tensor<1> {
        let next = |layer: usize, x| run(&self.layers[layer], leaky_relu(x, 0.2));
        (next(3, next(2, next(1, run(&self.layers[0], images)) + self.places.val())) - label).square().mean()
    }
}
