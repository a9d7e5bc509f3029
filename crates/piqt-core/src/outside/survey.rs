//! Looks at some episodes to settle what their space leaves open: the scale of each vector, the
//! range of float images and actions, and the kind of reward.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::fields::{Fields, Value, finite};
use super::interface::{Camera, Interface, Vector, marker_rows};
use super::names::{self, EMBEDDING, GRIPPER, INSTRUCTION, MARKERS};
use super::record::Record;
use super::rewards::Rewards;
use super::space::{Form, Space};
use super::tally::Tally;
use crate::{Bounds, EMBEDDING_DIM, ImageShape, Spec, in_range};

const MARKER_ROLES: usize = 8;
const MAX_STATE: usize = 16_384;
/// The least spread of a state value, in its own units.
const LEAST_SPREAD: f32 = 0.01;

fn add_each(tallies: &mut Vec<Tally>, values: &[f32]) {
    tallies.resize(values.len(), Tally::default());
    tallies.iter_mut().zip(values).for_each(|(tally, &value)| tally.add(value));
}

/// What some episodes show of an environment's scales and rewards.
pub struct Survey {
    /// What the episodes must fit.
    pub space: Space,
    /// A tally for each value of a vector, and one for a whole float image.
    fields: BTreeMap<String, Vec<Tally>>,
    actions: Vec<Tally>,
    rewards: Tally,
    /// Up to three of the different rewards, each with how many longer episodes began with it.
    levels: Vec<(f32, usize)>,
    /// Each episode's last success flag and highest reward.
    outcomes: Vec<(Option<bool>, f32)>,
    /// In all that it has seen.
    pub steps: usize,
    /// Whether the episodes have rewards.
    pub rewarded: bool,
}

impl Survey {
    /// One that has seen nothing yet.
    pub fn new(space: Space) -> Self {
        let (fields, actions, rewards, levels, outcomes) = Default::default();
        Self { space, fields, actions, rewards, levels, outcomes, steps: 0, rewarded: false }
    }

    /// Drops the images of bytes, which a survey does not need.
    pub fn thin(&self, fields: &mut Fields) {
        fields
            .retain(|key, value| !matches!(value, Value::Bytes(..)) || Form::of(value).layout(key).is_none());
    }

    /// Takes in an episode.
    pub fn add(&mut self, record: &Record) -> Result<()> {
        for (step, fields) in record.observations.iter().enumerate() {
            for (key, value) in fields {
                let Some(form) = self.space.fields.get(key) else { continue };
                let is_image = form.layout(key).is_some();
                if matches!(value, Value::Text(_)) || is_image && matches!(value, Value::Bytes(..)) {
                    continue;
                }
                let numbers = value.exactly(key, form.shape().iter().product());
                let numbers = numbers.with_context(|| format!("at step {step}"))?;
                let tallies = self.fields.entry(key.clone()).or_default();
                if is_image {
                    [f32::min, f32::max]
                        .map(|end| numbers.iter().copied().reduce(end))
                        .iter()
                        .for_each(|end| add_each(tallies, end.as_slice()));
                } else {
                    add_each(tallies, &numbers);
                }
            }
        }
        for (step, action) in record.actions.iter().enumerate() {
            let (reward, dim) = (record.reward(step), self.space.action_dim());
            ensure!(action.len() == dim, "the action at step {step} has {} values, not {dim}", action.len());
            finite(action).with_context(|| format!("the action at step {step} is wrong"))?;
            ensure!(reward.is_finite(), "the reward at step {step} is {reward}");
            add_each(&mut self.actions, action);
            self.rewards.add(reward);
            if self.levels.len() < 3 && self.levels.iter().all(|level| level.0 != reward) {
                self.levels.push((reward, 0));
            }
            for level in self.levels.iter_mut().filter(|level| level.0 == reward) {
                level.1 += usize::from(step == 0 && record.steps() > 1);
            }
        }
        let flag = record.successes.as_ref().and_then(|flags| flags.last().copied());
        self.outcomes
            .push((flag, (0..record.steps()).map(|step| record.reward(step)).fold(f32::MIN, f32::max)));
        self.steps += record.steps();
        self.rewarded |= record.rewards.is_some();
        Ok(())
    }

    /// How many it has seen.
    pub fn episodes(&self) -> usize {
        self.outcomes.len()
    }

    /// Whether any episode said if it succeeded.
    pub fn is_flagged(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.0.is_some())
    }

    /// The share of the episodes that succeeded, if anything tells.
    pub fn success(&self, rewards: Rewards) -> Option<f64> {
        let won =
            self.outcomes.iter().filter(|(flag, best)| flag.unwrap_or(rewards.is_success(*best))).count();
        let is_told = self.is_flagged() || self.rewarded && matches!(rewards, Rewards::Sparse(_));
        is_told.then(|| won as f64 / self.episodes() as f64)
    }

    /// The kind of rewards that it has seen.
    pub fn rewards(&self) -> Rewards {
        let [low, high] = self.rewards.range();
        // A reward that most episodes get at once is pay for staying alive, not for success.
        let for_living =
            self.levels.iter().any(|&(level, began)| level == high && 2 * began > self.episodes());
        match (low, high, self.levels.len()) {
            (0.0, 0.0, _) => Rewards::Sparse([0.0, 1.0]),
            // Without a flag, the task may be just to end soon, and 0 may never be paid.
            (-1.0, -1.0, _) if self.is_flagged() => Rewards::Sparse([-1.0, 0.0]),
            (0.0, _, 2) | (-1.0, 0.0, 2) if !for_living => Rewards::Sparse([low, high]),
            (1.0, 1.0, _) if self.steps == self.episodes() => Rewards::Sparse([0.0, 1.0]),
            _ => Rewards::Dense([low.min(0.0), high.max(0.0)]),
        }
    }

    /// The stated bounds of the actions, or else those of the actions seen.
    pub fn action(&self) -> Bounds {
        let side = |end: usize| self.actions.iter().map(|tally| tally.range()[end]).collect();
        self.space.action.clone().unwrap_or_else(|| Bounds { low: side(0), high: side(1) })
    }

    /// `size` gives the height and width that the network sees, from the first camera's.
    pub fn interface(&self, size: impl Fn([usize; 2]) -> [usize; 2]) -> Result<Interface> {
        ensure!(self.steps > 0, "no episode has a step in it");
        let (mut cameras, mut vectors, mut sentences) = (Vec::new(), Vec::new(), Vec::new());
        let (mut markers, mut locates_gripper, mut is_embedded) = (0, false, false);
        for (key, form) in &self.space.fields {
            let tallies = self.fields.get(key).map_or(&[][..], Vec::as_slice);
            match (form, names::short(key)) {
                (Form::Text, _) => sentences.push(key.clone()),
                (_, MARKERS) => {
                    markers =
                        in_range("the number of markers", marker_rows(form.shape())?[0], 1..=MARKER_ROLES)?
                }
                (_, EMBEDDING) => is_embedded = true,
                (_, GRIPPER) => locates_gripper = true,
                _ if names::is_reserved(key) => {}
                _ if form.layout(key).is_some() => {
                    let range = match (form, tallies.first().map(Tally::range)) {
                        (Form::Floats { range: Some([low, high]), .. }, _) if low < high => [*low, *high],
                        (_, Some([low, high])) if low < 0.0 || high > 1.0 => [low.min(0.0), high.max(0.0)],
                        _ => [0.0, 1.0],
                    };
                    cameras.push(Camera { key: key.clone(), form: form.clone(), range });
                }
                _ => vectors.push(Vector {
                    key: key.clone(),
                    shape: form.shape().to_vec(),
                    centre: tallies.iter().map(Tally::mean).collect(),
                    spread: tallies.iter().map(|tally| tally.deviation().max(LEAST_SPREAD)).collect(),
                }),
            }
        }
        vectors.retain(|vector| !vector.centre.is_empty());
        ensure!(!cameras.is_empty() || !vectors.is_empty(), "the observation has no image and no vector");
        if is_embedded && !sentences.iter().any(|key| names::are_alike(key, INSTRUCTION)) {
            sentences.push(INSTRUCTION.into());
        }
        if sentences.len() > 1 {
            sentences.retain(|key| names::are_alike(key, INSTRUCTION));
            ensure!(
                sentences.len() == 1,
                "the observation has several texts; call the one that tells the task `{INSTRUCTION}`"
            );
        }
        let [height, width] =
            cameras.first().map_or([0; 2], |camera| size([camera.layout().height, camera.layout().width]));
        let channels = cameras.iter().map(|camera| camera.layout().image().channels).sum();
        let state_dim = vectors.iter().map(|vector| vector.centre.len()).sum::<usize>().max(1);
        let spec = Spec {
            image: ImageShape { height, width, channels },
            state_dim: in_range("the length of the observation's vectors", state_dim, 1..=MAX_STATE)?,
            action_dim: self.space.action_dim(),
            markers,
            marker_roles: if markers > 0 { MARKER_ROLES } else { 0 },
            embedding_dim: sentences.len() * EMBEDDING_DIM,
            locates_gripper,
        };
        let (action_shape, rewards) = (self.space.action_shape.clone(), self.rewards());
        let tells_success = self.success(rewards).is_some();
        Ok(Interface {
            spec,
            cameras,
            vectors,
            instruction: sentences.pop(),
            action_shape,
            action: self.action(),
            rewards,
            tells_success,
        })
    }
}
