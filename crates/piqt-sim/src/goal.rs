//! What each skill asks for: the scenes that it can start from, and what counts as success.

use glam::{Vec2, Vec3};

use crate::item::Item;
use crate::scene::Area;
use crate::solid::{Shape, Solid};

/// A scene's first object is the target. For a move, the second is the one to go near.
pub const TARGET: usize = 0;
pub const LANDMARK: usize = 1;

/// How far a picked object must rise.
const LIFT: f32 = 0.08;
/// In degrees: a knocked object is this near level, and one that stands this near upright.
const LEEWAY: f32 = 20.0;
/// A moved object starts at least `APART` from its landmark and ends within `NEAR` of it, which
/// itself moves less than `NUDGE`.
const APART: f32 = 0.20;
pub const NEAR: f32 = 0.12;
const NUDGE: f32 = 0.05;
/// A pushed object goes this far the way asked, and less than this to either side.
pub const PUSH: f32 = 0.10;

/// What a marker can mean.
#[derive(Clone, Copy)]
pub enum Role {
    Pick,
    Knock,
    Carry,
    Destination,
    Push,
}

pub const ROLES: usize = 5;

/// The roles of a skill's markers, if each goes on a thing that a camera can find.
pub fn marker_roles(skill: &str) -> Option<&'static [usize]> {
    match skill {
        "pick" => Some(&[Role::Pick as usize]),
        "knock" => Some(&[Role::Knock as usize]),
        "move" | "place" => Some(&[Role::Carry as usize, Role::Destination as usize]),
        _ => None,
    }
}

#[derive(Clone, Debug)]
pub enum Goal {
    Pick,
    Knock,
    Move,
    /// Along this unit vector.
    Push(Vec2),
    /// Onto this zone of the surface.
    Place(Solid),
}

impl Goal {
    pub fn skill(&self) -> &'static str {
        match self {
            Self::Pick => "pick",
            Self::Knock => "knock",
            Self::Move => "move",
            Self::Push(_) => "push",
            Self::Place(_) => "place",
        }
    }

    /// The role of the target's marker.
    pub fn role(&self) -> Role {
        match self {
            Self::Pick => Role::Pick,
            Self::Knock => Role::Knock,
            Self::Move | Self::Place(_) => Role::Carry,
            Self::Push(_) => Role::Push,
        }
    }

    /// The solids that the destination's marker goes on, if the skill has one.
    pub fn destination(&self, items: &[Item]) -> Option<Vec<Solid>> {
        match self {
            Self::Pick | Self::Knock => None,
            Self::Move => Some(items[LANDMARK].parts().map(|part| part.solid).collect()),
            Self::Push(way) => {
                Some(vec![Solid::cuboid(Vec3::ZERO, items[TARGET].start + way.extend(0.0) * PUSH)])
            }
            Self::Place(zone) => Some(vec![zone.clone()]),
        }
    }

    /// Whether the task can be done from this scene, and is not done already.
    pub fn can_start(&self, items: &[Item], areas: &[Area]) -> bool {
        let target = &items[TARGET];
        let inside = |point: Vec2| areas.iter().any(|area| area.contains(point));
        let possible = match self {
            Self::Pick | Self::Place(_) => true,
            Self::Knock => items.iter().all(stands),
            Self::Move => apart(target, &items[LANDMARK]) >= APART,
            // There must be room for the gripper behind it, too.
            Self::Push(way) => {
                [PUSH, -PUSH / 3.0].iter().all(|&far| inside(target.start.truncate() + way * far))
            }
        };
        possible && !self.is_met(items)
    }

    pub fn is_met(&self, items: &[Item]) -> bool {
        let (target, others) = (&items[TARGET], &items[TARGET + 1..]);
        let put_down = || target.is_on_surface() && !target.moving && !target.touched;
        match self {
            Self::Pick => {
                let lifted = |item: &Item| item.rise() >= LIFT;
                target.held && lifted(target) && others.iter().all(|item| !item.held && !lifted(item))
            }
            Self::Knock => {
                let level = (target.tilt().to_degrees() - 90.0).abs() < LEEWAY;
                level && target.is_on_surface() && !target.held && others.iter().all(stands)
            }
            Self::Move => {
                let landmark = &items[LANDMARK];
                put_down()
                    && apart(target, landmark) <= NEAR
                    && landmark.centre().distance(landmark.start) < NUDGE
            }
            Self::Push(way) => {
                let moved = (target.centre() - target.start).truncate();
                let far_enough = moved.dot(*way) >= PUSH && moved.perp_dot(*way).abs() < PUSH;
                far_enough && target.is_on_surface() && !target.was_ever_held
            }
            Self::Place(zone) => put_down() && covers(zone, target.centre()),
        }
    }
}

/// The distance between two centres, seen from above.
pub fn apart(one: &Item, other: &Item) -> f32 {
    (one.centre() - other.centre()).truncate().length()
}

fn stands(item: &Item) -> bool {
    item.is_on_surface() && (item.object.rolls() || item.tilt().to_degrees() < LEEWAY)
}

fn covers(zone: &Solid, point: Vec3) -> bool {
    let unit = (zone.pose.inverse_transform_point(point) / zone.half).truncate();
    if matches!(zone.shape, Shape::Cylinder | Shape::Ellipsoid) {
        unit.length() <= 1.0
    } else {
        unit.abs().max_element() <= 1.0
    }
}

#[cfg(test)]
mod tests;
