//! A safetensors file of f32 tensors, whose metadata names its format and version, describes its
//! contents in JSON, and holds a checksum of both.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use piqt_core::{check_version, read_at_most, write_atomically};

/// A kind of file, and the version that this piqt writes and reads.
#[derive(Clone, Copy)]
pub struct Format {
    /// Such as `piqt-policy`.
    pub name: &'static str,
    /// A file of any other is refused.
    pub version: u32,
    /// The largest file that is read, in megabytes.
    pub max_mb: u64,
}

/// A file's tensors, by name.
pub struct Tensors(BTreeMap<String, Vec<f32>>);

impl Tensors {
    /// How many have names that start like this.
    pub fn count(&self, prefix: &str) -> usize {
        self.0.keys().filter(|name| name.starts_with(prefix)).count()
    }

    /// Removes a tensor that must have `len` values.
    pub fn take(&mut self, name: &str, len: usize) -> Result<Vec<f32>> {
        let values = self.0.remove(name).with_context(|| format!("it has no tensor `{name}`"))?;
        ensure!(
            values.len() == len,
            "its tensor `{name}` has {} values where the model has {len}",
            values.len()
        );
        Ok(values)
    }
}

/// The CRC-32C of the description, then of each tensor in the order of their names.
fn checksum(info: &str, tensors: &BTreeMap<String, TensorView>) -> String {
    let crc = tensors
        .values()
        .fold(crc32c::crc32c(info.as_bytes()), |crc, view| crc32c::crc32c_append(crc, view.data()));
    format!("{crc:08x}")
}

/// Each tensor's name, shape and values.
type Named<'a> = Vec<(String, Vec<usize>, &'a [f32])>;

/// A whole file's bytes.
pub fn encode(format: Format, info: &impl Serialize, tensors: Named) -> Result<Vec<u8>> {
    let view =
        |(name, shape, values)| Ok((name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values))?));
    let views = tensors.into_iter().map(view).collect::<Result<BTreeMap<_, _>>>()?;
    let info = serde_json::to_string(info)?;
    let metadata = [
        ("format", format.name.into()),
        ("version", format.version.to_string()),
        ("crc32c", checksum(&info, &views)),
        ("info", info),
    ];
    Ok(safetensors::serialize(views, Some(HashMap::from(metadata.map(|(key, value)| (key.into(), value)))))?)
}

/// `encode`, into a file that a crash cannot leave half written.
pub fn write(path: &Path, format: Format, info: &impl Serialize, tensors: Named) -> Result<()> {
    let bytes = encode(format, info, tensors)?;
    write_atomically(path, |out| Ok(out.write_all(&bytes)?))
}

/// `decode`, from a file.
pub fn read<Info: DeserializeOwned>(path: &Path, format: Format) -> Result<(Info, Tensors)> {
    decode(&read_at_most(path, format.max_mb)?, format)
}

/// Refuses bytes that are damaged, or of another format or version.
pub fn decode<Info: DeserializeOwned>(bytes: &[u8], format: Format) -> Result<(Info, Tensors)> {
    let (_, header) =
        SafeTensors::read_metadata(bytes).context("it is damaged, or not a safetensors file")?;
    let field =
        |key| header.metadata().as_ref().and_then(|fields| fields.get(key)).map_or("", String::as_str);
    ensure!(field("format") == format.name, "it is not a {} file", format.name);
    check_version(field("version"), format.version)?;
    let views: BTreeMap<_, _> = SafeTensors::deserialize(bytes)?.tensors().into_iter().collect();
    ensure!(field("crc32c") == checksum(field("info"), &views), "it is damaged: its checksum does not match");
    let tensors = views.into_iter().map(|(name, view)| (name, bytemuck::pod_collect_to_vec(view.data())));
    Ok((serde_json::from_str(field("info"))?, Tensors(tensors.collect())))
}
