//! `piqt eval` and `piqt watch`

use anyhow::{Context, Result, ensure};
use burn::tensor::Device;
use piqt_algo::Cem;
use piqt_bench::Workload;
use piqt_core::{Seed, Split, TaskSampler};
use piqt_sim::{EXPERIMENTS, SimConfig};
use piqt_train::config::validate_cem;
use piqt_train::{Behaviour, Config, Evaluation, Snapshot, evaluate};
use serde::{Deserialize, Serialize};

use crate::args::{BuiltIn, DeviceArg, EvalArgs, PlayerArgs, SplitArg, WatchArgs};
use crate::run_folder::load_policy;
use crate::world::{self, World};
use crate::{clip, config, device};

/// The settings that can change after training.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    env: SimConfig,
    cem: Option<Cem>,
}

struct Player {
    name: String,
    world: World,
    learned: Option<(Snapshot, Device)>,
    built_in: Option<BuiltIn>,
    split: Split,
    seed: Seed,
}

impl Player {
    /// A policy that is told by language hears `said`, if there is one.
    fn new(args: PlayerArgs, said: Option<&str>) -> Result<Self> {
        let mut snapshot = args.run.as_deref().map(load_policy).transpose()?;
        let info = snapshot.as_ref().map(|snapshot| &snapshot.info);
        let mut table = toml::Table::try_from(Settings {
            env: info.map_or(Ok(SimConfig::default()), |info| world::settings(&info.env))?,
            cem: info.map(|info| info.cem),
        })?;
        config::apply(&mut table, &args.set)?;
        let Settings { env, cem } = config::parse(table)?;
        let name =
            args.experiment.or(info.map(|info| info.experiment.clone())).unwrap_or(EXPERIMENTS[0].into());
        let mut world = World::saying(said, &name, env, args.encoder.folder.as_ref())?;
        let spec = world.spec()?;

        let mut learned = None;
        if let Some((mut snapshot, cem)) = snapshot.take().zip(cem) {
            validate_cem("cem", &cem)?;
            snapshot.info.cem = cem;
            ensure!(
                snapshot.info.spec == spec,
                "the policy was trained on {:?}, but this world has {spec:?}",
                snapshot.info.spec
            );
            let arg = if args.device == DeviceArg::Auto && snapshot.info.acts_best_on_cpu()? {
                DeviceArg::Cpu
            } else {
                args.device
            };
            let workload = || {
                let config = Config { model: snapshot.info.model.clone(), ..config::from_settings(&[])? };
                Workload::new("policy", config, &spec)
            };
            let device = device::choose(arg, workload)?.device;
            learned = Some((snapshot, device));
        }
        let mut split = match args.split {
            SplitArg::Train => Split::Train,
            SplitArg::HeldOut => Split::HeldOut,
        };
        if world.sentences.is_some() && world.experiment.tasks.iter().all(|task| task.split != split) {
            world.config.wordings = std::mem::replace(&mut split, Split::Train);
        }
        Ok(Self { name, world, learned, built_in: args.policy, split, seed: Seed(args.seed) })
    }

    fn behaviour(&self) -> Behaviour<'_> {
        match (&self.learned, self.built_in) {
            (Some((snapshot, device)), _) => Behaviour::greedy(snapshot, device),
            (None, Some(BuiltIn::Scripted)) => Behaviour::Scripted,
            (None, _) => Behaviour::Random,
        }
    }

    /// The task that `text` names or, if sentences tell the tasks, the one with the sentence most like it.
    fn task(&self, text: &str) -> Result<usize> {
        let experiment = &self.world.experiment;
        if let Some(task) = experiment.tasks.iter().position(|task| task.instruction.to_lowercase() == text) {
            return Ok(task);
        }
        let nearest = self.world.sentences.as_ref().and_then(|sentences| {
            let each = (0..experiment.tasks.len()).flat_map(|task| {
                experiment
                    .sentences(task, Split::Train)
                    .iter()
                    .map(move |own| (task, sentences.likeness(own, text)))
            });
            each.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(task, _)| task)
        });
        let task = nearest.with_context(|| {
            format!("there is no task `{text}`; `piqt tasks --experiment {}` lists them", self.name)
        })?;
        eprintln!("success is judged by the nearest task: {}", experiment.tasks[task].instruction);
        Ok(task)
    }
}

/// The success rate with its interval, and each skill's if there are several, in one line.
pub(super) fn summary(evaluation: &Evaluation, on: &str) -> String {
    let Evaluation { success, ci95: [low, high], episodes, by_skill, diverged, .. } = evaluation;
    let [success, low, high] = [success, low, high].map(|rate| 100.0 * rate);
    let mut notes = vec![format!(
        "success on {on}: {success:.1}% over {episodes} episodes (95% interval {low:.1} to {high:.1})"
    )];
    let skills = by_skill.iter().map(|(skill, rate)| format!("{skill} {:.1}%", 100.0 * rate));
    notes.extend((by_skill.len() > 1).then(|| skills.collect::<Vec<_>>().join(", ")));
    notes.extend((*diverged > 0).then(|| format!("the physics diverged in {diverged}")));
    notes.join("; ")
}

pub fn eval(args: EvalArgs) -> Result<()> {
    let player = Player::new(args.player, None)?;
    let evaluation = evaluate(
        &*player.world.factory(),
        player.behaviour(),
        player.split,
        args.episodes as usize,
        player.seed,
        &|| false,
    )?;
    let evaluation = evaluation.expect("nothing stops it");
    let rows = evaluation.by_task.iter().map(|(task, rate)| format!("{:>6.1}%  {task}\n", 100.0 * rate));
    let reworded = player.world.sentences.is_some() && player.world.config.wordings == Split::HeldOut;
    let on = format!("{} tasks{}", player.split, if reworded { " in held-out words" } else { "" });
    let text = rows.collect::<String>() + &summary(&evaluation, &on);
    let mut value = serde_json::to_value(&evaluation)?;
    value["step"] = player.learned.map_or(0, |(snapshot, _)| snapshot.info.step).into();
    crate::print(args.json, &value, text)
}

pub fn watch(args: WatchArgs) -> Result<()> {
    let is_gif = args.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif"));
    ensure!(is_gif, "--out is {}, but its name must end in .gif", args.out.display());
    // The encoder ignores case and spacing too.
    let said = args.task.map(|text| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" "));
    let player = Player::new(args.player, said.as_deref())?;
    let tasks = match &said {
        None => TaskSampler::new(&player.world.experiment.tasks, player.split)?,
        Some(text) => TaskSampler::only(player.task(text)?),
    };
    let successes = clip::record(
        &player.world,
        player.behaviour(),
        &tasks,
        args.episodes.into(),
        player.seed,
        &args.out,
    )?;
    eprintln!("{}: {successes} of {} episodes succeeded", args.out.display(), args.episodes);
    Ok(())
}
