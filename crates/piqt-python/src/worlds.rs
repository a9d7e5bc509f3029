//! One or many copies of an experiment's world, stepped without the GIL.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use piqt_cli::world::World;
use piqt_core::outside::names::{EMBEDDING, INSTRUCTION};
use piqt_core::outside::{Exposed, Fields, Outcome, Source, Value};
use piqt_core::{Ending, Role, Seed, Split, TaskSampler};
use piqt_text::Sentences;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rand::Rng;
use rayon::prelude::*;

use crate::{arrays, refused};

/// The reward, then whether the episode terminated, was truncated and succeeded.
type Report = (f32, bool, bool, bool);

struct Instance {
    source: Exposed,
    /// After `reset(seed)` the scenes are those of `piqt eval --seed`, in order.
    seed: Seed,
    episodes: u64,
    instruction: String,
    last: Outcome,
}

#[pyclass(frozen)]
pub struct Worlds {
    world: World,
    tasks: TaskSampler,
    instances: Mutex<Vec<Instance>>,
    batched: bool,
}

fn at_rest(fields: Fields) -> Outcome {
    Outcome { fields, reward: 0.0, success: None, ending: None }
}

impl Worlds {
    fn start(&self, instance: &mut Instance, tasks: &TaskSampler) -> Result<()> {
        let rng = &mut instance.seed.stream(Role::Evaluation, instance.episodes);
        let task = tasks.draw(rng);
        instance.episodes += 1;
        instance.last = at_rest(instance.source.reset(task, rng.next_u64())?);
        let sentence = instance.last.fields.get(INSTRUCTION).and_then(Value::text);
        instance.instruction = sentence.unwrap_or(&self.world.experiment.tasks[task].instruction).into();
        Ok(())
    }

    /// Runs `work` on each copy, and returns their observations and outcomes.
    fn each<'py>(
        &self,
        py: Python<'py>,
        work: impl Fn(usize, &mut Instance) -> Result<()> + Sync,
    ) -> PyResult<(Bound<'py, PyDict>, Vec<Report>)> {
        let one = |(index, instance): (usize, &mut Instance)| {
            work(index, instance)?;
            let Outcome { fields, reward, success, ending } = &mut instance.last;
            // Most learners take only numbers.
            if let Some(Value::Text(sentence)) = fields.remove(INSTRUCTION) {
                fields.insert(
                    EMBEDDING.into(),
                    Value::vector(self.world.sentences.embed(&[&sentence])?.remove(0)),
                );
            }
            let terminated = *ending == Some(Ending::Terminated);
            Ok((
                fields.clone(),
                (*reward, terminated, ending.is_some() && !terminated, *success == Some(true)),
            ))
        };
        let all = || match &mut self.instances.lock().expect("no holder panics")[..] {
            // No thread is started for one copy, so a process that holds one can still be forked.
            [only] => [(0, only)].into_iter().map(one).collect::<Result<_>>(),
            many => many.par_iter_mut().enumerate().map(one).collect(),
        };
        let (observations, outcomes): (Vec<Fields>, Vec<_>) = py.detach(all).map_err(refused)?;
        Ok((arrays::dictionary(py, &observations, self.batched)?, outcomes))
    }

    fn read<T: Send>(
        &self,
        py: Python,
        read: impl Fn(&mut Instance) -> Result<T> + Sync,
    ) -> PyResult<Vec<T>> {
        py.detach(|| {
            self.instances.lock().expect("no holder panics").iter_mut().map(&read).collect::<Result<_>>()
        })
        .map_err(refused)
    }
}

#[pymethods]
impl Worlds {
    #[new]
    fn new(
        experiment: &str,
        settings: &str,
        held_out: bool,
        count: Option<usize>,
        encoder: Option<PathBuf>,
    ) -> PyResult<Self> {
        let open = || {
            let config = serde_json::from_str(settings).context("a setting is wrong")?;
            let mut world = World::new(experiment, config, &Sentences::new(encoder.as_deref())?)?;
            let split = world.choose(if held_out { Split::HeldOut } else { Split::Train });
            let instance = |_| {
                let (source, last) = (Exposed::new(world.make()?), at_rest(Fields::new()));
                Ok(Instance { source, seed: Seed(0), episodes: 0, instruction: String::new(), last })
            };
            let instances =
                (0..piqt_core::in_range("num_envs", count.unwrap_or(1), 1..=65_536)?).map(instance);
            let instances = Mutex::new(instances.collect::<Result<_>>()?);
            Ok(Self {
                tasks: TaskSampler::new(&world.experiment.tasks, split)?,
                instances,
                batched: count.is_some(),
                world,
            })
        };
        open().map_err(refused)
    }

    #[getter]
    fn spec(&self) -> PyResult<String> {
        self.world.spec().and_then(|spec| Ok(serde_json::to_string(&spec)?)).map_err(refused)
    }

    fn instructions(&self, py: Python) -> PyResult<Vec<String>> {
        self.read(py, |instance| Ok(instance.instruction.clone()))
    }

    fn scripted_actions(&self, py: Python) -> PyResult<Vec<Vec<f32>>> {
        self.read(py, |instance| instance.source.scripted_action()?.context("this world has no explorer"))
    }

    fn reset<'py>(
        &self,
        py: Python<'py>,
        seeds: Vec<Option<u64>>,
        mask: Vec<bool>,
        task: Option<&str>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let named = task.map(|text| {
            let found = self.world.experiment.tasks.iter().position(|task| task.instruction == text);
            found
                .map(TaskSampler::only)
                .with_context(|| format!("there is no task `{text}`; `piqt tasks` lists them"))
        });
        let named = named.transpose().map_err(refused)?;
        let reset = |index: usize, instance: &mut Instance| {
            if !*mask.get(index).context("reset_mask must have a flag for each environment")? {
                return Ok(());
            }
            if let Some(seed) = *seeds.get(index).context("there must be a seed for each environment")? {
                (instance.seed, instance.episodes) = (Seed(seed), 0);
            }
            self.start(instance, named.as_ref().unwrap_or(&self.tasks))
        };
        Ok(self.each(py, reset)?.0)
    }

    /// In a batch, a copy whose episode has ended starts another and ignores its action.
    fn step<'py>(
        &self,
        py: Python<'py>,
        actions: Vec<Vec<f32>>,
    ) -> PyResult<(Bound<'py, PyDict>, Vec<Report>)> {
        self.each(py, |index, instance| {
            ensure!(index < actions.len(), "there must be an action for each environment");
            if self.batched && instance.last.ending.is_some() {
                return self.start(instance, &self.tasks);
            }
            instance.source.step(&actions[index]).map(|outcome| instance.last = outcome)
        })
    }
}
