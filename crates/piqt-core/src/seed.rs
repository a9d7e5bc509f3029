//! Every random stream comes from (run seed, role, index), so counters are all that a run has to
//! store to go on where it stopped.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A generator whose output is the same on every platform.
pub type Stream = ChaCha8Rng;

/// What a stream is for. The numbers are part of what a seed means, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A network's initial weights.
    Weights = 1,
    /// Indexed by episode.
    Collection = 2,
    /// Indexed by gradient step.
    Learning = 3,
    /// Indexed by episode.
    Evaluation = 4,
    /// Indexed by part of an episode: the scene, the explorer's noise.
    Simulation = 5,
    /// Indexed by episode: those that settle an outside environment's scales.
    Survey = 6,
    /// Indexed by pass over a dataset.
    Reading = 7,
    /// Indexed by request: the search of a policy that someone else drives.
    Acting = 8,
    /// Shuffling and resampling in measurements.
    Analysis = 9,
    /// Indexed by episode: those whose frames a generator learns from, or that stand in for photos.
    Frames = 10,
    /// Indexed by zero: the noise that a generator adds to an episode's frames.
    Grain = 11,
}

/// What all of a run's random streams derive from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(pub u64);

impl Seed {
    /// Each role and index has a stream of its own, which is the same on every machine.
    pub fn stream(self, role: Role, index: u64) -> Stream {
        let mut key = [0; 32];
        for (bytes, word) in key.chunks_mut(8).zip([self.0, role as u64, index]) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        Stream::from_seed(key)
    }

    /// A seed for a part that derives streams of its own.
    pub fn draw(stream: &mut Stream) -> Self {
        Self(stream.next_u64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seed_role_and_index_each_give_another_stream() {
        let first = |seed, role, index| Seed(seed).stream(role, index).next_u64();
        let base = first(1, Role::Collection, 2);
        assert_eq!(base, first(1, Role::Collection, 2));
        assert_ne!(base, first(2, Role::Collection, 1));
        assert_ne!(base, first(1, Role::Evaluation, 2));
        assert_ne!(base, first(1, Role::Collection, 3));
    }
}
