//! The newest episodes that fit a memory budget. Each frame is kept once, as bytes.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use piqt_core::Episode;
use rand::{Rng, RngExt};

/// One action of an episode, with the observations before and after it.
#[derive(Clone, Copy)]
pub struct Transition<'a> {
    pub episode: &'a Episode,
    pub step: usize,
}

pub struct Sample<'a> {
    pub transitions: Vec<Transition<'a>>,
    /// This many, at the front, were drawn from examples alone.
    pub successes: usize,
}

impl Sample<'_> {
    /// Both samples as one, with the examples of both at its front.
    pub fn join(mut self, other: Self) -> Self {
        self.transitions.splice(self.successes..self.successes, other.transitions);
        Self { successes: self.successes + other.successes, ..self }
    }
}

/// Episodes in order, each with the running count of steps at its end.
#[derive(Default)]
struct Pool(VecDeque<(u64, Arc<Episode>)>);

impl Pool {
    fn push(&mut self, episode: Arc<Episode>) {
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
    fn draw(&self, rng: &mut impl Rng) -> Transition<'_> {
        let position = rng.random_range(self.steps());
        let (end, episode) = &self.0[self.0.partition_point(|(end, _)| *end <= position)];
        Transition { episode, step: episode.steps() - (end - position) as usize }
    }
}

/// A pool for each skill that has any episodes.
#[derive(Default)]
struct Pools(BTreeMap<String, Pool>);

impl Pools {
    fn push(&mut self, episode: &Arc<Episode>) {
        self.0.entry(episode.skill.clone()).or_default().push(episode.clone());
    }

    fn drop_oldest(&mut self, skill: &str) {
        let pool = self.0.get_mut(skill).expect("each episode is in its skill's pool");
        pool.0.pop_front();
        if pool.0.is_empty() {
            self.0.remove(skill);
        }
    }

    /// The skills take turns, from a random one, so each has its share of even a small batch.
    fn draw<'a>(&'a self, count: usize, rng: &mut impl Rng, out: &mut Vec<Transition<'a>>) {
        let turns = self.0.values().cycle().skip(rng.random_range(0..self.0.len().max(1)));
        out.extend(turns.take(count).map(|pool| pool.draw(rng)));
    }
}

pub struct Replay {
    budget: usize,
    bytes: usize,
    /// The number of the oldest episode held. Episodes are numbered as they are added.
    first: u64,
    episodes: VecDeque<Arc<Episode>>,
    all: Pools,
    successes: Pools,
    /// Whether the policy's own successes are examples too. Set it before the first episode.
    pub own_examples: bool,
}

impl Replay {
    /// An empty replay whose first episode will have the number `first`.
    pub fn new(budget: usize, first: u64) -> Self {
        Self {
            budget,
            bytes: 0,
            first,
            episodes: VecDeque::new(),
            all: Pools::default(),
            successes: Pools::default(),
            own_examples: false,
        }
    }

    /// Whether an episode is worth imitating. As a rule the policy's own successes are not: a policy
    /// that copies itself keeps each bad habit that it picks up, and decays.
    fn is_example(&self, episode: &Episode) -> bool {
        episode.success && (episode.scripted || self.own_examples)
    }

    /// Adds an episode, and drops the oldest ones until the rest fit. The newest always stays.
    pub fn push(&mut self, episode: Episode) {
        assert!(episode.steps() > 0);
        let episode = Arc::new(episode);
        self.bytes += episode.bytes();
        if self.is_example(&episode) {
            self.successes.push(&episode);
        }
        self.all.push(&episode);
        self.episodes.push_back(episode);
        while self.bytes > self.budget && self.episodes.len() > 1 {
            let oldest = self.episodes.pop_front().expect("there are two or more");
            if self.is_example(&oldest) {
                self.successes.drop_oldest(&oldest.skill);
            }
            self.all.drop_oldest(&oldest.skill);
            self.bytes -= oldest.bytes();
            self.first += 1;
        }
    }

    /// Draws `count` transitions with replacement: `success_share` of them from
    /// examples if there are any, and the rest from all. Skills have equal shares of both.
    pub fn sample(&self, count: usize, success_share: f64, rng: &mut impl Rng) -> Sample<'_> {
        let mut transitions = Vec::with_capacity(count);
        self.successes.draw((count as f64 * success_share).round() as usize, rng, &mut transitions);
        let successes = transitions.len();
        self.all.draw(count - successes, rng, &mut transitions);
        Sample { transitions, successes }
    }

    /// The numbers of the episodes held.
    pub fn numbers(&self) -> Range<u64> {
        self.first..self.first + self.episodes.len() as u64
    }

    pub fn episode(&self, number: u64) -> &Episode {
        &self.episodes[(number - self.first) as usize]
    }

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
