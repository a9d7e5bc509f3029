//! A small one-stage detector, which learns from the simulator's labels, and the losses on what it sees.

use burn::module::Module;
use burn::tensor::activation::{log_sigmoid, sigmoid};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::Sight;
use piqt_model::{LayerConfig, Norm, Stack};

use crate::networks::{CELL, Maker, conv, linear, run};

/// With the gripper's. Any further objects share classes.
const MAX_CLASSES: usize = 48;
/// The standard deviation of an object's peak, in cells.
const PEAK: f32 = 0.7;
/// Added to each logit, since most cells are empty.
const PRIOR: f32 = -4.0;

#[derive(Module, Debug)]
pub struct Detector {
    stack: Stack,
    classes: usize,
}

/// For each cell, `[batch, rows, columns, _]`.
#[derive(Clone)]
pub struct Cells {
    /// Logits from the detector, and probabilities in a target.
    classes: Tensor<4>,
    /// From the cell's centre to the box's, then the box's half sides, all in cells.
    boxes: Tensor<4>,
}

impl Detector {
    pub fn new(maker: &mut Maker, kinds: usize) -> Self {
        let classes = MAX_CLASSES.min(kinds + 1);
        let hidden = [conv(16, 4), conv(32, 4), conv(32, 3), conv(32, 3), conv(64, 1)];
        let hidden = hidden.map(|layer| LayerConfig { norm: Some(Norm::Layer), ..layer });
        Self { stack: maker.stack(1, 3, &[&hidden[..], &[linear(conv(classes + 4, 1))]].concat()), classes }
    }

    pub fn see(&self, images: Tensor<4>) -> Cells {
        let all = run(&self.stack, images);
        Cells {
            classes: all.clone().narrow(3, 0, self.classes) + PRIOR,
            boxes: all.narrow(3, self.classes, 4),
        }
    }

    /// The target for frames of this size with these things in them. A cell takes the nearest one's box.
    pub fn target(&self, frames: &[&[Sight]], size: [usize; 2], device: &Device) -> Cells {
        let ([rows, columns], count) = (size.map(|side| side / CELL), self.classes);
        let [mut classes, mut boxes] =
            [count, 4].map(|width| vec![0.0; frames.len() * rows * columns * width]);
        for (cell, (classes, own)) in classes.chunks_mut(count).zip(boxes.chunks_mut(4)).enumerate() {
            let (row, column, mut nearest) = (cell / columns % rows, cell % columns, 0.0_f32);
            for &Sight { kind, edges: [left, top, right, bottom] } in frames[cell / (rows * columns)] {
                let x = left.midpoint(right) * columns as f32 - column as f32 - 0.5;
                let y = top.midpoint(bottom) * rows as f32 - row as f32 - 0.5;
                if x.hypot(y) > 4.0 * PEAK {
                    continue;
                }
                let peak = (-(x * x + y * y) / (2.0 * PEAK * PEAK)).exp();
                let class = &mut classes[kind.map_or(0, |kind| 1 + kind % (count - 1))];
                *class = peak.max(*class);
                if peak > nearest {
                    nearest = peak;
                    own.copy_from_slice(&[
                        x,
                        y,
                        (right - left) * columns as f32 / 2.0,
                        (bottom - top) * rows as f32 / 2.0,
                    ]);
                }
            }
        }
        let [classes, boxes] = [(classes, count), (boxes, 4)].map(|(values, width)| {
            Tensor::from_data(TensorData::new::<f32, _>(values, [frames.len(), rows, columns, width]), device)
        });
        Cells { classes, boxes }
    }
}

impl Cells {
    /// What the detector saw, as a target for what it sees in another image.
    pub fn as_target(&self) -> Self {
        Self {
            classes: sigmoid(self.classes.clone().without_autodiff()),
            boxes: self.boxes.clone().without_autodiff(),
        }
    }

    /// The focal loss on the classes, which RetinaGAN extends to soft targets, and the Huber loss on the
    /// boxes where there is something. Both are per unit of the target's probability.
    pub fn loss(self, Self { classes: wanted, boxes }: Self) -> Tensor<1> {
        let log = log_sigmoid(self.classes.clone());
        let entropy: Tensor<4> = self.classes * (1.0 - wanted.clone()) - log.clone();
        let focal = (log.exp() - wanted.clone()).square() * entropy;
        let miss = (self.boxes - boxes).abs();
        let near = miss.clone().clamp_max(1.0);
        let (huber, something) = (near.clone() * (miss - near * 0.5), wanted.sum_dim(3));
        (focal.sum() + (huber.sum_dim(3) * something.clone()).sum()) / (something.sum() + 1.0)
    }
}
