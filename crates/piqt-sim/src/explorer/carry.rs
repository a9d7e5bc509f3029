//! Carrying the target somewhere, and putting it down.

use glam::{Vec2, Vec3};

use super::{CLEARANCE, Command, Situation};
use crate::control::MAX_MOVE;
use crate::goal::{self, LANDMARK};
use crate::item::Item;
use crate::robot::Tool;

/// How far from its landmark a moved object is put: the least, and the most if they are large.
const BESIDE: [f32; 2] = [0.085, 0.095];
/// The target comes down once it is this near its spot.
const DESCEND: f32 = 0.045;
/// The fingers open once it is this near its spot, and the surface.
const RELEASE: f32 = 0.02;

impl Situation<'_> {
    pub(super) fn place(&self, spot: Vec2) -> Command {
        self.carry(spot, self.target.centre().truncate().distance(spot) < DESCEND)
    }

    /// To the landmark's near side.
    pub(super) fn move_near(&self) -> Command {
        let landmark = &self.physics.items[LANDMARK];
        let side = (self.target.start - landmark.start).with_z(0.0).normalize_or(Vec3::X);
        let radius = |item: &Item, way: Vec3| item.reach(way) - item.centre().dot(way);
        let beside =
            (radius(landmark, side) + radius(self.target, -side) + RELEASE).clamp(BESIDE[0], BESIDE[1]);
        self.carry(
            (landmark.centre() + side * beside).truncate(),
            goal::apart(self.target, landmark) < goal::NEAR,
        )
    }

    /// `will_do` is whether the target could be left where it is.
    fn carry(&self, spot: Vec2, will_do: bool) -> Command {
        let (motion, seen) = (&self.physics.motion, self.physics.tool().position);
        // The gripper waits by the target, to take it again if it does not come to rest where it should.
        if will_do && !motion.close && (self.target.is_on_surface() || self.target.moving) {
            return (self.tool.shifted(Vec3::Z * if self.target.touched { MAX_MOVE } else { 0.0 }), false);
        }
        if let Some(command) = self.grasp() {
            return command;
        }
        // From the point under the target's centre to the fingertips.
        let under = self.target.centre().with_z(self.target.bottom());
        let grip = if self.target.held { seen } else { self.tool.position } - under;
        let down = Tool { position: spot.extend(0.005) + grip, ..self.tool };
        // Something may be in the way, below or beside.
        let stopped = will_do && seen.distance(motion.pose(motion.tick).position) > 0.01;
        let left = down.position - self.tool.position;
        if stopped || left.z > -RELEASE && left.truncate().length() < RELEASE {
            return (self.tool, false);
        }
        if left.truncate().length() < DESCEND {
            return (down, true);
        }
        let skyline = self.skyline(self.others(), down.position.truncate(), self.target.object.footprint);
        (self.travel_at(down.position.z + skyline + CLEARANCE, down), true)
    }
}
