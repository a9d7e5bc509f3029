//! Images on their way to a network. They travel as bytes, a quarter the size of floats.

use std::sync::Arc;

use burn::backend::Cube;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};

use crate::{gpu, is_cpu};

#[derive(Clone, Debug)]
pub(super) struct HostPixels {
    pub bytes: Arc<Vec<u8>>,
    pub shape: [usize; 4],
}

#[derive(Clone, Debug)]
enum Storage {
    Host(HostPixels),
    Unpacked(Box<Tensor<4>>),
}

/// A batch of images, `[batch, height, width, channels]`, that a network reads as `byte / 255`.
#[derive(Clone, Debug)]
pub struct Pixels(Storage);

impl Pixels {
    pub fn upload(bytes: Arc<Vec<u8>>, shape: [usize; 4], device: &Device) -> Self {
        assert_eq!(bytes.len(), shape.iter().product::<usize>());
        if is_cpu(device) {
            return Self(Storage::Host(HostPixels { bytes, shape }));
        }
        // Shaders have no byte type.
        let count = bytes.len().div_ceil(4);
        let mut words = vec![0_i32; count];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(&bytes);
        let words = Tensor::<1, Int>::from_data(
            TensorData::new(words, [count]),
            (&device.clone().without_autodiff(), DType::I32),
        );
        let words = words.try_into_primitive::<Cube>().expect("every device but the CPU is a CubeCL one");
        Self(Storage::Unpacked(Box::new(Tensor::from_primitive::<Cube>(gpu::unpack_bytes(words, shape)))))
    }

    pub fn floats(&self) -> Tensor<4> {
        match &self.0 {
            Storage::Host(HostPixels { bytes, shape }) => {
                let values = bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect();
                Tensor::from_data(TensorData::new(values, *shape), &Device::flex())
            }
            Storage::Unpacked(tensor) => Tensor::clone(tensor),
        }
    }

    pub fn device(&self) -> Device {
        if let Storage::Unpacked(tensor) = &self.0 { tensor.device() } else { Device::flex() }
    }

    pub(super) fn on_host(&self) -> Option<&HostPixels> {
        if let Storage::Host(pixels) = &self.0 { Some(pixels) } else { None }
    }
}
