//! Reads an experiment from its TOML files, URDF and meshes. docs/experiments.md describes them.
//! Every mistake is reported with its file and key.

mod document;
mod files;
mod fit;
mod meshes;
mod objects;
mod parts;
mod robot;
mod stage;
mod tasks;
mod urdf;

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use piqt_core::{Role, Seed};

use self::document::Document;
use self::files::Source;
use crate::config::Control;
use crate::experiment::{Experiment, Told};
use crate::goal::Goal;
use crate::scene::Layout;

/// The default comes first.
pub const EXPERIMENTS: &[&str] =
    &["saycan-297", "saycan-pick", "saycan-knock", "saycan-move", "instance-grasping", "six-objects"];

/// How many tasks of a user's experiment get a scene drawn as it loads.
const TRIAL_SCENES: usize = 64;

/// Whether `name` is the path of an experiment's file, and not the name of a built-in one.
pub fn is_file(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".toml")
}

impl Experiment {
    /// A built-in experiment by its name, or a user's own by the path of its `.toml` file.
    pub fn load(name: &str) -> Result<Self> {
        let source = if is_file(name) {
            Source::File(std::path::absolute(name)?)
        } else if EXPERIMENTS.contains(&name) {
            Source::built_in(name)?
        } else {
            return Err(anyhow!(
                "{}, or give a .toml file",
                unknown("experiment", name, EXPERIMENTS.iter().copied())
            ));
        };
        let document = Document::read(source)?;
        let told = document.get("context")?.unwrap_or(Told::Image);
        let control = document.get("control")?.unwrap_or(Control::Blocking);
        let robot = robot::read(&document)?;
        let objects = objects::read(&document, &robot)?;
        let zones = stage::zones(&document)?;
        let (stage, pool) = stage::read(&document, &robot, &objects, &zones)?;
        let (tasks, briefs) = tasks::read(&document, &objects, &zones, &pool, told)?;
        document.within(&["scene", "layout"], || {
            let knocks = briefs.iter().any(|brief| matches!(brief.goal, Goal::Knock));
            ensure!(
                !knocks || stage.layout == Layout::Apart,
                "a knock needs objects that stand; use \"apart\""
            );
            Ok(())
        })?;
        // Scenes that cannot be laid out are better found now than in the middle of a run.
        for (task, brief) in
            tasks.iter().zip(&briefs).step_by(tasks.len().div_ceil(TRIAL_SCENES)).filter(|_| is_file(name))
        {
            let rng = &mut Seed(0).stream(Role::Simulation, 0);
            document.within(&["scene"], || stage.draw(task, brief, &robot, rng))?;
        }
        let objects = objects.0.into_iter().map(|(name, entry)| (name, entry.object)).collect();
        Ok(Self { tasks, control, files: document.files.into_read(), objects, told, robot, stage, briefs })
    }
}

/// Says that there is no such thing as `name`, and what was probably meant.
fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: BTreeSet<_> = known.into_iter().collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let fix = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "none is defined".into(),
        Some(nearest) if known.len() > 12 => format!("the nearest is `{nearest}`"),
        Some(_) => format!("choose from {}", Vec::from_iter(known).join(", ")),
    };
    format!("there is no {kind} `{name}`; {fix}")
}

#[cfg(test)]
mod tests;
