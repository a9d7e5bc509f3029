//! A run's keys on one server. A method returns `None` if the server is lost.
//!
//! Only the pulse expires, so a `volatile-…` eviction policy takes nothing else.

use anyhow::{Context, Result};
use redis::{FromRedisValue, Pipeline, Value, pipe};

use crate::message::{Label, Manifest, Pulse, Report};
use crate::server::{Fault, Load, Payload, Server};

/// A learner or a worker that has been silent for this long is gone.
pub(crate) const LIFETIME_SECONDS: u64 = 6;
const EVALUATIONS: isize = 64;

const REPORT: &str = "#!lua flags=allow-oom
redis.call('HSET', KEYS[1], ARGV[1], redis.call('TIME')[1] .. ' ' .. ARGV[2])";

/// The reports that are fresh. It forgets the others.
const REPORTS: &str = "#!lua flags=allow-oom
local now, all, fresh = tonumber(redis.call('TIME')[1]), redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
    local at, report = string.match(all[i + 1], '^(%d+) (.*)$')
    if at and now - tonumber(at) <= tonumber(ARGV[1]) then
        fresh[#fresh + 1], fresh[#fresh + 2] = all[i], report
    else
        redis.call('HDEL', KEYS[1], all[i])
    end
end
return fresh";

/// A connection to one server. A call gives `None` while the server does not answer.
pub struct Shard {
    pub(crate) server: Server,
    prefix: String,
    /// Messages that were skipped since someone last took this count.
    pub malformed: u64,
}

impl Shard {
    pub(crate) fn new(server: Server, run: &str) -> Self {
        Self { server, prefix: format!("piqt:{run}:"), malformed: 0 }
    }

    /// Its address, for messages.
    pub fn name(&self) -> String {
        self.server.name()
    }

    /// What the server says of its own load.
    pub fn load(&mut self) -> Option<Load> {
        self.server.load()
    }

    pub(crate) fn quiet(mut self) -> Self {
        self.server.quiet = true;
        self
    }

    pub(crate) fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The replies. A full server gives up its oldest episodes to make room.
    pub(crate) fn ask_all(&mut self, commands: &Pipeline, payload: Option<Payload>) -> Option<Vec<Value>> {
        loop {
            match self.server.ask(commands, payload) {
                Err(Fault::Full) if self.make_room()? => {}
                Err(Fault::Full) => {
                    self.server.tell("it is at its maxmemory, and this run has no episodes left to drop");
                    return None;
                }
                replies => return replies.ok(),
            }
        }
    }

    /// The last reply.
    pub(crate) fn ask<T: FromRedisValue>(&mut self, commands: &Pipeline) -> Option<T> {
        T::from_redis_value(self.ask_all(commands, None)?.pop()?).ok()
    }

    pub(crate) fn get(&mut self, name: impl std::fmt::Display) -> Option<Option<Vec<u8>>> {
        self.ask(pipe().get(self.key(name)))
    }

    pub(crate) fn counted<T>(&mut self, read: Option<T>) -> Option<T> {
        self.malformed += u64::from(read.is_none());
        read
    }

    /// The run's description, once a learner has written it.
    pub fn manifest(&mut self) -> Result<Option<Manifest>> {
        let read = self.get("manifest").flatten().map(|bytes| Manifest::from_bytes(&bytes));
        read.transpose().with_context(|| format!("cannot use the run on {}", self.name()))
    }

    /// The same from the first of `shards` that has it.
    pub fn any_manifest(shards: &mut [Self]) -> Result<Option<Manifest>> {
        shards.iter_mut().find_map(|shard| shard.manifest().transpose()).transpose()
    }

    /// How many malformed messages `shards` have skipped since this was last asked.
    pub(crate) fn take_malformed(shards: &mut [Self]) -> u64 {
        shards.iter_mut().map(|shard| std::mem::take(&mut shard.malformed)).sum()
    }

    /// `None` also if the learner is gone.
    pub fn pulse(&mut self) -> Option<Pulse> {
        let bytes = self.get("pulse")??;
        self.counted(serde_json::from_slice(&bytes).ok())
    }

    /// Takes up to `count` of the episodes that the learner asks for.
    pub fn claim(&mut self, count: u64) -> Option<u64> {
        let left: i64 = self.ask(pipe().decr(self.key("wanted"), count))?;
        Some(count.saturating_add_signed(left.min(0)))
    }

    /// How many labelled batches wait for the learner.
    pub fn queued(&mut self) -> Option<usize> {
        self.ask(pipe().llen(self.key("labels")))
    }

    /// Past `capacity`, the oldest labels go.
    pub fn offer(&mut self, label: Label, capacity: usize) -> Option<()> {
        let key = self.key("labels");
        let payload = Payload { command: 0, bytes: &label.into_bytes() };
        self.ask_all(pipe().rpush(&key, "").ltrim(&key, -(capacity as isize), -1), Some(payload)).map(drop)
    }

    /// Waits for a second at most.
    pub(crate) fn take_label(&mut self) -> Option<Option<Label>> {
        let popped: Option<(Value, Vec<u8>)> = self.ask(pipe().blpop(self.key("labels"), 1.0))?;
        Some(popped.and_then(|(_, bytes)| self.counted(Label::from_bytes(bytes))))
    }

    /// Leaves an evaluation for the learner.
    pub fn send_evaluation(&mut self, bytes: &[u8]) -> Option<()> {
        let key = self.key("evaluations");
        self.ask(pipe().rpush(&key, bytes).ltrim(&key, -EVALUATIONS, -1))
    }

    pub(crate) fn take_evaluation(&mut self) -> Option<Vec<u8>> {
        self.ask(pipe().lpop(self.key("evaluations"), None))?
    }

    pub(crate) fn report(&mut self, id: u64, report: &Report) -> Option<()> {
        let report = serde_json::to_string(report).ok()?;
        self.ask(pipe().cmd("EVAL").arg((REPORT, 1, self.key("workers"), id, report)))
    }

    /// Of the workers that report to this server, by id.
    pub fn reports(&mut self) -> Option<Vec<(String, Report)>> {
        let all: Vec<(String, Vec<u8>)> =
            self.ask(pipe().cmd("EVAL").arg((REPORTS, 1, self.key("workers"), LIFETIME_SECONDS)))?;
        let read = |(id, bytes): (_, Vec<u8>)| Some((id, self.counted(serde_json::from_slice(&bytes).ok())?));
        Some(all.into_iter().filter_map(read).collect())
    }

    /// Removes every key of the run, and returns how many there were.
    pub fn clear(&mut self) -> Option<usize> {
        let (mut cursor, mut count) = (0, 0);
        loop {
            let keys: Vec<Vec<u8>>;
            (cursor, keys) = self.ask::<(u64, _)>(pipe().cmd("SCAN").arg((
                cursor,
                "MATCH",
                self.key("*"),
                "COUNT",
                1000,
            )))?;
            if !keys.is_empty() {
                count += self.ask::<usize>(pipe().unlink(keys))?;
            }
            if cursor == 0 {
                return Some(count);
            }
        }
    }
}
