//! The servers and workers of `piqt cluster up`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use clap::ValueEnum;
use piqt_cluster::{Attached, Cluster, LocalServer};
use piqt_core::say;
use piqt_train::Config;

use super::{PASSWORD, RUN, SERVERS};
use crate::args::UpArgs;
use crate::run_folder;

pub struct Crew {
    /// They go before the servers do.
    workers: Vec<(&'static str, Attached)>,
    servers: Vec<LocalServer>,
    /// How to start piqt.
    launcher: Vec<OsString>,
    /// What every worker is passed.
    flags: Vec<OsString>,
    collectors: usize,
    updaters: usize,
}

impl Crew {
    pub fn new(args: &UpArgs, launcher: Vec<OsString>) -> Result<Self> {
        let device = args.train.device.to_possible_value().expect("no device is hidden");
        let mut flags = Vec::from(["--threads", "1", "--device", device.get_name()].map(OsString::from));
        flags.extend(args.train.encoder.folder.iter().flat_map(|folder| ["--encoder".into(), folder.into()]));
        Ok(Self {
            workers: Vec::new(),
            servers: (0..args.shards).map(|_| LocalServer::private()).collect::<Result<_>>()?,
            launcher,
            flags,
            collectors: args.collectors.into(),
            updaters: args.updaters.into(),
        })
    }

    fn urls(&self) -> String {
        Vec::from_iter(self.servers.iter().map(|server| &server.url[..])).join(",")
    }

    pub fn cluster(&self) -> Result<Cluster> {
        Cluster::new(&self.urls(), None, RUN)
    }

    /// Starts the workers that the run in `folder` needs.
    pub(super) fn hire(&mut self, config: &Config, folder: &Path) -> Result<()> {
        let (has_place, urls) = (config.experiment.is_some() || config.gym.is_some(), self.urls());
        say!("to watch it: piqt cluster status --redis {urls}");
        let roles = [
            ("collector", usize::from(config.dataset.is_some()), config.dataset.as_deref()),
            ("collector", if has_place { self.collectors } else { 0 }, None),
            ("updater", self.updaters, None),
            ("evaluator", usize::from(has_place && config.run.eval_steps > 0), None),
        ];
        for (role, _, dataset) in roles.into_iter().flat_map(|role| std::iter::repeat_n(role, role.1)) {
            let worker = Attached::start(&self.launcher[0], |command| {
                command.args(&self.launcher[1..]).args(["cluster", role]).args(&self.flags);
                command
                    .arg("--config")
                    .arg(std::path::absolute(folder.join(run_folder::CONFIG)).unwrap_or_default());
                command
                    .args(dataset.iter().flat_map(|path| ["--dataset", path]))
                    .env(SERVERS, &urls)
                    .env_remove(PASSWORD);
            })?;
            self.workers.push((role, worker));
        }
        Ok(())
    }

    /// Starts again whatever was killed. A worker that gave up has said why, and would again.
    pub(super) fn tend(&mut self) -> Result<()> {
        let servers = self.servers.iter_mut().map(|server| ("server", &mut server.process));
        for (role, process) in self.workers.iter_mut().map(|(role, worker)| (*role, worker)).chain(servers) {
            match process.ended() {
                Some(code @ 1..) => bail!("a {role} failed with code {code}"),
                Some(_) => {
                    say!("a {role} was killed, and is started again");
                    process.restart()?;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Ends the workers, all at once.
    pub(super) fn dismiss(&mut self) {
        self.workers.iter_mut().for_each(|(_, worker)| worker.detach());
        self.workers.clear();
    }
}
