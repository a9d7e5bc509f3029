//! Training's budget, and the bar that shows how far it has come.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indicatif::{FormattedDuration, ProgressBar, ProgressFinish, ProgressStyle};
use piqt_core::say;
use piqt_train::{Counters, Round};

/// When a call to `train` ends.
#[derive(Clone, Copy)]
pub enum Budget {
    /// In this call.
    Time(Duration),
    /// In the whole run.
    Steps(u64),
    Episodes(u64),
}

impl Budget {
    /// The flag that asks for what is left of it, once a call has taken this long.
    pub fn rest(self, taken: Duration) -> String {
        match self {
            Self::Time(time) => {
                format!("--minutes {}", (time.saturating_sub(taken).as_secs_f64() / 60.0).ceil())
            }
            Self::Steps(steps) => format!("--steps {steps}"),
            Self::Episodes(episodes) => format!("--episodes {episodes}"),
        }
    }
}

/// The success rate shown is over this many of the newest episodes.
const RECENT: usize = 200;
/// The length of a bar.
pub const TICKS: f64 = 1000.0;

pub fn bar(shown: bool) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{bar:20} {percent:>3}% {wide_msg}").expect("the template is valid");
    let bar = if shown { ProgressBar::new(TICKS as u64) } else { ProgressBar::hidden() };
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

pub struct Progress {
    bar: ProgressBar,
    shown: bool,
    budget: Budget,
    started: Instant,
    from: Counters,
    recent: VecDeque<bool>,
    scripted: bool,
    /// The counters when learning began in this call.
    learning_from: Counters,
}

impl Progress {
    pub fn new(budget: Budget, from: Counters, started: Instant, shown: bool) -> Self {
        Self {
            bar: bar(shown),
            shown,
            budget,
            started,
            from,
            recent: VecDeque::new(),
            scripted: false,
            learning_from: from,
        }
    }

    pub fn update(&mut self, round: &Round, now: Counters) {
        if round.scripted != self.scripted {
            self.recent.clear();
        }
        self.scripted = round.scripted;
        if round.scripted {
            self.learning_from = now;
        }
        self.recent.extend(&round.successes);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));

        let elapsed = self.started.elapsed().as_secs_f64();
        let done = match self.budget {
            Budget::Time(time) => elapsed / time.as_secs_f64(),
            Budget::Steps(steps) => (now.step - self.from.step) as f64 / (steps - self.from.step) as f64,
            Budget::Episodes(episodes) => {
                (now.episodes - self.from.episodes) as f64 / (episodes - self.from.episodes) as f64
            }
        };
        let mut parts = vec![if self.scripted && now.episodes == 0 {
            "gathering the first episodes".into()
        } else if self.scripted {
            format!("exploring, episode {}", now.episodes)
        } else {
            format!("step {}", now.step)
        }];
        if !self.recent.is_empty() {
            parts.push(format!(
                "success {}%",
                100 * self.recent.iter().filter(|&&won| won).count() / self.recent.len()
            ));
        }
        if !self.scripted {
            let speed =
                (now.step - self.learning_from.step) as f64 / (now.seconds - self.learning_from.seconds);
            parts.push(format!("{speed:.*} steps/s", if speed < 10.0 { 2 } else { 0 }));
        }
        if let Ok(left) = Duration::try_from_secs_f64(elapsed * (1.0 / done - 1.0).max(0.0)) {
            parts.push(format!("{} left", FormattedDuration(left)));
        }
        self.bar.set_position((done * TICKS) as u64);
        self.bar.set_message(parts.join(", "));
    }

    /// Where there is no terminal to draw on, prints the bar's text as a line.
    pub fn print_if_hidden(&self) {
        if self.shown && self.bar.is_hidden() {
            say!("{}", self.bar.message());
        }
    }

    pub fn say(&self, text: &str) {
        self.bar.suspend(|| say!("{text}"));
    }
}
