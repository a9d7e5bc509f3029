//! One action's path through time, in ticks of the physics.

use crate::config::Control;
use crate::robot::Tool;

pub const TICK_SECONDS: f32 = 1.0 / 60.0;
/// An action lasts 0.4 s.
pub const TICKS: usize = 24;
/// Control steps in a second of simulated time.
pub const STEPS_A_SECOND: f64 = (1.0 / TICK_SECONDS).round() as f64 / TICKS as f64;

#[derive(Clone, Copy)]
pub struct Motion {
    from: Tool,
    pub to: Tool,
    was_closing: bool,
    pub close: bool,
    /// The tick at which the arm arrives.
    arrival: usize,
    /// The ticks that have run.
    pub tick: usize,
}

impl Motion {
    pub fn still(tool: Tool) -> Self {
        Self { from: tool, to: tool, was_closing: false, close: false, arrival: TICKS, tick: 0 }
    }

    /// The motion that takes over from this one. A blocking arm arrives early and waits to be seen at rest.
    pub fn then(&self, from: Tool, to: Tool, close: bool, control: Control) -> Self {
        let arrival = if control == Control::Blocking { 16 } else { TICKS };
        Self { from, to, was_closing: self.close, close, arrival, tick: 0 }
    }

    pub fn pose(&self, tick: usize) -> Tool {
        let time = (tick as f32 / self.arrival as f32).min(1.0);
        self.from.lerp(self.to, time * time * (3.0 - 2.0 * time))
    }

    /// The fingers start to close only as the arm arrives, so one action can descend and grasp.
    /// They open at once, so one action can also open and descend.
    pub fn closing(&self, tick: usize) -> bool {
        self.close && (self.was_closing || tick >= self.arrival * 13 / 16)
    }

    pub fn is_running(&self) -> bool {
        self.tick < self.arrival
    }
}
