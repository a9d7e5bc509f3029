//! Holds collection to a set number of environment steps for each gradient step.

use serde::{Deserialize, Serialize};

/// Episodes are whole and their lengths unknown in advance, so each round asks for about the
/// right number and the next one makes up the difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limiter {
    /// Environment steps owed; negative when collection is ahead.
    owed: f64,
    /// A running mean of the episodes' length; zero before the first.
    length: f64,
}

impl Limiter {
    /// Takes on `env_steps` more, and returns how many episodes to collect now.
    pub fn request(&mut self, env_steps: f64) -> usize {
        self.owed += env_steps;
        (self.owed / self.length.max(1.0)).round() as usize
    }

    /// Environment steps that are still to be collected; negative when collection is ahead.
    pub fn owed(&self) -> f64 {
        self.owed
    }

    /// Notes an episode's length. Only one that was `requested` pays off what is owed.
    pub fn record(&mut self, steps: usize, requested: bool) {
        let steps = steps as f64;
        self.length = if self.length == 0.0 { steps } else { 0.95 * self.length + 0.05 * steps };
        if requested {
            self.owed -= steps;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_holds_while_episodes_get_shorter() {
        let (mut limiter, mut collected) = (Limiter::default(), 0);
        limiter.record(20, false);
        for round in 0..200 {
            for _ in 0..limiter.request(100.0) {
                let steps = 20 - round / 12;
                limiter.record(steps, true);
                collected += steps;
            }
        }
        assert!(collected.abs_diff(20_000) <= 20, "{collected}");
    }
}
