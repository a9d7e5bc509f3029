//! Frames as bytes, and as the tensors from -1 to 1 that the networks read.

use anyhow::Result;
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::{Sight, Stream};
use piqt_train::to_host;
use rand::RngExt;

/// A simulated RGB frame, with the simulator's own labels.
pub struct Frame {
    /// Row by row, channels last.
    pub image: Vec<u8>,
    /// The objects that show, and the gripper.
    pub sights: Vec<Sight>,
}

/// The mean and the standard deviation of each colour in some images.
#[derive(Clone, Copy)]
pub struct Colours {
    pub mean: [f32; 3],
    pub spread: [f32; 3],
}

impl Colours {
    pub const NEUTRAL: Self = Self { mean: [0.0; 3], spread: [1.0; 3] };

    pub fn of<'a>(images: impl Iterator<Item = &'a Vec<u8>> + Clone) -> Self {
        let moment = |colour: usize, power| {
            let levels = images.clone().flat_map(|image| image[colour..].iter().step_by(3));
            let (sum, count) = levels.fold((0.0, 0.0), |(sum, count), &level| {
                (sum + f64::from(value(level)).powi(power), count + 1.0)
            });
            (sum / count) as f32
        };
        let mean = [0, 1, 2].map(|colour| moment(colour, 1));
        Self {
            mean,
            spread: [0, 1, 2].map(|colour| (moment(colour, 2) - mean[colour].powi(2) + 1e-4).sqrt()),
        }
    }
}

fn value(level: u8) -> f32 {
    f32::from(level) / 127.5 - 1.0
}

/// `[images, height, width, 3]`
pub fn upload(images: &[&[u8]], [height, width]: [usize; 2], device: &Device) -> Tensor<4> {
    let values = images.concat().into_iter().map(value);
    Tensor::from_data(TensorData::new(values.collect(), [images.len(), height, width, 3]), device)
}

/// The images' bytes, end to end.
pub fn download(images: Tensor<4>) -> Result<Vec<u8>> {
    Ok(to_host(images.without_autodiff())?.into_iter().map(|value| (127.5 * value + 128.0) as u8).collect())
}

/// Bell-shaped noise of unit variance, shaped like `images`. The sum of four bytes is far quicker to draw than a Gaussian.
pub fn noise(images: &Tensor<4>, rng: &mut Stream) -> Tensor<4> {
    let mut words = vec![0_u32; images.shape().num_elements()];
    rng.fill(&mut words[..]);
    let value =
        |word: u32| (f32::from(word.to_le_bytes().map(u16::from).iter().sum::<u16>()) - 510.0) / 147.8;
    let values = TensorData::new(words.into_iter().map(value).collect(), images.shape());
    Tensor::from_data(values, &images.device().without_autodiff())
}
