use std::collections::BTreeSet;

use piqt_core::Split;
use rapier3d::parry::query;

use super::*;
use crate::goal::{self, TARGET};
use crate::support::{built_in, object, scenes};

#[test]
fn held_out_objects_never_appear_in_training_scenes() {
    let of_pick = ["blue plastic bottle", "green rice chip bag", "orange", "rxbar chocolate", "sponge"];
    // Each experiment loads its own copy of an object, so they are told apart by their colours.
    let colours = |object: &Object| Vec::from_iter(object.parts.iter().map(|part| part.colour));
    for (name, held_out) in [("saycan-pick", &of_pick[..]), ("saycan-knock", &["orange can"])] {
        let shown = |split| {
            let items = scenes(built_in(name), split, 400).into_iter().flat_map(|scene| scene.physics.items);
            items.map(|item| colours(&item.object)).collect::<BTreeSet<_>>()
        };
        let (all, trained) = (shown(Split::HeldOut), shown(Split::Train));
        assert_eq!(all.len(), 17);
        assert_eq!(&all - &trained, held_out.iter().map(|name| colours(&object(name))).collect(), "{name}");
    }
}

#[test]
fn two_to_four_other_objects_spread_over_30_by_45_cm() {
    for (name, own) in [("saycan-pick", 1), ("saycan-move", 2)] {
        let scenes = Vec::from_iter(
            scenes(built_in(name), Split::Train, 600).into_iter().map(|scene| scene.physics.items),
        );
        assert_eq!(BTreeSet::from_iter(scenes.iter().map(|items| items.len() - own)), [2, 3, 4].into());
        for items in &scenes {
            assert_eq!(
                BTreeSet::from_iter(items.iter().map(|item| Arc::as_ptr(&item.object))).len(),
                items.len()
            );
            assert!(own == 1 || goal::apart(&items[0], &items[1]) >= 0.2);
        }
        for index in [TARGET, 1] {
            let places = scenes.iter().map(|items| items[index].start);
            let span = places.clone().reduce(Vec3::max).unwrap() - places.reduce(Vec3::min).unwrap();
            assert!(span.x > 0.295 && span.y > 0.445, "{span}");
        }
    }
}

#[test]
fn all_six_objects_are_always_on_the_table() {
    assert!(
        scenes(built_in("six-objects"), Split::Train, 90).iter().all(|scene| scene.physics.items.len() == 6)
    );
}

fn touch(one: &Item, other: &Item) -> bool {
    one.object.colliders.shapes.iter().any(|(a, first)| {
        other.object.colliders.shapes.iter().any(|(b, second)| {
            query::distance(&(one.pose * *a), &**first, &(other.pose * *b), &**second).unwrap().distance
                < 0.003
        })
    })
}

#[test]
fn trash_lies_in_the_bins_touching_and_overlapping() {
    let bins = built_in("instance-grasping");
    assert_eq!(bins.tasks.len(), 37);
    let piles = Vec::from_iter(scenes(bins, Split::Train, 111).into_iter().map(|scene| scene.physics.items));
    let share =
        |test: &dyn Fn(&[Item]) -> bool| piles.iter().filter(|items| test(items)).count() as f32 / 111.0;
    let touched = share(&|items| items[1..].iter().any(|other| touch(&items[TARGET], other)));
    let heaped = share(&|items| items.iter().any(|item| item.bottom() > 0.01));
    assert!(
        touched > 0.6 && heaped > 0.5,
        "{touched} of targets touch another, and {heaped} of piles have two layers"
    );
    assert_eq!(share(&|items| items[TARGET].start.x > 0.08 && items[TARGET].bottom() > -0.002), 1.0);
}
