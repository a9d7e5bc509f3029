//! Images on their way to a network. They travel as bytes, a quarter the size of floats.

use std::sync::Arc;

use burn::tensor::{Device, Tensor, TensorData};

use crate::is_cpu;

#[derive(Clone, Debug)]
pub(super) struct HostPixels {
    pub bytes: Arc<Vec<u8>>,
    pub shape: [usize; 4],
}

#[derive(Clone, Debug)]
enum Storage {
    Host(HostPixels),
    #[cfg_attr(not(feature = "gpu"), allow(dead_code))]
    Unpacked(Box<Tensor<4>>),
}

/// A batch of images, `[batch, height, width, channels]`, that a network reads as `byte / 255`.
#[derive(Clone, Debug)]
pub struct Pixels(Storage);

impl Pixels {
    /// On the CPU they stay bytes, and are not copied.
    pub fn upload(bytes: Arc<Vec<u8>>, shape: [usize; 4], device: &Device) -> Self {
        assert_eq!(bytes.len(), shape.iter().product::<usize>());
        #[cfg(feature = "gpu")]
        if !is_cpu(device) {
            return Self(Storage::Unpacked(Box::new(super::cube::upload(&bytes, shape, device))));
        }
        debug_assert!(is_cpu(device));
        Self(Storage::Host(HostPixels { bytes, shape }))
    }

    /// Each value as `byte / 255`.
    pub fn floats(&self) -> Tensor<4> {
        match &self.0 {
            Storage::Host(HostPixels { bytes, shape }) => {
                let values = bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect();
                Tensor::from_data(TensorData::new(values, *shape), &Device::flex())
            }
            Storage::Unpacked(tensor) => Tensor::clone(tensor),
        }
    }

    /// Where they are.
    pub fn device(&self) -> Device {
        if let Storage::Unpacked(tensor) = &self.0 { tensor.device() } else { Device::flex() }
    }

    pub(super) fn on_host(&self) -> Option<&HostPixels> {
        if let Storage::Host(pixels) = &self.0 { Some(pixels) } else { None }
    }
}
