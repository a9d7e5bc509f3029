//! A safetensors file whose tensors are read one by one, so that a large model is in memory only once.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_kernels::Parameters;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

const MAX_HEADER_BYTES: u64 = 16 << 20;

/// A safetensors file whose tensors are read one at a time.
pub struct Weights {
    path: PathBuf,
    header: Metadata,
    /// Where the tensors' bytes begin.
    start: u64,
}

impl Weights {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let (mut file, mut length) = (File::open(&path)?, [0; 8]);
        let mut read = || {
            file.read_exact(&mut length)?;
            let (length, mut text) = (u64::from_le_bytes(length), Vec::new());
            ensure!(length <= MAX_HEADER_BYTES, "it is not in that format");
            (&file).take(length).read_to_end(&mut text)?;
            let (header, start) = (serde_json::from_slice::<Metadata>(&text)?, 8 + length);
            ensure!(file.metadata()?.len() - start >= header.data_len() as u64, "it is cut short");
            Ok((header, start))
        };
        let (header, start) = read().context("it is damaged")?;
        Ok(Self { path, header, start })
    }

    /// A tensor's values, if it has this size.
    pub fn values(&self, name: &str, [rows, columns]: [usize; 2]) -> Result<Vec<f32>> {
        let info = self.header.info(name).with_context(|| format!("it has no tensor `{name}`"))?;
        let (from, to) = info.data_offsets;
        let fits = info.dtype == Dtype::F32 && Some((to - from) / 4) == rows.checked_mul(columns);
        ensure!(fits && to > from, "its tensor `{name}` is not {rows} × {columns} in f32");
        // A handle each, so that threads can read at once.
        let (mut file, mut values) = (File::open(&self.path)?, vec![0.0; rows * columns]);
        file.seek(SeekFrom::Start(self.start + from as u64))?;
        file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// The same as a tensor on the CPU.
    pub fn matrix(&self, name: &str, shape: [usize; 2]) -> Result<Tensor<2>> {
        Ok(Tensor::from_data(TensorData::new(self.values(name, shape)?, shape), &Device::flex()))
    }

    fn layer(&self, name: &str, shape: [usize; 2], outputs: usize) -> Result<Parameters> {
        let weight = self.matrix(&format!("{name}.weight"), shape)?;
        Ok(Parameters { weight, bias: self.matrix(&format!("{name}.bias"), [1, outputs])?.flatten(0, 1) })
    }

    /// A dense layer's weight and bias.
    pub fn dense(&self, name: &str, inputs: usize, outputs: usize) -> Result<Parameters> {
        self.layer(name, [outputs, inputs], outputs)
    }

    /// A layer norm's weight and bias.
    pub fn norm(&self, name: &str, width: usize) -> Result<Parameters> {
        self.layer(name, [1, width], width)
    }
}
