//! One of piqt's own environments as named arrays: what Python, datasets and robots see of it.

use anyhow::Result;

use super::adapted::{Outcome, Source};
use super::fields::{Fields, Value};
use super::interface::Interface;
use super::names::{ACTION_HIGH, ACTION_LOW, GRIPPER, IMAGE, INSTRUCTION, MARKERS, STATE};
use super::picture::Picture;
use super::space::{Form, Space};
use crate::{Env, Marker, Observation, Task};

/// An [`Env`] as a [`Source`] of named arrays.
pub struct Exposed {
    env: Box<dyn Env>,
    space: Space,
    /// The fields that tell the running episode's task.
    task: Fields,
}

impl Exposed {
    /// Takes the names from the environment's spec.
    pub fn new(env: Box<dyn Env>) -> Self {
        let mut space = Interface::native(env.spec()).space();
        let bound = Form::Floats { shape: space.action_shape.clone(), range: Some([-1.0, 1.0]) };
        space.fields.extend([ACTION_LOW, ACTION_HIGH].map(|key| (key.into(), bound.clone())));
        Self { env, space, task: Fields::new() }
    }

    fn fields(&self, Observation { image, state, gripper, bounds }: Observation) -> Fields {
        let vectors = [(STATE, state), (ACTION_LOW, bounds.low), (ACTION_HIGH, bounds.high)];
        let vectors = vectors.into_iter().chain(gripper.map(|place| (GRIPPER, place.to_vec())));
        let mut fields = self.task.clone();
        fields
            .insert(IMAGE.into(), Picture { shape: self.env.spec().image, bytes: image.into() }.into_value());
        fields.extend(vectors.map(|(key, values)| (key.into(), Value::vector(values))));
        fields
    }
}

impl Source for Exposed {
    fn space(&self) -> &Space {
        &self.space
    }

    fn tasks(&self) -> &[Task] {
        self.env.tasks()
    }

    fn reset(&mut self, task: usize, seed: u64) -> Result<Fields> {
        let (context, observation) = self.env.reset(task, seed)?;
        let rows = self.env.spec().markers;
        let row = |index| {
            context.markers.get(index).map_or([0.0, 0.0, -1.0], |&Marker { role, x, y }| [x, y, role as f32])
        };
        let markers = Value::vector((0..rows).flat_map(row).collect());
        self.task =
            [(MARKERS.to_owned(), markers), (INSTRUCTION.into(), Value::Text(context.sentence))].into();
        self.task.retain(|key, _| self.space.fields.contains_key(key));
        Ok(self.fields(observation))
    }

    fn step(&mut self, action: &[f32]) -> Result<Outcome> {
        let step = self.env.step(action)?;
        Ok(Outcome {
            fields: self.fields(step.observation),
            reward: step.score,
            success: Some(step.success),
            ending: step.ending,
        })
    }

    fn scripted_action(&mut self) -> Result<Option<Vec<f32>>> {
        self.env.scripted_action()
    }
}
