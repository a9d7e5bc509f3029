//! A run as the servers describe it, and whether a worker fits it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use burn::tensor::Device;
use piqt_bench::Workload;
use piqt_cluster::{Layout, Manifest, Member, Pulse, Role, Version, differences};
use piqt_core::EnvFactory;
use piqt_sim2real::Generator;
use piqt_text::Sentences;
use piqt_train::{Config, PolicyInfo, Snapshot, Trainer};
use serde_json::Value;
use toml::Table;

use crate::args::WorkerArgs;
use crate::interrupt::{self, interrupted};
use crate::place::{Keep, Place};
use crate::{config, device, world};

/// Beside the settings: a hash of a user's own experiment's files.
const FILES: &str = "experiment_files";
/// Likewise: the generator's file in base 64, so that no worker needs a copy.
const GENERATOR: &str = "generator_file";

fn files(place: Option<&Place>) -> Value {
    let own =
        place.and_then(Place::world).map(|world| &*world.experiment).filter(|own| !own.files.is_empty());
    own.map(|own| world::digest("", own)).into()
}

pub fn manifest(trainer: &Trainer, place: Option<&Place>, shards: usize) -> Result<Manifest> {
    let Trainer { config, interface, .. } = trainer;
    let mut settings = serde_json::to_value(config)?;
    settings[FILES] = files(place);
    if let Some(generator) = place.and_then(Place::world).and_then(|world| world.generator.as_ref()) {
        settings[GENERATOR] = BASE64_STANDARD.encode(&generator.bytes).into();
    }
    Ok(Manifest {
        settings,
        interface: interface.clone(),
        layout: Layout {
            spec: interface.spec.clone(),
            frames: config.model.frames,
            outlook: config.outlook(),
        },
        budgets: [config.replay.memory_mb, config.data.memory_mb].map(|megabytes| (megabytes << 20) / shards),
    })
}

pub fn settings(manifest: &Manifest) -> Result<Config> {
    let mut settings = manifest.settings.clone();
    if let Some(settings) = settings.as_object_mut() {
        settings.retain(|key, _| key != FILES && key != GENERATOR);
    }
    let config: Config = serde_json::from_value(settings).context(
        "the run has settings that this piqt does not know; use one release of piqt for every role",
    )?;
    config.validate().map(|()| config)
}

/// The newest policy that a worker has.
pub struct Latest {
    info: PolicyInfo,
    count: usize,
    held: Option<(Version, Snapshot)>,
}

impl Latest {
    pub fn new(config: &Config, manifest: &Manifest) -> Result<Self> {
        let info = PolicyInfo::new(config, &manifest.interface, 0);
        Ok(Self { count: info.weights()?, info, held: None })
    }

    pub fn get(&mut self, member: &mut Member, heard: Option<(usize, Pulse)>) -> Option<&Snapshot> {
        let held = self.held.as_ref().map(|(version, _)| *version);
        if let Some(weights) = heard.and_then(|heard| member.pull(heard, 0, held, self.count)) {
            let info = PolicyInfo { step: weights.version.step, ..self.info.clone() };
            self.held = Some((weights.version, Snapshot { info, weights: weights.values }));
        }
        self.held.as_ref().map(|(_, snapshot)| snapshot)
    }
}

/// A worker that has joined a run whose settings agree with its own.
pub struct Joined {
    pub member: Member,
    pub config: Config,
    pub sentences: Arc<Sentences>,
    /// The settings that the worker was given.
    given: Table,
}

impl Joined {
    /// `None` if Ctrl-C came first.
    pub fn new(args: &WorkerArgs, role: Role) -> Result<Option<Self>> {
        let given = config::given(args.config.as_deref(), &args.place, &args.set)?;
        let sentences = Sentences::new(args.encoder.folder.as_deref())?;
        let cluster = super::servers(args.servers.redis.as_deref(), &args.servers.run)?;
        interrupt::catch()?;
        let Some(member) = Member::join(&cluster, role, &interrupted)? else { return Ok(None) };
        let config = settings(&member.manifest)?;

        let mut ours = Table::try_from(&config)?;
        // Paths differ from host to host.
        let is_path = |key: &str, value: &toml::Value| {
            key == "dataset"
                || key == "sim2real"
                || key == "experiment" && value.as_str().is_some_and(piqt_sim::is_file)
        };
        config::merge(
            &mut ours,
            given.clone().into_iter().filter(|(key, value)| !is_path(key, value)).collect(),
        );
        let env = config::env_section(ours["env"].clone().try_into()?, config.experiment.is_some())?;
        let ours = Config { env, ..config::parse(ours)? };
        let changes = differences("", &serde_json::to_value(ours)?, &serde_json::to_value(&config)?);
        ensure!(
            changes.is_empty(),
            "this {role} does not fit the run `{}`: {}",
            cluster.run,
            changes.join("; ")
        );
        Ok(Some(Self { member, config, sentences, given }))
    }

    /// A server may name a built-in world. It never chooses a file to read or a module to import.
    pub fn environments(&self) -> Result<Arc<EnvFactory>> {
        let (Self { config, given, sentences, .. }, manifest) = (self, &self.member.manifest);
        if let Some(gym) = &config.gym {
            let explorer = config.env["explorer"].as_str();
            let is_named = |table: &Table| {
                explorer.is_none() || table.get("env").is_some_and(|env| env.get("explorer").is_some())
            };
            let also = explorer.map_or(String::new(), |explorer| format!(" --explorer {explorer}"));
            ensure!(
                given.contains_key("gym") && is_named(given),
                "the run plays in Python code; to run that here, pass --gym {gym}{also}"
            );
        }
        let own = given.get("experiment").and_then(toml::Value::as_str);
        let experiment = own.or(config.experiment.as_deref().filter(|name| !piqt_sim::is_file(name)));
        ensure!(
            experiment.is_some() == config.experiment.is_some(),
            "the run's `experiment` is {}; pass a copy of any such file as --experiment",
            manifest.settings["experiment"]
        );
        let generator = manifest.settings[GENERATOR].as_str().map(|text| {
            Generator::from_bytes(&BASE64_STANDARD.decode(text)?).context("the run's generator is wrong")
        });
        let place =
            Place::open(experiment, config.gym.as_deref(), &config.env, generator.transpose()?, sentences)?;
        ensure!(
            files(place.as_ref()) == manifest.settings[FILES],
            "the files of `experiment` differ from the run's; copy the experiment/ folder of its run folder"
        );
        let place =
            place.context("the run has no environment; a collector can only stream a --dataset into it")?;
        place.factory(&manifest.interface, config.target.discount, Keep::Nothing)
    }

    pub fn device(&self, args: &WorkerArgs) -> Result<Device> {
        let workload =
            || Workload::new(&self.config.preset, self.config.clone(), &self.member.manifest.interface.spec);
        Ok(device::choose(args.device, workload)?.device)
    }

    /// The policy, and where it acts.
    pub fn policy(&self, args: &WorkerArgs) -> Result<(Latest, Device)> {
        let latest = Latest::new(&self.config, &self.member.manifest)?;
        let device = if latest.info.acts_best_on_cpu()? { Device::flex() } else { self.device(args)? };
        Ok((latest, device))
    }
}
