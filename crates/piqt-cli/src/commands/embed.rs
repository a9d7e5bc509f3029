//! `piqt embed`

use anyhow::Result;
use piqt_core::write_atomically;
use piqt_sim::{EXPERIMENTS, Experiment};
use piqt_text::{Encoder, Sentences};

use crate::args::EmbedArgs;

pub fn embed(args: EmbedArgs) -> Result<()> {
    let encoder = Encoder::open(args.encoder.folder.as_deref())?;
    let Some(path) = args.out else {
        let embeddings = encoder.embed(&Vec::from_iter(args.sentences.iter().map(String::as_str)))?;
        return crate::print(true, &embeddings, "");
    };
    let experiments = EXPERIMENTS.iter().map(|name| Experiment::load(name)).collect::<Result<Vec<_>>>()?;
    let bytes =
        Sentences::table(&Vec::from_iter(experiments.iter().flat_map(Experiment::all_sentences)), &encoder)?;
    write_atomically(&path, |out| Ok(out.write_all(&bytes)?))
}
