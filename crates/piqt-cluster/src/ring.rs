//! A shard's part of the replay: the episodes, an index of them in order, and the state of that index.

use std::fmt;

use piqt_core::Episode;
use piqt_replay::Transition;
use redis::{Value, pipe};

use crate::packing::{Entry, Excerpt, Layout};
use crate::server::Payload;
use crate::shard::Shard;

/// The most entries in one reply, so that no script holds a server up.
const PAGE: usize = 4096;

/// Adds any entry, then drops the oldest episodes until the rest fit. The newest always stays.
/// A budget below zero is a tenth less than what is held.
const KEEP: &str = "#!lua flags=allow-oom
local index, state, prefix, budget, entry = KEYS[1], KEYS[2], ARGV[1], tonumber(ARGV[2]), ARGV[3]
local function key(line) return prefix .. string.sub(line, 1, 16) end
local bytes, dropped = tonumber(redis.call('HGET', state, 'bytes') or 0), 0
if entry then
    redis.call('HSETNX', state, 'epoch', table.concat(redis.call('TIME'), '.'))
    redis.call('RPUSH', index, entry)
    bytes = bytes + redis.call('STRLEN', key(entry))
end
if budget < 0 then budget = 0.9 * bytes end
while bytes > budget and redis.call('LLEN', index) > 1 do
    local oldest = key(redis.call('LPOP', index))
    bytes, dropped = bytes - redis.call('STRLEN', oldest), dropped + 1
    redis.call('DEL', oldest)
end
if entry or dropped > 0 then
    redis.call('HSET', state, 'bytes', string.format('%.0f', bytes))
    redis.call('HINCRBY', state, 'first', dropped)
end
return dropped";

/// The entries from a cursor on. One of another epoch starts again: at the oldest, or at the first unsaved.
const READ: &str = "#!lua flags=no-writes
local state = redis.call('HMGET', KEYS[2], 'epoch', 'first', 'saved', 'bytes')
local epoch, first, from = state[1] or '', tonumber(state[2] or 0), tonumber(ARGV[2])
if epoch ~= ARGV[1] then from = ARGV[3] == '1' and tonumber(state[3] or 0) or 0 end
from = math.max(from, first)
local lines = redis.call('LRANGE', KEYS[1], from - first, from - first + tonumber(ARGV[4]) - 1)
return {epoch, first, redis.call('LLEN', KEYS[1]), tonumber(state[4] or 0), from, lines}";

const MARK_SAVED: &str = "#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], 'epoch') == ARGV[1] then redis.call('HSET', KEYS[1], 'saved', ARGV[2]) end";

/// Each server keeps collected and logged episodes apart, under a budget each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ring {
    /// The collectors' episodes.
    #[default]
    Collected,
    /// A dataset's episodes.
    Logged,
}

impl Ring {
    /// Every ring.
    pub const BOTH: [Self; 2] = [Self::Collected, Self::Logged];
}

impl fmt::Display for Ring {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Logged { "logged" } else { "collected" })
    }
}

/// How far someone has read an index, and what it then held.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    /// It changes when a server loses the ring and starts it again.
    pub epoch: String,
    /// The number of the oldest episode held.
    pub first: u64,
    /// How many were held.
    pub episodes: u64,
    /// Their size, packed.
    pub bytes: u64,
    next: u64,
    /// Whether to start after the episodes that are in the learner's checkpoint.
    skips_saved: bool,
}

impl Cursor {
    pub(crate) fn unsaved() -> Self {
        Self { skips_saved: true, ..Self::default() }
    }
}

impl Shard {
    fn index_keys(&self, ring: Ring) -> (usize, String, String) {
        (2, self.key(format_args!("{ring}:index")), self.key(format_args!("{ring}:state")))
    }

    fn episode_key(&self, ring: Ring, id: u64) -> String {
        self.key(format_args!("{ring}:{id:016x}"))
    }

    /// Adds a packed episode, and drops the oldest that no longer fit `budget`.
    pub fn push(&mut self, ring: Ring, (entry, bytes): &(Entry, Vec<u8>), budget: usize) -> Option<()> {
        let keep = (KEEP, self.index_keys(ring), self.key(format_args!("{ring}:")), budget, entry.to_bytes());
        // One transaction, so that a collector that dies leaves no episode outside the index.
        let mut commands = pipe();
        commands.cmd("MULTI").set(self.episode_key(ring, entry.id), "").cmd("EVAL").arg(keep).cmd("EXEC");
        self.ask_all(&commands, Some(Payload { command: 1, bytes })).map(drop)
    }

    /// Whether the episode is still there.
    pub fn holds(&mut self, ring: Ring, id: u64) -> Option<bool> {
        self.ask(pipe().exists(self.episode_key(ring, id)))
    }

    /// Whether any episode could be dropped.
    pub(crate) fn make_room(&mut self) -> Option<bool> {
        let mut commands = pipe();
        for ring in Ring::BOTH {
            commands.cmd("EVAL").arg((KEEP, self.index_keys(ring), self.key(format_args!("{ring}:")), -1));
        }
        Some(self.server.ask(&commands, None).ok()?.iter().any(|dropped| *dropped != Value::Int(0)))
    }

    fn page(&mut self, ring: Ring, cursor: &mut Cursor, count: usize) -> Option<Vec<Vec<u8>>> {
        let read = (READ, self.index_keys(ring), &cursor.epoch, cursor.next, cursor.skips_saved, count);
        let (epoch, first, episodes, bytes, next, lines) = self.ask(pipe().cmd("EVAL").arg(read))?;
        *cursor = Cursor { epoch, first, episodes, bytes, next, ..*cursor };
        Some(lines)
    }

    /// What a ring holds.
    pub fn survey(&mut self, ring: Ring) -> Option<Cursor> {
        let mut cursor = Cursor::default();
        self.page(ring, &mut cursor, 1).map(|_| cursor)
    }

    /// The entries after the cursor, which moves past them.
    pub fn follow(&mut self, ring: Ring, cursor: &mut Cursor, layout: &Layout) -> Option<Vec<Entry>> {
        let (mut moved, mut entries) = (cursor.clone(), Vec::new());
        loop {
            let epoch = moved.epoch.clone();
            let lines = self.page(ring, &mut moved, PAGE)?;
            if moved.epoch != epoch {
                entries.clear();
            }
            let numbered = lines.iter().zip(moved.next..);
            entries
                .extend(numbered.filter_map(|(line, number)| {
                    self.counted(Entry::from_bytes(line, ring, number, layout))
                }));
            moved.next += lines.len() as u64;
            if lines.len() < PAGE {
                *cursor = moved;
                return Some(entries);
            }
        }
    }

    /// Notes that the collected episodes before `number` are in the learner's checkpoint.
    pub(crate) fn mark_saved(&mut self, epoch: &str, number: u64) -> Option<()> {
        self.ask(pipe().cmd("EVAL").arg((MARK_SAVED, 1, self.index_keys(Ring::Collected).2, epoch, number)))
    }

    /// Each transition, unless its episode is gone or malformed.
    pub fn excerpts(
        &mut self,
        wanted: &[Transition<Entry>],
        layout: &Layout,
    ) -> Option<Vec<Option<Excerpt>>> {
        let mut commands = pipe();
        for &transition in wanted {
            let key = self.episode_key(transition.episode.ring, transition.episode.id);
            for range in layout.ranges(transition) {
                commands.getrange(&key, range.start as isize, range.end as isize - 1);
            }
        }
        let replies = self.ask_all(&commands, None)?;
        let read = |(&transition, replies): (_, &[Value])| match replies {
            [Value::BulkString(head), Value::BulkString(seen)] if !head.is_empty() && !seen.is_empty() => {
                self.counted(layout.excerpt(transition, [head, seen]))
            }
            _ => None,
        };
        Some(wanted.iter().zip(replies.chunks(2)).map(read).collect())
    }

    /// An episode, unless it is gone or malformed.
    pub fn episode(&mut self, entry: &Entry, layout: &Layout) -> Option<Option<Episode>> {
        let bytes: Option<Vec<u8>> = self.ask(pipe().get(self.episode_key(entry.ring, entry.id)))?;
        Some(bytes.and_then(|bytes| self.counted(layout.unpack(entry, &bytes))))
    }
}
