//! The newest episodes that fit a memory budget. Each frame is kept once, as bytes.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use piqt_core::Episode;
use rand::{Rng, RngExt};

/// An episode, or an entry that stands for one on a server.
pub trait Held {
    /// How many actions were taken.
    fn steps(&self) -> usize;
    /// What it takes of a replay's budget.
    fn bytes(&self) -> usize;
    /// Its task's skill.
    fn skill(&self) -> &str;
    /// Whether it ended in success.
    fn is_success(&self) -> bool;
    /// Whether the explorer played it.
    fn is_scripted(&self) -> bool;
}

impl Held for Episode {
    fn steps(&self) -> usize {
        self.steps()
    }

    fn bytes(&self) -> usize {
        self.bytes()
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

/// One action of an episode, with the observations before and after it.
pub struct Transition<'a, E = Episode> {
    /// The episode itself, or only its line in an index.
    pub episode: &'a E,
    /// The action's index.
    pub step: usize,
}

impl<E> Copy for Transition<'_, E> {}

impl<E> Clone for Transition<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

/// The transitions of one pass.
pub struct Sample<'a, E = Episode> {
    /// One a row.
    pub transitions: Vec<Transition<'a, E>>,
    /// This many, at the front, were drawn from examples alone.
    pub successes: usize,
}

/// What a batch is made of.
#[derive(Clone, Copy)]
pub struct Shares {
    /// Its transitions.
    pub rows: usize,
    /// The share that is drawn from examples alone.
    pub examples: f64,
    /// The dataset's share, if there are collected episodes too.
    pub logged: f64,
}

/// Episodes in order, each with the running count of steps at its end.
struct Pool<E>(VecDeque<(u64, Arc<E>)>);

impl<E: Held> Pool<E> {
    fn push(&mut self, episode: Arc<E>) {
        let start = self.0.back().map_or(0, |last| last.0);
        self.0.push_back((start + episode.steps() as u64, episode));
    }

    fn steps(&self) -> Range<u64> {
        match (self.0.front(), self.0.back()) {
            (Some((end, first)), Some((last, _))) => end - first.steps() as u64..*last,
            _ => 0..0,
        }
    }

    /// Uniform over steps, not over episodes.
    fn draw(&self, rng: &mut impl Rng) -> Transition<'_, E> {
        let position = rng.random_range(self.steps());
        let (end, episode) = &self.0[self.0.partition_point(|(end, _)| *end <= position)];
        Transition { episode, step: episode.steps() - (end - position) as usize }
    }
}

/// A pool for each skill that has any episodes.
struct Pools<E>(BTreeMap<String, Pool<E>>);

impl<E: Held> Pools<E> {
    fn push(&mut self, episode: &Arc<E>) {
        self.0.entry(episode.skill().into()).or_insert(Pool(VecDeque::new())).push(episode.clone());
    }

    fn drop_oldest(&mut self, skill: &str) {
        let pool = self.0.get_mut(skill).expect("each episode is in its skill's pool");
        pool.0.pop_front();
        if pool.0.is_empty() {
            self.0.remove(skill);
        }
    }

    /// The skills take turns, from a random one, so each has its share of even a small batch.
    fn draw<'a>(&'a self, count: usize, rng: &mut impl Rng, out: &mut Vec<Transition<'a, E>>) {
        let turns = self.0.values().cycle().skip(rng.random_range(0..self.0.len().max(1)));
        out.extend(turns.take(count).map(|pool| pool.draw(rng)));
    }
}

/// The newest episodes that fit a budget, drawn from evenly by skill.
pub struct Replay<E = Episode> {
    budget: usize,
    bytes: usize,
    /// The number of the oldest episode held. Episodes are numbered as they are added.
    first: u64,
    episodes: VecDeque<Arc<E>>,
    all: Pools<E>,
    successes: Pools<E>,
    /// Whether the policy's own successes are examples too. Set it before the first episode.
    pub own_examples: bool,
}

impl<E: Held> Replay<E> {
    /// An empty replay whose first episode will have the number `first`.
    pub fn new(budget: usize, first: u64) -> Self {
        Self {
            budget,
            bytes: 0,
            first,
            episodes: VecDeque::new(),
            all: Pools(BTreeMap::new()),
            successes: Pools(BTreeMap::new()),
            own_examples: false,
        }
    }

    /// Whether an episode is worth imitating. As a rule the policy's own successes are not: a policy
    /// that copies itself keeps each bad habit that it picks up, and decays.
    fn is_example(&self, episode: &E) -> bool {
        episode.is_success() && (episode.is_scripted() || self.own_examples)
    }

    /// Adds an episode, and drops the oldest ones until the rest fit. The newest always stays.
    pub fn push(&mut self, episode: E) {
        assert!(episode.steps() > 0);
        let episode = Arc::new(episode);
        self.bytes += episode.bytes();
        if self.is_example(&episode) {
            self.successes.push(&episode);
        }
        self.all.push(&episode);
        self.episodes.push_back(episode);
        while self.bytes > self.budget && self.episodes.len() > 1 {
            self.drop_oldest_if(|_| true);
        }
    }

    /// Returns whether it did.
    pub fn drop_oldest_if(&mut self, is_due: impl FnOnce(&E) -> bool) -> bool {
        let Some(oldest) = self.episodes.pop_front_if(|oldest| is_due(oldest)) else { return false };
        if self.is_example(&oldest) {
            self.successes.drop_oldest(oldest.skill());
        }
        self.all.drop_oldest(oldest.skill());
        self.bytes -= oldest.bytes();
        self.first += 1;
        true
    }

    /// Draws `count` transitions with replacement: `success_share` of them from
    /// examples if there are any, and the rest from all. Skills have equal shares of both.
    pub fn sample(&self, count: usize, success_share: f64, rng: &mut impl Rng) -> Sample<'_, E> {
        let mut transitions = Vec::with_capacity(count);
        self.successes.draw((count as f64 * success_share).round() as usize, rng, &mut transitions);
        let successes = transitions.len();
        self.all.draw(count - successes, rng, &mut transitions);
        Sample { transitions, successes }
    }

    /// Draws from these collected episodes and any `logged` ones, with the examples of both at the front.
    pub fn sample_beside<'a>(
        &'a self,
        logged: Option<&'a Self>,
        Shares { rows, examples, logged: share }: Shares,
        rng: &mut impl Rng,
    ) -> Sample<'a, E> {
        let Some(logged) = logged.filter(|logged| !logged.episodes.is_empty()) else {
            return self.sample(rows, examples, rng);
        };
        let count = if self.episodes.is_empty() { rows } else { (rows as f64 * share).round() as usize };
        let (mut both, own) = (logged.sample(count, examples, rng), self.sample(rows - count, examples, rng));
        both.transitions.splice(both.successes..both.successes, own.transitions);
        Sample { successes: both.successes + own.successes, ..both }
    }

    /// The numbers of the episodes held.
    pub fn numbers(&self) -> Range<u64> {
        self.first..self.first + self.episodes.len() as u64
    }

    /// One of those held, by its number.
    pub fn episode(&self, number: u64) -> &E {
        &self.episodes[(number - self.first) as usize]
    }

    /// Of all episodes held.
    pub fn steps(&self) -> u64 {
        self.all.0.values().map(Pool::steps).map(|steps| steps.end - steps.start).sum()
    }

    /// What they take of the budget.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use piqt_core::{Bounds, Context, Ending, Observation, Role, Seed};

    use super::*;

    pub fn episode(task: usize, steps: usize, success: bool) -> Episode {
        let observation = |i| Observation {
            image: vec![i as u8; 1000],
            state: vec![0.5],
            gripper: None,
            bounds: Bounds::full(2),
        };
        Episode {
            task,
            skill: "pick".into(),
            context: Context::default(),
            observations: (0..=steps).map(observation).collect(),
            actions: vec![vec![0.1, -0.1]; steps],
            rewards: vec![0.0; steps],
            ending: Ending::Truncated,
            success,
            scripted: task.is_multiple_of(2),
        }
    }

    #[test]
    fn memory_stays_within_the_budget_and_evicted_episodes_are_never_drawn() {
        let mut replay = Replay::new(50_000, 0);
        let mut rng = Seed(0).stream(Role::Learning, 0);
        for number in 0..200 {
            let skill = (number / 30 % 3).to_string();
            replay.push(Episode { skill, ..episode(number, 1 + number % 7, number % 3 == 0) });
            assert!(replay.bytes() <= 50_000);
            let sample = replay.sample(16, 0.5, &mut rng);
            assert!(sample.transitions.iter().all(|t| replay.numbers().contains(&(t.episode.task as u64))));
            assert!(sample.transitions[..sample.successes].iter().all(|t| t.episode.task % 6 == 0));
        }
        assert!(replay.bytes() > 40_000);
        assert_eq!(replay.episode(199).task, 199);
    }

    #[test]
    fn a_rare_skill_has_its_share_of_each_batch_and_of_its_successes() {
        let mut replay = Replay::new(usize::MAX, 0);
        for (skill, episodes, steps) in [("knock", 2, 1), ("move", 100, 9), ("pick", 10, 3)] {
            for number in 0..episodes {
                replay.push(Episode { skill: skill.into(), ..episode(0, steps, number == 0) });
            }
        }
        let sample = replay.sample(60, 0.5, &mut Seed(0).stream(Role::Learning, 0));
        let (successes, rest) = sample.transitions.split_at(30);
        assert!(sample.successes == 30 && successes.iter().all(|t| t.episode.success));
        for skill in ["knock", "move", "pick"] {
            assert_eq!(
                [successes, rest].map(|half| half.iter().filter(|t| t.episode.skill == skill).count()),
                [10; 2]
            );
        }
    }

    #[test]
    fn every_step_is_equally_likely() {
        let mut replay = Replay::new(usize::MAX, 0);
        replay.push(episode(0, 1, false));
        replay.push(episode(1, 3, false));
        let sample = replay.sample(8000, 0.5, &mut Seed(0).stream(Role::Learning, 0));
        assert_eq!(sample.successes, 0);
        let mut counts = [0; 4];
        sample.transitions.iter().for_each(|t| counts[t.episode.task + t.step] += 1);
        assert!(counts.iter().all(|count| (1850..2150).contains(count)), "{counts:?}");
    }
}
