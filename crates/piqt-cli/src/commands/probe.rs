//! `piqt probe`

use anyhow::{Context, Result};
use piqt_text::Sentences;

use crate::args::ProbeArgs;
use crate::measure::Saved;

pub fn probe(args: ProbeArgs) -> Result<()> {
    let saved = Saved::open(&args.run, &Sentences::new(args.encoder.folder.as_deref())?)?;
    let subject =
        saved.subject().context("this run learned from a dataset alone, and probes need an environment")?;
    let probes = subject.probe()?.context("it was interrupted")?;
    let lines = Vec::from_iter(probes.iter().map(|(name, value)| format!("{value:>8.3}  {name}")));
    crate::print(args.json, &probes, lines.join("\n"))
}
