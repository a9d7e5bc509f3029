//! `piqt report`

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use piqt_text::Sentences;

use crate::args::ReportArgs;
use crate::report::{self, Afresh, PAGE};

pub fn report(mut args: ReportArgs) -> Result<()> {
    // A run that is named twice is still one seed.
    let (mut seen, mut folders) = (BTreeSet::new(), Vec::new());
    for folder in args.folders {
        if seen.insert(folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?) {
            folders.push(folder);
        }
    }
    let page = args
        .out
        .take()
        .unwrap_or_else(|| folders[0].join(if folders.len() == 1 { PAGE } else { "comparison.html" }));
    let is_html = page.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"));
    ensure!(is_html, "--out is {}, but its name must end in .html", page.display());
    let afresh = Afresh {
        episodes: args.episodes.map(|count| count as usize),
        sentences: Sentences::new(args.encoder.folder.as_deref())?,
    };
    report::print(args.json, &page, &report::write(&page, &folders, Some(&afresh))?)
}
