//! `piqt export`

use anyhow::{Result, ensure};
use burn::tensor::Device;
use piqt_core::write_atomically;

use crate::args::ExportArgs;
use crate::run_folder::load_policy;

pub fn export(args: &ExportArgs) -> Result<()> {
    // This also keeps a slip from overwriting the policy itself.
    let is_onnx = args.onnx.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
    ensure!(is_onnx, "--onnx is {}, but its name must end in .onnx", args.onnx.display());
    let snapshot = load_policy(&args.run)?;
    let ((architecture, network), info) = (snapshot.network(&Device::flex())?, &snapshot.info);
    let bytes = piqt_onnx::export(&info.interface, &architecture, &network.layers(), info.cem)?;
    write_atomically(&args.onnx, |out| Ok(out.write_all(&bytes)?))
}
