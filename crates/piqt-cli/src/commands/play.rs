//! `piqt eval` and `piqt watch`

use anyhow::{Context, Result, ensure};
use burn::tensor::Device;
use piqt_algo::Cem;
use piqt_core::{Seed, Split, TaskSampler};
use piqt_sim::{EXPERIMENTS, SimConfig};
use piqt_train::config::validate_cem;
use piqt_train::{Behaviour, Evaluation, Snapshot, evaluate};
use serde::{Deserialize, Serialize};

use crate::args::{BuiltIn, DeviceArg, EvalArgs, PlayerArgs, SplitArg, WatchArgs};
use crate::run_folder::load_policy;
use crate::world::World;
use crate::{clip, config, device, workloads};

/// The settings that can change after training.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    env: SimConfig,
    cem: Option<Cem>,
}

struct Player {
    world: World,
    learned: Option<(Snapshot, Device)>,
    built_in: Option<BuiltIn>,
    split: Split,
    seed: Seed,
}

impl Player {
    fn new(args: PlayerArgs) -> Result<Self> {
        let mut snapshot = args.run.as_deref().map(load_policy).transpose()?;
        let mut world = match &snapshot {
            Some(snapshot) => World::new(&snapshot.info.experiment, &snapshot.info.env)?,
            None => World { experiment: EXPERIMENTS[0].into(), config: SimConfig::default() },
        };
        let mut table = toml::Table::try_from(Settings {
            env: world.config,
            cem: snapshot.as_ref().map(|snapshot| snapshot.info.cem),
        })?;
        config::apply(&mut table, &args.set)?;
        let Settings { env, cem } = config::parse(table)?;
        world = World { experiment: args.experiment.unwrap_or(world.experiment), config: env };
        let spec = world.make()?.spec().clone();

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
                let (info, base) = (snapshot.info.clone(), config::from_settings(&[])?);
                workloads::of_config(
                    "policy",
                    piqt_train::Config {
                        experiment: info.experiment,
                        env: info.env,
                        model: info.model,
                        ..base
                    },
                )
            };
            let device = device::choose(arg, workload)?.device;
            learned = Some((snapshot, device));
        }
        let split = match args.split {
            SplitArg::Train => Split::Train,
            SplitArg::HeldOut => Split::HeldOut,
        };
        Ok(Self { world, learned, built_in: args.policy, split, seed: Seed(args.seed) })
    }

    fn behaviour(&self) -> Behaviour<'_> {
        match (&self.learned, self.built_in) {
            (Some((snapshot, device)), _) => Behaviour::greedy(snapshot, device),
            (None, Some(BuiltIn::Scripted)) => Behaviour::Scripted,
            (None, _) => Behaviour::Random,
        }
    }
}

/// The success rate with its interval, in one line.
pub(super) fn summary(evaluation: &Evaluation, split: Split) -> String {
    let Evaluation { success, ci95: [low, high], episodes, .. } = evaluation;
    let [success, low, high] = [success, low, high].map(|rate| 100.0 * rate);
    format!(
        "success on {split} tasks: {success:.1}% over {episodes} episodes (95% interval {low:.1} to {high:.1})"
    )
}

pub fn eval(args: EvalArgs) -> Result<()> {
    let player = Player::new(args.player)?;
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
    let text = rows.collect::<String>() + &summary(&evaluation, player.split);
    let mut value = serde_json::to_value(&evaluation)?;
    value["step"] = player.learned.map_or(0, |(snapshot, _)| snapshot.info.step).into();
    crate::print(args.json, &value, text)
}

pub fn watch(args: WatchArgs) -> Result<()> {
    let is_gif = args.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif"));
    ensure!(is_gif, "--out is {}, but its name must end in .gif", args.out.display());
    let player = Player::new(args.player)?;
    let env = player.world.make()?;
    let tasks = match &args.task {
        None => TaskSampler::new(env.tasks(), player.split)?,
        Some(text) => {
            let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
            let found = env.tasks().iter().position(|task| task.instruction.eq_ignore_ascii_case(&words));
            let experiment = &player.world.experiment;
            TaskSampler::only(found.with_context(|| {
                format!("there is no task `{text}`; `piqt tasks --experiment {experiment}` lists them")
            })?)
        }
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
