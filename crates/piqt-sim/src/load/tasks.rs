//! The `[tasks]` table. Each entry is a family: one skill, on each of some objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use glam::Vec2;
use piqt_core::{Split, Task, in_range};
use serde::Deserialize;

use super::document::Document;
use super::objects::Catalogue;
use super::unknown;
use crate::config::MAX_STEPS;
use crate::experiment::{Brief, Told};
use crate::goal::Goal;
use crate::solid::Part;

const MAX_TASKS: usize = 100_000;
const MAX_SENTENCES: usize = 100_000;
/// Where a sentence names the target, and the landmark.
const SLOTS: [&str; 2] = ["{object}", "{near}"];

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Skill {
    Pick,
    Knock,
    Move,
    Push,
    Place,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    skill: Skill,
    instruction: String,
    /// Every object if absent.
    objects: Option<Vec<String>>,
    /// A move's landmarks; the same as `objects` if absent.
    near: Option<Vec<String>>,
    direction: Option<Vec2>,
    zone: Option<String>,
    /// Instructions.
    #[serde(default)]
    held_out: BTreeSet<String>,
    #[serde(default)]
    wordings: Vec<String>,
    #[serde(default)]
    held_out_wordings: Vec<String>,
    max_steps: Option<usize>,
    explorer_noise: Option<f32>,
}

/// The tasks so far. Their briefs have no distractors yet.
struct List<'a> {
    objects: &'a Catalogue,
    zones: &'a BTreeMap<String, Part>,
    told: Told,
    tasks: Vec<Task>,
    briefs: Vec<Brief>,
    instructions: BTreeSet<String>,
    /// The task and split that each sentence tells.
    sentences: BTreeMap<String, (usize, Split)>,
    /// The objects that training tasks name, and those that held-out ones do.
    named: [BTreeSet<String>; 2],
}

pub fn read(
    document: &Document,
    objects: &Catalogue,
    zones: &BTreeMap<String, Part>,
    pool: &[String],
    told: Told,
) -> Result<(Vec<Task>, Vec<Brief>)> {
    let families: BTreeMap<String, Family> = document.require("tasks")?;
    let mut list = List {
        objects,
        zones,
        told,
        tasks: Vec::new(),
        briefs: Vec::new(),
        instructions: BTreeSet::new(),
        sentences: BTreeMap::new(),
        named: Default::default(),
    };
    for (name, family) in &families {
        document.within(&["tasks", name], || list.add(family))?;
    }
    let List { tasks, mut briefs, named: [trained, held_out], .. } = list;
    ensure!(!trained.is_empty(), "{}: there is no task to train on; add one", document.at(&["tasks"]));

    // Training never shows an object that only held-out tasks name.
    let [seen, all] = [true, false].map(|training| {
        let shown =
            pool.iter().filter(|&name| !training || trained.contains(name) || !held_out.contains(name));
        BTreeSet::from_iter(shown)
            .into_iter()
            .map(|name| objects.0[name].object.clone())
            .collect::<Arc<[_]>>()
    });
    for (task, brief) in tasks.iter().zip(&mut briefs) {
        brief.pool = if task.split == Split::Train { &seen } else { &all }.clone();
    }
    Ok((tasks, briefs))
}

impl<'a> List<'a> {
    fn add(&mut self, family: &'a Family) -> Result<()> {
        let goal = self.goal(family)?;
        let max_steps = in_range("max_steps", family.max_steps.unwrap_or(30), 1..=MAX_STEPS)?;
        let explorer_noise = in_range("explorer_noise", family.explorer_noise.unwrap_or(0.5), 0.0..=10.0)?;
        let first = self.tasks.len();
        for names in self.subjects(family, &goal)? {
            let instruction = fill(&family.instruction, &names);
            ensure!(
                self.instructions.insert(instruction.clone()),
                "two tasks would be called `{instruction}`; list each object once, and use {{object}} and {{near}} in `instruction`"
            );
            let split = if family.held_out.contains(&instruction) { Split::HeldOut } else { Split::Train };
            self.named[usize::from(split == Split::HeldOut)]
                .extend(names.iter().map(|&name| name.to_owned()));
            let objects: Vec<_> = names.iter().map(|&name| self.objects.0[name].object.clone()).collect();
            ensure!(
                !matches!(goal, Goal::Knock) || !objects[0].rolls(),
                "`{}` is a ball, which has no side to fall on; take it out of `objects`",
                names[0]
            );
            let wordings = [
                self.wordings(family, &names, Split::Train)?,
                self.wordings(family, &names, Split::HeldOut)?,
            ];
            self.briefs.push(Brief {
                goal: goal.clone(),
                objects,
                zone: family.zone.clone(),
                pool: Arc::new([]),
                max_steps,
                explorer_noise,
                wordings,
            });
            self.tasks.push(Task { instruction, skill: goal.skill().into(), split });
        }
        let own: BTreeSet<_> = self.tasks[first..].iter().map(|task| task.instruction.as_str()).collect();
        if let Some(stray) = family.held_out.iter().find(|instruction| !own.contains(instruction.as_str())) {
            bail!("held_out: {}", unknown("task", stray, own));
        }
        Ok(())
    }

    fn goal(&self, family: &Family) -> Result<Goal> {
        let goal = match family.skill {
            Skill::Pick => Goal::Pick,
            Skill::Knock => Goal::Knock,
            Skill::Move => Goal::Move,
            Skill::Push => Goal::Push(
                family
                    .direction
                    .and_then(Vec2::try_normalize)
                    .context("a push needs a `direction`, such as [0, 1] for left")?,
            ),
            Skill::Place => {
                let name = family.zone.as_ref().context("a place needs a `zone`, named in [zones]")?;
                let known = self.zones.keys().map(String::as_str);
                Goal::Place(
                    self.zones.get(name).ok_or_else(|| anyhow!(unknown("zone", name, known)))?.solid.clone(),
                )
            }
        };
        for (key, given, skill) in [
            ("near", family.near.is_some(), "move"),
            ("direction", family.direction.is_some(), "push"),
            ("zone", family.zone.is_some(), "place"),
        ] {
            ensure!(!given || goal.skill() == skill, "only a {skill} takes `{key}`; remove it");
        }
        let slots = &SLOTS[..if matches!(goal, Goal::Move) { 2 } else { 1 }];
        for sentence in
            [&family.instruction].into_iter().chain(&family.wordings).chain(&family.held_out_wordings)
        {
            let rest = fill(sentence, &vec![""; slots.len()]);
            ensure!(
                !rest.contains(['{', '}']),
                "`{sentence}` has a blank that a {} cannot fill; use {}",
                goal.skill(),
                slots.join(" and ")
            );
        }
        Ok(goal)
    }

    /// The names of each task's objects.
    fn subjects(&self, family: &'a Family, goal: &Goal) -> Result<Vec<Vec<&'a str>>> {
        let every: Vec<_> = self.objects.0.keys().map(String::as_str).collect();
        let listed = |key, names: &'a Option<Vec<String>>, otherwise: &[&'a str]| {
            let names: Vec<_> =
                names.as_ref().map_or(otherwise.to_vec(), |names| names.iter().map(String::as_str).collect());
            names.iter().try_for_each(|name| self.objects.get(name).map(drop)).context(key).map(|()| names)
        };
        let mut lists = vec![listed("objects", &family.objects, &every)?];
        if matches!(goal, Goal::Move) {
            lists.push(listed("near", &family.near, &lists[0])?);
        }
        let mut subjects = choices(&lists, MAX_TASKS - self.tasks.len())
            .with_context(|| format!("there would be more than {MAX_TASKS} tasks; list fewer objects"))?;
        subjects.retain(|names| names.get(1) != Some(&names[0]));
        ensure!(!subjects.is_empty() || lists[0].is_empty(), "it has no task; name another object in `near`");
        Ok(subjects)
    }

    /// Each way to say a task in a split, if sentences tell tasks.
    fn wordings(&mut self, family: &Family, names: &[&str], split: Split) -> Result<Vec<String>> {
        if self.told == Told::Image {
            return Ok(Vec::new());
        }
        let forms = match split {
            Split::Train => {
                [&family.instruction].into_iter().chain(&family.wordings).map(String::as_str).collect()
            }
            Split::HeldOut => family.held_out_wordings.iter().map(String::as_str).collect(),
        };
        let mut lists = vec![forms];
        for &name in names {
            let others = &self.objects.0[name].names[usize::from(split == Split::HeldOut)];
            lists.push([name].into_iter().chain(others.iter().map(String::as_str)).collect());
        }
        let choices = choices(&lists, MAX_SENTENCES - self.sentences.len()).with_context(|| {
            format!("there would be more than {MAX_SENTENCES} sentences; list fewer wordings or names")
        })?;
        let sentences: BTreeSet<_> = choices.iter().map(|choice| fill(choice[0], &choice[1..])).collect();
        for sentence in &sentences {
            match self.sentences.insert(sentence.clone(), (self.tasks.len(), split)) {
                Some((task, _)) if task == self.tasks.len() => {
                    bail!("`{sentence}` is held out, but training has it too; reword it")
                }
                Some((task, _)) => {
                    bail!("`{sentence}` already tells `{}`; reword it", self.tasks[task].instruction)
                }
                None => {}
            }
        }
        Ok(sentences.into_iter().collect())
    }
}

/// Every way to take one item from each list, or `None` if there are more than `most`.
fn choices<'a>(lists: &[Vec<&'a str>], most: usize) -> Option<Vec<Vec<&'a str>>> {
    lists.iter().try_fold(vec![Vec::new()], |starts, list| {
        let longer =
            starts.iter().flat_map(|start| list.iter().map(move |&item| [start, &[item][..]].concat()));
        (starts.len() * list.len() <= most).then(|| longer.collect())
    })
}

fn fill(sentence: &str, names: &[&str]) -> String {
    SLOTS.iter().zip(names).fold(sentence.into(), |sentence, (slot, name)| sentence.replace(slot, name))
}
