use glam::Quat;
use rapier3d::prelude::Pose;

use super::*;
use crate::support::object;

fn standing(name: &str, x: f32, y: f32) -> Item {
    Item::new(object(name), Pose::translation(x, y, 0.0))
}

/// Tilts an item about its centre, and rests it on the surface.
fn tilt(item: &mut Item, degrees: f32) {
    let centre = item.centre();
    item.pose.rotation = Quat::from_rotation_x(degrees.to_radians());
    item.pose.translation += (centre - item.centre()).with_z(-item.bottom());
}

/// Whether the goal is met by the items, once `change` has been made to them.
fn met(goal: &Goal, items: &[Item], change: impl FnOnce(&mut [Item])) -> bool {
    let mut items = items.to_vec();
    change(&mut items);
    goal.is_met(&items)
}

#[test]
fn a_pick_lifts_the_target_and_nothing_else() {
    let mut items = [standing("apple", 0.2, 0.0), standing("sponge", 0.3, 0.0)];
    (items[0].held, items[0].pose.translation.z) = (true, 0.081);
    assert!(Goal::Pick.is_met(&items));
    assert!(!met(&Goal::Pick, &items, |items| items[0].pose.translation.z = 0.079));
    assert!(!met(&Goal::Pick, &items, |items| items[0].held = false));
    assert!(!met(&Goal::Pick, &items, |items| items[1].held = true));
    assert!(!met(&Goal::Pick, &items, |items| items[1].pose.translation.z = 0.09));
    assert!(!met(&Goal::Pick, &items, |items| items.swap(0, 1)));
}

#[test]
fn a_knock_leaves_the_target_on_its_side_and_the_rest_standing() {
    let mut items =
        [standing("coke can", 0.2, 0.0), standing("water bottle", 0.4, 0.0), standing("apple", 0.2, 0.2)];
    assert!(Goal::Knock.can_start(&items, &[]) && !Goal::Knock.is_met(&items));
    tilt(&mut items[0], 90.0);
    assert!(Goal::Knock.is_met(&items) && !Goal::Knock.can_start(&items, &[]));
    assert!(met(&Goal::Knock, &items, |items| tilt(&mut items[2], 120.0)), "an apple may roll");
    assert!(!met(&Goal::Knock, &items, |items| tilt(&mut items[0], 50.0)));
    assert!(!met(&Goal::Knock, &items, |items| tilt(&mut items[0], 180.0)));
    assert!(!met(&Goal::Knock, &items, |items| tilt(&mut items[1], 90.0)));
    assert!(!met(&Goal::Knock, &items, |items| items[0].held = true));
    for (index, height) in [(0, 0.05), (0, -0.9), (2, -0.9)] {
        assert!(!met(&Goal::Knock, &items, |items| items[index].pose.translation.z += height));
    }
}

#[test]
fn a_move_puts_the_target_down_near_a_landmark_that_has_stayed() {
    let from = |y| [standing("sponge", 0.2, y), standing("coke can", 0.2, 0.0)];
    assert!(Goal::Move.can_start(&from(0.201), &[]) && !Goal::Move.can_start(&from(0.199), &[]));
    let mut items = from(0.25);
    items[0].pose.translation.y = 0.119;
    assert!(Goal::Move.is_met(&items));
    assert!(!met(&Goal::Move, &items, |items| items[0].pose.translation.y = 0.121));
    assert!(!met(&Goal::Move, &items, |items| items[0].pose.translation.z = 0.01));
    assert!(!met(&Goal::Move, &items, |items| items[0].touched = true));
    assert!(!met(&Goal::Move, &items, |items| items[0].moving = true));
    assert!(met(&Goal::Move, &items, |items| items[1].pose.translation.y = 0.049));
    assert!(!met(&Goal::Move, &items, |items| items[1].pose.translation.y = 0.051));
}

#[test]
fn a_push_slides_the_target_the_way_asked() {
    let (left, mut items) = (Goal::Push(Vec2::Y), [standing("sponge", 0.2, 0.0)]);
    items[0].pose.translation.y = 0.101;
    assert!(left.is_met(&items) && !Goal::Push(Vec2::NEG_Y).is_met(&items));
    assert!(!met(&left, &items, |items| items[0].pose.translation.y = 0.099));
    assert!(!met(&left, &items, |items| items[0].pose.translation.x += 0.11));
    assert!(!met(&left, &items, |items| items[0].was_ever_held = true));
}

#[test]
fn a_place_lets_go_inside_the_zones_outline() {
    let square = Solid::cuboid(Vec3::new(0.2, 0.2, 0.002), Vec3::ZERO);
    let round = Goal::Place(Solid { shape: Shape::Cylinder, ..square.clone() });
    let (square, items) = (Goal::Place(square), [standing("apple", 0.09, 0.09)]);
    assert!(square.is_met(&items) && !round.is_met(&items));
    assert!(met(&round, &items, |items| items[0].pose.translation.x = 0.0));
    assert!(!met(&square, &items, |items| items[0].touched = true));
}
