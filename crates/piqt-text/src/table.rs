//! The safetensors files that ship in `assets/`.

use std::collections::HashMap;

use anyhow::Result;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

pub fn write(format: &str, vectors: &HashMap<&str, Vec<f32>>) -> Result<Vec<u8>> {
    let views = vectors.iter().map(|(name, values)| {
        Ok((name, TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))?))
    });
    let metadata = [("format", format), ("version", "1")].map(|(key, value)| (key.into(), value.into()));
    Ok(safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata.into()))?)
}
