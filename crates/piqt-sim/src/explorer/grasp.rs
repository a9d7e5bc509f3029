//! Taking hold of the target, and lifting it.

use glam::{Vec2, Vec3};

use super::{CLEARANCE, Command, Situation};
use crate::control::MAX_MOVE;
use crate::robot::Tool;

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

    /// The fingers close across the target's narrow side.
    fn grasp_yaw(&self) -> f32 {
        // Summing the axes seen from above, at twice their angles, leaves nothing of a round outline.
        let axes = self.target.main_body().axes();
        let flat = [axes.x_axis, axes.y_axis, axes.z_axis].map(Vec3::truncate);
        let elongation: Vec2 = flat.iter().map(|axis| axis.rotate(*axis)).sum();
        let round = elongation.length() < 0.2 * flat.iter().map(|axis| axis.length_squared()).sum::<f32>();
        if round { self.tool.yaw } else { self.across(elongation.to_angle() / 2.0) }
    }

    /// Fingertips below the target's middle, or as low as the palm and the surface allow.
    fn grasp_height(&self) -> f32 {
        let under_palm = self.target.top() + CLEARANCE - self.robot.hand.finger.z;
        (self.target.centre().z - 0.02).max(under_palm).max(self.robot.workspace.low.z)
    }
}
