//! Where a run's servers are. A URL may hold a password, so none is ever shown.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use redis::{Client, IntoConnectionInfo};

use crate::server::Server;
use crate::shard::Shard;

const MAX_SERVERS: usize = 1024;

/// A run's name and its servers.
#[derive(Clone)]
pub struct Cluster {
    clients: Vec<Client>,
    /// It is in every key, so runs can share servers.
    pub run: String,
}

impl Cluster {
    /// `urls` are separated by commas. `password` is for those that have none.
    pub fn new(urls: &str, password: Option<&str>, run: &str) -> Result<Self> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        ensure!(
            (1..=64).contains(&run.len()) && run.chars().all(is_plain),
            "a run's name has 1 to 64 letters, digits, dots, dashes and underscores"
        );
        let client = |(index, url): (usize, &str)| {
            let info = url.into_connection_info().ok().with_context(|| {
                format!(
                    "server {} is not a URL such as redis://HOST:6379 or rediss://USER:PASSWORD@HOST; \
                     percent-encode any of `,/?#` in a password",
                    index + 1
                )
            })?;
            let mut settings = info.redis_settings().clone();
            if let (None, Some(password)) = (settings.password(), password) {
                settings = settings.set_password(password);
            }
            let tcp = info.tcp_settings().clone().set_nodelay(true);
            Ok(Client::open(info.set_redis_settings(settings).set_tcp_settings(tcp))?)
        };
        let urls = urls.split(',').map(str::trim).filter(|url| !url.is_empty());
        let clients = urls.enumerate().map(client).collect::<Result<Vec<_>>>()?;
        ensure!((1..=MAX_SERVERS).contains(&clients.len()), "name from 1 to {MAX_SERVERS} servers");
        let place = |client: &Client| {
            let info = client.get_connection_info();
            (info.addr().to_string(), info.redis_settings().db())
        };
        ensure!(
            BTreeSet::from_iter(clients.iter().map(place)).len() == clients.len(),
            "a server is named twice"
        );
        Ok(Self { clients, run: run.into() })
    }

    /// Each connects when it is first used.
    pub fn shards(&self) -> Vec<Shard> {
        self.clients.iter().map(|client| Shard::new(Server::new(client.clone()), &self.run)).collect()
    }

    /// The same, connected at once. A server that is unfit or refuses the password is an error, but one
    /// that does not answer may yet come up.
    pub fn connect(&self) -> Result<Vec<Shard>> {
        let mut shards = self.shards();
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(shards.iter_mut().map(|shard| scope.spawn(|| shard.server.open())));
            threads.into_iter().try_for_each(|thread| thread.join().expect("connecting does not panic"))
        })?;
        Ok(shards)
    }
}
