//! Who plays and where, for `eval`, `watch` and `dataset record`.

use anyhow::{Context, Result, ensure};
use burn::tensor::Device;
use piqt_algo::Cem;
use piqt_bench::Workload;
use piqt_core::outside::Interface;
use piqt_core::{EnvFactory, Seed, Split};
use piqt_sim::EXPERIMENTS;
use piqt_text::Sentences;
use piqt_train::config::{Sim2realConfig, validate_cem};
use piqt_train::{Behaviour, Config, Snapshot};
use serde::Deserialize;
use toml::Table;

use crate::args::{BuiltIn, DeviceArg, PlayerArgs, SplitArg};
use crate::place::{Keep, Place};
use crate::run_folder::load_policy;
use crate::{config, device, world};

/// The settings that can change after training.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    env: Table,
    cem: Option<Cem>,
    sim2real: Option<Sim2realConfig>,
}

pub struct Player {
    pub experiment: Option<String>,
    pub place: Place,
    pub interface: Interface,
    pub learned: Option<(Snapshot, Device)>,
    pub split: Split,
    pub seed: Seed,
    built_in: BuiltIn,
}

/// The device that a policy acts on.
pub fn acting_device(snapshot: &Snapshot, arg: DeviceArg) -> Result<Device> {
    let info = &snapshot.info;
    let arg = if arg == DeviceArg::Auto && info.acts_best_on_cpu()? { DeviceArg::Cpu } else { arg };
    let workload = || {
        let config = Config { model: info.model.clone(), ..config::from_settings(&[])? };
        Workload::new("policy", config, &info.interface.spec)
    };
    Ok(device::choose(arg, workload)?.device)
}

impl Player {
    /// A policy that is told by language hears `said`, if there is one.
    pub fn new(args: PlayerArgs, said: Option<&str>) -> Result<Self> {
        let mut snapshot = args.run.as_deref().map(load_policy).transpose()?;
        let info = snapshot.as_ref().map(|snapshot| &snapshot.info);
        let (experiment, gym) = match (args.place.experiment, args.place.gym, info) {
            (None, None, Some(info)) => (info.experiment.clone(), info.gym.clone()),
            (None, None, None) => (Some(EXPERIMENTS[0].into()), None),
            (experiment, gym, _) => (experiment, gym),
        };
        let mut table = Table::new();
        if let Some(info) = info {
            table.insert("cem".into(), toml::Value::try_from(info.cem)?);
            // A world's settings mean nothing to a Gymnasium environment, nor the other way round.
            if info.experiment.is_some() == experiment.is_some() {
                table.insert("env".into(), toml::Value::try_from(&info.env)?);
            }
        }
        config::apply(&mut table, &args.set)?;
        config::set(&mut table, "env.explorer", args.place.explorer);
        ensure!(
            args.look.is_none() || experiment.is_some(),
            "--look needs an --experiment; a --gym draws its own frames"
        );
        config::set(&mut table, "env.look", args.look);
        let Settings { env, cem, sim2real } = config::parse(table)?;
        let (env, sentences) = (
            config::env_section(env, experiment.is_some())?,
            Sentences::new(args.encoder.folder.as_deref())?,
        );
        // The policy has seen simulated frames only through its generator, and a real camera's need none.
        let trained = info.filter(|_| experiment.is_some() && env["look"] != "shifted");
        let sim2real = sim2real.or(trained.map(|info| info.sim2real.clone())).unwrap_or_default();
        let generator = world::generator(&sim2real)?;
        let place = Place::open(experiment.as_deref(), gym.as_deref(), &env, generator, &sentences)?;
        let mut place = place.context(
            "this policy learned from a dataset alone; say where it plays with --gym or --experiment",
        )?;

        let (built_in, seed) = (args.policy.unwrap_or(BuiltIn::Scripted), Seed(args.seed));
        let mut split = match args.split {
            SplitArg::Train => Split::Train,
            SplitArg::HeldOut => Split::HeldOut,
        };
        let mut interface =
            info.map_or_else(|| place.interface(seed, false), |info| Ok(info.interface.clone()))?;
        match &mut place {
            Place::Sim(world) => {
                world.said = said.map(Into::into);
                split = world.choose(split);
            }
            Place::Gym(gym, _) => {
                let is_scripted = info.is_none() && matches!(built_in, BuiltIn::Scripted);
                ensure!(
                    !is_scripted || gym.config.explorer.is_some(),
                    "{} has no scripted explorer; name one with --explorer, or pass --policy random",
                    gym.id
                );
                interface.rewards = gym.config.reward.unwrap_or(interface.rewards);
            }
        }
        let mut learned = None;
        if let Some((mut snapshot, cem)) = snapshot.take().zip(cem) {
            validate_cem("cem", &cem)?;
            snapshot.info.cem = cem;
            let device = acting_device(&snapshot, args.device)?;
            learned = Some((snapshot, device));
        }
        Ok(Self { experiment, place, interface, learned, split, seed, built_in })
    }

    pub fn behaviour(&self) -> Behaviour<'_> {
        match (&self.learned, self.built_in) {
            (Some((snapshot, device)), _) => Behaviour::greedy(snapshot, device),
            (None, BuiltIn::Scripted) => Behaviour::Scripted,
            (None, BuiltIn::Random) => Behaviour::Random,
        }
    }

    pub fn factory(&self, keep: Keep) -> Result<std::sync::Arc<EnvFactory>> {
        // Nothing is learned, so no discount is needed.
        self.place.factory(&self.interface, 0.0, keep)
    }
}
