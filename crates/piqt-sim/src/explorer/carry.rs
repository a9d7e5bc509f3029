//! Carrying the target somewhere, and putting it down.

use glam::{Vec2, Vec3};

use super::{CLEARANCE, Command, NEAR, Situation, fan};
use crate::control::MAX_MOVE;
use crate::goal::{self, LANDMARK};
use crate::item::Item;
use crate::robot::Tool;

/// How far from its landmark a moved object is put.
const BESIDE: f32 = goal::NEAR - 0.025;
/// The fingers open once the target is this near the surface.
const RELEASE: f32 = 0.02;

impl Situation<'_> {
    pub(super) fn place(&self, spot: Vec2) -> Command {
        self.carry(spot, self.target.centre().truncate().distance(spot) < 2.0 * NEAR)
    }

    pub(super) fn move_near(&self) -> Command {
        let landmark = &self.physics.items[LANDMARK];
        let centre = landmark.centre().truncate();
        let room = |spot: Vec2| {
            let gap = |item: &Item| item.centre().truncate().distance(spot) - item.object.footprint;
            self.others().skip(1).map(gap).fold(self.target.object.footprint, f32::min)
        };
        // The near side, unless another has more room.
        let spots = fan((self.target.start - landmark.start).truncate().normalize_or(Vec2::X)).map(|side| centre + side * BESIDE);
        let spot = spots.filter(|&spot| self.is_in_reach(spot)).reduce(|best, spot| if room(spot) > room(best) + 0.01 { spot } else { best });
        self.carry(spot.unwrap_or(centre), goal::apart(self.target, landmark) < goal::NEAR - 0.005)
    }

    /// `arrived` is whether the target is near enough to be left where it is.
    fn carry(&self, spot: Vec2, arrived: bool) -> Command {
        let above = self.target.bottom() + self.tool.position.z - self.physics.tool().position.z;
        if arrived && !self.physics.motion.close {
            return (self.tool.shifted(Vec3::Z * MAX_MOVE), false);
        }
        if let Some(command) = self.grasp() {
            return command;
        }
        let grip = if self.target.held { self.physics.tool().position - self.target.centre() } else { Vec3::ZERO };
        let above = if self.target.held { above } else { 0.0 };
        let down = Tool { position: (spot + grip.truncate()).extend(self.tool.position.z - above + 0.005), ..self.tool };
        if self.is_over(down) || arrived && above < RELEASE {
            // It may have come down on something.
            let stopped = self.physics.tool().position.z - self.physics.motion.pose(self.physics.motion.tick).position.z > 0.01;
            return (down, above > RELEASE && !stopped);
        }
        let skyline = self.skyline(self.others(), down.position.truncate(), self.target.object.footprint);
        (self.travel_at(down.position.z + skyline + CLEARANCE / 2.0, down), true)
    }
}
