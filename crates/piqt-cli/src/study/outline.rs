//! `study.json`: which runs each comparison is of. With the results it is all that a report needs.

use std::path::Path;

use anyhow::Result;
use piqt_report::{Arm, Comparison};
use serde::{Deserialize, Serialize};

use super::folder::{is_done, results, run_folder};
use crate::report::stored_run;
use crate::stored::Stored;

#[derive(Default, Serialize, Deserialize)]
pub struct Outline(pub Vec<Panel>);

#[derive(Serialize, Deserialize)]
pub struct Panel {
    pub grid: String,
    pub title: String,
    pub arms: Vec<Group>,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub settings: Vec<String>,
    /// One a seed.
    pub runs: Vec<String>,
}

impl Stored for Outline {
    const KIND: &str = "study";
    const VERSION: u32 = 1;
}

impl Panel {
    pub fn runs(&self) -> impl Iterator<Item = &String> {
        self.arms.iter().flat_map(|arm| &arm.runs)
    }
}

impl Outline {
    /// With whatever the study in `folder` has measured so far.
    pub fn comparisons(&self, folder: &Path) -> Result<Vec<Comparison>> {
        let arm = |Group { name, settings, runs }: &Group| {
            let runs = runs.iter().map(|run| stored_run(&run_folder(folder, run), results(folder, run)?));
            anyhow::Ok(Arm {
                name: name.clone(),
                settings: settings.clone(),
                runs: runs.collect::<Result<_>>()?,
            })
        };
        let comparison = |panel: &Panel| {
            let (done, all) = (panel.runs().filter(|run| is_done(folder, run)).count(), panel.runs().count());
            Ok(Comparison {
                title: panel.title.clone(),
                arms: panel.arms.iter().map(arm).collect::<Result<_>>()?,
                notes: Vec::from_iter(
                    (done < all).then(|| format!("Only {done} of its {all} runs are done.")),
                ),
            })
        };
        self.0.iter().map(comparison).collect()
    }
}
