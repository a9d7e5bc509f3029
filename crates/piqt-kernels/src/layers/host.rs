//! Between the CPU backend's tensors and slices.

use std::borrow::Cow;

use burn::backend::flex::FlexTensor;
use burn::tensor::{Shape, TensorData};

/// The values in row-major order, copied only if the tensor is a strided view.
pub(crate) fn floats(tensor: &FlexTensor) -> Cow<'_, [f32]> {
    tensor.as_slice().map_or_else(|| Cow::Owned(tensor.to_contiguous().storage().to_vec()), Cow::Borrowed)
}

pub(crate) fn tensor(values: Vec<f32>, shape: impl Into<Shape>) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values, shape))
}
