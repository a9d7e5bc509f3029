//! Training's roles as processes of their own, which meet on Valkey or Redis servers.

mod collector;
mod crew;
mod evaluator;
mod feeder;
mod leader;
mod robot;
mod run;
mod status;
mod updater;

use std::env;

use anyhow::{Context, Result};
use piqt_cluster::Cluster;

pub(crate) use self::{
    collector::collect, crew::Crew, evaluator::evaluate, feeder::feed, leader::Leader, status::Status,
    updater::update,
};
pub use robot::Robot;

/// A run's name, unless it is given one.
pub const RUN: &str = "main";
const SERVERS: &str = "PIQT_REDIS";
const PASSWORD: &str = "PIQT_REDIS_PASSWORD";

/// The servers that `urls` or else the environment names.
pub(crate) fn servers(urls: Option<&str>, run: &str) -> Result<Cluster> {
    let urls = urls.map(String::from).or_else(|| env::var(SERVERS).ok());
    let urls = urls.with_context(|| format!("name the servers with --redis URL[,URL...] or {SERVERS}"))?;
    Cluster::new(&urls, env::var(PASSWORD).ok().filter(|password| !password.is_empty()).as_deref(), run)
}
