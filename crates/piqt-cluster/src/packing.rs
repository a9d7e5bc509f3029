//! An episode as one value on a server: a head, then a record of one size for each observation. Any
//! transition is then two ranges of bytes, however long its episode is.

use std::ops::Range;

use anyhow::{Result, ensure};
use piqt_core::{Bounds, Context, Ending, Episode, Observation, Spec};
use piqt_replay::{Held, Outlook, Row, Transition};
use serde::{Deserialize, Serialize};

use crate::ring::Ring;

/// The most that a server takes in one value.
const MAX_BYTES: usize = 512 << 20;
/// An entry starts with its id in this many hexadecimal digits, which is all that the server's scripts read.
const ID_DIGITS: usize = 16;

/// The sizes that fix where each of an episode's records lies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Of observations and actions.
    pub spec: Spec,
    /// How many observations the network reads at once.
    pub frames: usize,
    /// The later states and the return that each record holds.
    pub outlook: Outlook,
}

/// An episode's line in a shard's index: enough to draw from it without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// No other episode of the run has it.
    #[serde(skip)]
    pub id: u64,
    /// Where it was read from.
    #[serde(skip)]
    pub(crate) ring: Ring,
    /// Its place in that ring's index.
    #[serde(skip)]
    pub number: u64,
    steps: u32,
    head_bytes: u32,
    bytes: u32,
    skill: String,
    success: bool,
    scripted: bool,
    /// Its return in the environment's own units, or `None` if the run has counted it before.
    pub score: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Head {
    task: usize,
    context: Context,
    ending: Ending,
}

/// A transition, read without the rest of its episode.
pub struct Excerpt {
    context: Context,
    first: Observation,
    seen: Vec<Observation>,
    /// The action, the reward, whether the task goes on, the return, and the later states.
    outcome: Vec<f32>,
}

impl Held for Entry {
    fn steps(&self) -> usize {
        self.steps as usize
    }

    fn bytes(&self) -> usize {
        self.bytes as usize
    }

    fn skill(&self) -> &str {
        &self.skill
    }

    fn is_success(&self) -> bool {
        self.success
    }

    fn is_scripted(&self) -> bool {
        self.scripted
    }
}

impl Entry {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = format!("{:0ID_DIGITS$x}", self.id).into_bytes();
        postcard::to_extend(self, &mut bytes).expect("a vector has room");
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8], ring: Ring, number: u64, layout: &Layout) -> Option<Self> {
        let (id, rest) = bytes.split_at_checked(ID_DIGITS)?;
        let id = u64::from_str_radix(str::from_utf8(id).ok()?, 16).ok()?;
        let entry = Self { id, ring, number, ..postcard::from_bytes(rest).ok()? };
        let fits = layout.start(&entry, entry.steps() + 1) == entry.bytes();
        (fits && entry.steps > 0 && entry.score.is_none_or(f64::is_finite)).then_some(entry)
    }
}

impl Layout {
    fn observed(&self) -> usize {
        self.spec.state_dim + 3 + 2 * self.spec.action_dim
    }

    fn floats(&self) -> usize {
        self.observed() + self.spec.action_dim + 3 + self.outlook.steps.len() * self.spec.state_dim
    }

    /// The bytes of one observation's record.
    pub fn stride(&self) -> usize {
        self.spec.image.bytes() + 4 * self.floats()
    }

    fn start(&self, entry: &Entry, record: usize) -> usize {
        entry.head_bytes as usize + record * self.stride()
    }

    /// An episode's index entry and its bytes.
    pub fn pack(&self, episode: &Episode, id: u64, score: Option<f64>) -> Result<(Entry, Vec<u8>)> {
        let Episode { task, context, ending, .. } = episode;
        let mut bytes = postcard::to_vec(&Head { task: *task, context: context.clone(), ending: *ending })?;
        let (head_bytes, records) = (bytes.len(), episode.observations.len() * self.stride());
        ensure!(
            head_bytes + records <= MAX_BYTES,
            "an episode of {} steps takes {} MB, and a server takes at most {} MB; end episodes sooner, or use smaller images",
            episode.steps(),
            records >> 20,
            MAX_BYTES >> 20
        );
        bytes.reserve_exact(records);
        let mut floats = Vec::with_capacity(self.floats());
        for (step, Observation { image, state, gripper, bounds }) in episode.observations.iter().enumerate() {
            floats.clear();
            floats.extend(state);
            floats.extend(gripper.map_or([0.0; 3], |[x, y]| [1.0, x, y]));
            floats.extend(bounds.low.iter().chain(&bounds.high));
            if step < episode.steps() {
                let row = Transition { episode, step }.row(&self.outlook);
                floats.extend(row.action);
                floats.extend([row.reward, row.continues.into(), row.collected]);
                floats.extend(row.later.into_iter().flatten());
            }
            floats.resize(self.floats(), 0.0);
            bytes.extend_from_slice(image);
            bytes.extend_from_slice(bytemuck::cast_slice(&floats));
        }
        let entry = Entry {
            id,
            ring: Ring::default(),
            number: 0,
            steps: episode.steps() as u32,
            head_bytes: head_bytes as u32,
            bytes: bytes.len() as u32,
            skill: episode.skill.clone(),
            success: episode.success,
            scripted: episode.scripted,
            score,
        };
        Ok((entry, bytes))
    }

    /// The head with the first record, and the records that the network sees at `step` and after it.
    pub fn ranges(&self, Transition { episode: entry, step }: Transition<Entry>) -> [Range<usize>; 2] {
        [
            0..self.start(entry, 1),
            self.start(entry, (step + 1).saturating_sub(self.frames))..self.start(entry, step + 2),
        ]
    }

    fn head<'a>(&self, entry: &Entry, bytes: &'a [u8]) -> Option<(Head, &'a [u8])> {
        let (head, records) = bytes.split_at_checked(entry.head_bytes as usize)?;
        let head: Head = postcard::from_bytes(head).ok()?;
        let Context { markers, embedding, .. } = &head.context;
        let fits = markers.len() <= self.spec.markers
            && markers
                .iter()
                .all(|marker| marker.role < self.spec.marker_roles && marker.x.abs() + marker.y.abs() < 1e3)
            && embedding.len() == self.spec.embedding_dim
            && embedding.iter().all(|value| value.is_finite());
        fits.then_some((head, records))
    }

    /// Each observation with its outcome.
    fn records(&self, bytes: &[u8]) -> Option<(Vec<Observation>, Vec<Vec<f32>>)> {
        let record = |bytes: &[u8]| {
            let (image, floats) = bytes.split_at(self.spec.image.bytes());
            let mut floats: Vec<f32> = bytemuck::pod_collect_to_vec(floats);
            floats.iter().all(|value| value.is_finite()).then_some(())?;
            let outcome = floats.split_off(self.observed());
            let (state, rest) = floats.split_at(self.spec.state_dim);
            let (&[is_located, x, y], bounds) = rest.split_first_chunk()?;
            let (low, high) = bounds.split_at(self.spec.action_dim);
            low.iter().zip(high).all(|(low, high)| low <= high).then_some(())?;
            let (gripper, bounds) =
                ((is_located > 0.0).then_some([x, y]), Bounds { low: low.into(), high: high.into() });
            Some((Observation { image: image.into(), state: state.into(), gripper, bounds }, outcome))
        };
        bytes.chunks_exact(self.stride()).map(record).collect()
    }

    /// From the bytes of its [ranges](Self::ranges). `None` if they are malformed.
    pub fn excerpt(&self, transition: Transition<Entry>, parts: [&[u8]; 2]) -> Option<Excerpt> {
        (parts.map(<[u8]>::len) == self.ranges(transition).map(|range| range.len())).then_some(())?;
        let (head, first) = self.head(transition.episode, parts[0])?;
        let (first, (seen, mut outcomes)) = (self.records(first)?.0.pop()?, self.records(parts[1])?);
        Some(Excerpt { context: head.context, first, outcome: outcomes.swap_remove(seen.len() - 2), seen })
    }

    /// The transition that an excerpt holds.
    pub fn row<'a>(&self, Excerpt { context, first, seen, outcome }: &'a Excerpt) -> Row<'a> {
        let ((action, rest), width) = (outcome.split_at(self.spec.action_dim), self.spec.state_dim);
        let later = (0..self.outlook.steps.len()).map(|index| &rest[3 + index * width..][..width]).collect();
        Row {
            context,
            first,
            seen,
            action,
            reward: rest[0],
            continues: rest[1] > 0.0,
            collected: rest[2],
            later,
        }
    }

    /// `None` if it is malformed.
    pub fn unpack(&self, entry: &Entry, bytes: &[u8]) -> Option<Episode> {
        (bytes.len() == entry.bytes()).then_some(())?;
        let (Head { task, context, ending }, records) = self.head(entry, bytes)?;
        let ((observations, outcomes), width) = (self.records(records)?, self.spec.action_dim);
        let taken =
            outcomes[..entry.steps()].iter().map(|outcome| (outcome[..width].to_vec(), outcome[width]));
        let ((actions, rewards), Entry { skill, success, scripted, .. }) = (taken.unzip(), entry.clone());
        Some(Episode { task, skill, context, observations, actions, rewards, ending, success, scripted })
    }
}
