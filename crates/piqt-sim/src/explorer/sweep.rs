//! Running the closed fingers into the target: high to knock it over, or low to push it along.

use std::f32::consts::FRAC_PI_4;

use glam::Vec2;

use super::{CLEARANCE, Command, NEAR, Situation, distance_to_segment};
use crate::control::MAX_MOVE;
use crate::item::Item;
use crate::robot::Tool;

/// The space between the fingers and the target as they come down behind it.
const RUN_UP: f32 = 0.02;

impl Situation<'_> {
    /// Away from the robot, unless the target would fall on something that stands.
    pub(super) fn knock(&self) -> Command {
        let (centre, height) = (self.target.start.truncate(), 2.0 * self.target.start.z);
        let room = |way: Vec2| {
            let gap = |item: &Item| {
                distance_to_segment(
                    item.start.truncate(),
                    centre - way * 0.05,
                    centre + way * (height + 0.06),
                )
            };
            self.others()
                .filter(|item| item.top() > 2.0 * item.object.footprint + 0.01)
                .map(gap)
                .fold(0.09, f32::min)
        };
        let ways = [0, 1, -1, 2, -2, 3, -3, 4].map(|eighths| Vec2::from_angle(eighths as f32 * FRAC_PI_4));
        let ways = ways
            .into_iter()
            .filter(|&way| self.is_in_reach(centre + way * 0.02) && self.is_in_reach(centre - way * 0.07));
        let way = ways.reduce(|best, way| if room(way) > room(best) { way } else { best }).unwrap_or(Vec2::X);
        self.sweep(way, self.tool.yaw, 0.75 * height)
    }

    pub(super) fn push(&self, way: Vec2) -> Command {
        // The fingers' broad side pushes, unless the palm would then meet the target first.
        let fits = self.target.top() < self.robot.hand.finger.z;
        self.sweep(
            way,
            self.across(if fits { way.perp() } else { way }.to_angle()),
            self.robot.workspace.low.z,
        )
    }

    fn sweep(&self, way: Vec2, yaw: f32, height: f32) -> Command {
        let (centre, finger) = (self.target.centre().truncate(), self.robot.hand.finger);
        let local = way.rotate(Vec2::from_angle(-yaw)).abs();
        let thickness = local.dot(Vec2::new(finger.x / 2.0, finger.y));
        let back = self.target.reach(-way.extend(0.0)) + centre.dot(way) + thickness;
        let at = |spot: Vec2| Tool { position: spot.extend(height), yaw };
        let (offset, start) = (self.here() - centre, at(centre - way * (back + RUN_UP)));
        let behind = (-back - RUN_UP - NEAR..-back / 2.0).contains(&offset.dot(way))
            && offset.perp_dot(way).abs() < NEAR;
        let to = if behind && self.tool.position.z < height + CLEARANCE {
            at(centre + way * (offset.dot(way) + MAX_MOVE))
        } else if self.is_over(start) {
            start
        } else {
            self.travel(start)
        };
        (to, true)
    }
}
