//! Sets an arm up for a workspace: where it stands, which way round the gripper is mounted, and how it rests.

use std::f32::consts::PI;

use glam::{Quat, Vec3};
use piqt_core::{Role, Seed};
use rand::RngExt;

use crate::arm::{Arm, Posture};
use crate::robot::{Tool, Workspace};

/// Where along x an arm may stand, in order of preference. A long one needs room, and a short one must be near.
const PLACES: [f32; 7] = [0.0, -0.05, -0.1, -0.15, -0.2, 0.1, 0.2];
/// How many random postures the search for a resting one starts from.
const TRIES: usize = 20;

/// The arm as it reaches most of the workspace, with whichever of `at` and `rest` the user gave.
pub fn fit(arm: &Arm, space: &Workspace, at: Option<Vec3>, rest: Option<Vec<f32>>) -> Arm {
    let corners = (0..16).map(|corner| {
        let side = |bit: i32| if corner >> bit & 1 == 1 { 0.8 } else { -0.8 };
        let offset = Vec3::new(side(0), side(1), side(2)) * (space.high - space.low) / 2.0;
        Tool { position: middle(space).position + offset, yaw: side(3) * space.yaw }
    });
    let misses = |arm: &Arm, rest: &[f32]| {
        let misses = |tool: &Tool| !arm.solve_from(rest.to_vec(), *tool).reached;
        (misses(&space.home()), corners.clone().filter(misses).count())
    };
    let mut best = None;
    let places = at.map_or(PLACES.map(|x| Vec3::X * x).to_vec(), |at| vec![at]);
    // A parallel gripper is the same half a turn on, but the last joint's limits are not.
    for (place, turn) in places.into_iter().flat_map(|place| [(place, 0.0), (place, PI)]) {
        let mut arm = arm.shifted(place);
        arm.tip.rotation *= Quat::from_rotation_z(turn);
        // Of equals, the posture that stands highest keeps the elbow out of the table.
        let height = |posture: &Posture| {
            posture.links.iter().map(|link| (100.0 * link.translation.z) as i32).sum::<i32>()
        };
        let fault = |posture: &Posture| (misses(&arm, &posture.values), -height(posture));
        arm.rest = rest
            .clone()
            .unwrap_or_else(|| postures(&arm, space).min_by_key(fault).expect("there are tries").values);
        let missed = misses(&arm, &arm.rest);
        if best.as_ref().is_none_or(|(fewest, _)| missed < *fewest) {
            best = Some((missed, arm));
        }
        if missed == (false, 0) {
            break;
        }
    }
    best.expect("there are places").1
}

fn middle(space: &Workspace) -> Tool {
    Tool { position: space.low.midpoint(space.high), yaw: 0.0 }
}

/// Ways for the arm to reach for the middle of the workspace.
fn postures(arm: &Arm, space: &Workspace) -> impl Iterator<Item = Posture> {
    let mut rng = Seed(0).stream(Role::Simulation, 0);
    (0..TRIES).map(move |_| {
        let start = arm.joints.iter().map(|joint| {
            let [low, high] = joint.limits.map(|limit| limit.clamp(-PI, PI));
            low + (high - low) * rng.random_range(0.25..0.75)
        });
        arm.solve_from(start.collect(), middle(space))
    })
}
