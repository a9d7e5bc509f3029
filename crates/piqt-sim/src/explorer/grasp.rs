//! Taking hold of the target, and lifting it.

use std::f32::consts::PI;

use glam::{Vec2, Vec3};
use rapier3d::parry::query::intersection_test;
use rapier3d::prelude::{Cuboid, Pose, Shape};

use super::{CLEARANCE, Command, Situation};
use crate::control::MAX_MOVE;
use crate::item::Item;
use crate::robot::Tool;

/// The fingers may close across a target that takes up to this share of their opening.
const FIT: f32 = 0.8;

impl Situation<'_> {
    pub(super) fn pick(&self) -> Command {
        self.grasp().unwrap_or((self.tool.shifted(Vec3::Z * MAX_MOVE), true))
    }

    /// What brings a grasp nearer, or `None` once the target is in hand.
    pub(super) fn grasp(&self) -> Option<Command> {
        let motion = &self.physics.motion;
        let to = Tool { position: self.target.centre().with_z(self.grasp_height()), yaw: self.grasp_yaw() };
        let descent = self.tool.position.z - to.position.z;
        // Under concurrent control the fingers are seen before they have closed.
        let about_to_hold = !motion.closing(motion.tick) && self.is_over(to) && descent < CLEARANCE;
        if motion.close && (self.target.held || about_to_hold) {
            return None;
        }
        // Fingers that are closing but do not hold the target have missed, and must open first.
        Some(if self.is_over(to) {
            (to, !motion.close && descent < MAX_MOVE + 0.01)
        } else {
            (self.travel(to), false)
        })
    }

    /// The fingers close across the target's narrow side, or as near to that as leaves them room.
    fn grasp_yaw(&self) -> f32 {
        let best = self.target.heading().map_or(self.tool.yaw, |twice| self.across(twice.to_angle() / 2.0));
        let turns = [0, 1, -1, 2, -2, 3].map(|sixths| self.across(best + sixths as f32 * PI / 6.0));
        let fits = |&yaw: &f32| {
            let side = Vec2::from_angle(yaw).perp().extend(0.0);
            self.target.reach(side) + self.target.reach(-side) < FIT * self.robot.hand.opening
        };
        turns.into_iter().filter(fits).min_by_key(|&yaw| self.in_the_way(yaw)).unwrap_or(best)
    }

    /// How many walls and other objects the open fingers would come down on, or close on.
    fn in_the_way(&self, yaw: f32) -> usize {
        let hand = &self.robot.hand;
        let span = Cuboid::new(hand.open_fingers() / 2.0);
        let centre = self.target.centre().with_z(self.grasp_height() + hand.finger.z / 2.0);
        let pose = Tool { position: centre, yaw }.pose();
        let meets = |at: Pose, shape: &dyn Shape| {
            intersection_test(&pose, &span, &at, shape).is_ok_and(|met| met.intersecting)
        };
        let near = |item: &&Item| {
            item.centre().truncate().distance(centre.truncate()) < hand.opening + item.object.footprint
        };
        let items = self.others().filter(near).filter(|item| {
            item.object.colliders.shapes.iter().any(|(at, shape)| meets(item.pose * *at, &**shape))
        });
        let walls =
            self.physics.walls.iter().filter(|wall| {
                meets(Pose::from_translation(wall.center()), &Cuboid::new(wall.half_extents()))
            });
        items.count() + 2 * walls.count()
    }

    /// Fingertips below the target's middle, or as low as the palm and the surface allow.
    fn grasp_height(&self) -> f32 {
        let under_palm = self.target.top() + CLEARANCE - self.robot.hand.finger.z;
        (self.target.centre().z - 0.02).max(under_palm).max(self.robot.workspace.low.z)
    }
}
