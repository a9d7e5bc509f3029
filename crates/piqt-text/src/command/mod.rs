//! Free-form commands: from "put the soda next to the fruit" to a skill and its objects' phrases.
//!
//! A small network reads the frozen encoder's vectors. It gives the command a skill and each word a role.

mod fit;
mod grammar;
mod tagger;

use std::fmt;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

pub use self::fit::fit;
pub(crate) use self::tagger::Tagger;
use self::tagger::{Features, Odds};
use crate::Encoder;

/// Each skill, and the words before and after its target. The tagger has one more class, for all other requests.
const SKILLS: [(&str, &str); 4] = [("pick", ""), ("knock", " over"), ("move", " near "), ("place", " on ")];
/// The first skills take one object, and the rest two.
const SINGLE: usize = 2;
const MAX_WORDS: usize = 60;
/// A reading counts if its skill is at least this likely, and it as a whole at least that.
const SURE: [f32; 2] = [0.5, 0.15];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Nothing,
    Target,
    Destination,
    /// An object that no skill has a use for.
    Extra,
}

const ROLES: usize = 4;

/// What a command is taken to mean.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reading {
    /// Its name, as in an experiment's tasks.
    pub skill: &'static str,
    /// The target, then any destination, in lower case and without articles.
    pub objects: Vec<String>,
    /// The chance that both the skill and the objects are right.
    pub confidence: f32,
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let link = SKILLS.iter().find(|skill| skill.0 == self.skill).map_or("", |skill| skill.1);
        write!(f, "{} {}{link}{}", self.skill, self.objects[0], self.objects[1..].concat())
    }
}

/// In lower case, with a comma for each break between clauses.
fn words(command: &str) -> Vec<String> {
    let command = command.to_lowercase().replace('’', "'");
    let mut words = Vec::new();
    for clause in command.split([',', '.', ';', ':', '!', '?', '…', '—']) {
        let own = clause.split(|c: char| !c.is_alphanumeric() && !"'&-".contains(c));
        let mut own =
            own.map(|word| word.trim_matches(['\'', '-'])).filter(|word| !word.is_empty()).peekable();
        words.extend((!words.is_empty() && own.peek().is_some()).then(|| ",".into()));
        words.extend(own.map(String::from));
    }
    words
}

/// The likeliest places for one object's phrase and for two, with the log-probability of each whole tagging.
fn spans(roles: &[[f32; ROLES]]) -> [Option<(f32, Vec<Range<usize>>)>; 2] {
    let blank: f32 = roles.iter().map(|odds| odds[Role::Nothing as usize]).sum();
    let best = |role: Role, within: Range<usize>| {
        let gain = |span: &Range<usize>| -> f32 {
            roles[span.clone()].iter().map(|odds| odds[role as usize] - odds[Role::Nothing as usize]).sum()
        };
        let all = within.clone().flat_map(|start| (start..within.end).map(move |last| start..last + 1));
        all.map(|span| (gain(&span), span)).max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let count = roles.len();
    let parted = (1..count).flat_map(|cut| [[0..cut, cut..count], [cut..count, 0..cut]]);
    let pairs = parted.filter_map(|[one, other]| {
        let (target, destination) = (best(Role::Target, one)?, best(Role::Destination, other)?);
        Some((blank + target.0 + destination.0, vec![target.1, destination.1]))
    });
    let single = best(Role::Target, 0..count).map(|(gain, span)| (blank + gain, vec![span]));
    [single, pairs.max_by(|a, b| a.0.total_cmp(&b.0))]
}

/// `can` says which skills the policy has. The error for an unclear command lists the nearest readings.
pub(crate) fn read(
    encoder: &Encoder,
    tagger: &Tagger,
    command: &str,
    can: &dyn Fn(&str) -> bool,
) -> Result<Reading> {
    let words = words(command);
    ensure!(!words.is_empty(), "the command `{command:.40}` has no words");
    ensure!(words.len() <= MAX_WORDS, "the command `{command:.40}…` is over the limit of {MAX_WORDS} words");
    let Odds { skills, roles } = tagger.odds(&Features::of(encoder, std::slice::from_ref(&words))?[0])?;
    let spans = spans(&roles);
    let mut readings =
        Vec::from_iter(SKILLS.iter().zip(skills).enumerate().filter_map(|(index, (skill, odds))| {
            let (tagging, spans) = spans[usize::from(index >= SINGLE)].as_ref()?;
            let objects = spans.iter().map(|span| words[span.clone()].join(" ")).collect();
            Some((Reading { skill: skill.0, objects, confidence: (odds + tagging).exp() }, odds.exp()))
        }));
    readings.sort_by(|a, b| b.0.confidence.total_cmp(&a.0.confidence));
    let (best, sure_of_skill) = &readings[0];
    let is_clear = *sure_of_skill >= SURE[0] && best.confidence >= SURE[1];
    if is_clear && can(best.skill) {
        return Ok(best.clone());
    }
    let why = match is_clear {
        true => format!("means `{best}`, but the policy has not learned to {}", best.skill),
        false => "is unclear; ask for one thing, and name its objects".into(),
    };
    let nearest = readings.iter().filter(|(reading, _)| can(reading.skill)).take(3);
    let nearest = Vec::from_iter(nearest.map(|(reading, _)| format!("`{reading}`")));
    ensure!(!nearest.is_empty(), "the command `{command:.200}` {why}");
    bail!("the command `{command:.200}` {why}. The nearest readings: {}", nearest.join(", "))
}
