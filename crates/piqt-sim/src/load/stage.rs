//! The `[scene]` and `[zones]` tables.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use glam::{Vec2, Vec3};
use piqt_core::in_range;
use serde::Deserialize;

use super::document::Document;
use super::objects::Catalogue;
use super::parts::{Parts, WrittenPart};
use super::robot::reaches;
use crate::object::{Colliders, Furniture};
use crate::render::Camera;
use crate::robot::Robot;
use crate::scene::{Area, Layout, Stage};
use crate::solid::Part;

const MAX_DISTRACTORS: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    layout: Layout,
    areas: Vec<Area>,
    distractors: [usize; 2],
    /// What distractors are drawn from; every object if absent.
    pool: Option<Vec<String>>,
    base: Vec2,
    furniture: Vec<WrittenPart>,
}

/// The stage with its zones drawn on it, and the names of the objects that may be distractors.
pub fn read(
    document: &Document,
    robot: &Robot,
    objects: &Catalogue,
    zones: &BTreeMap<String, Part>,
) -> Result<(Stage, Vec<String>)> {
    let Written { layout, areas, distractors, pool, base, furniture } = document.require("scene")?;
    document.within(&["scene", "distractors"], || {
        in_range("the most", distractors[1], 0..=MAX_DISTRACTORS)?;
        in_range("the fewest", distractors[0], 0..=distractors[1])
    })?;
    let pool = pool.unwrap_or_else(|| objects.0.keys().cloned().collect());
    document.within(&["scene", "pool"], || pool.iter().try_for_each(|name| objects.get(name).map(drop)))?;

    let key = ["scene", "furniture"];
    let parts = Parts {
        key: "furniture",
        written: &furniture,
        source: document.source(&key),
        files: &document.files,
    };
    let (colliders, mut parts) = document.within(&key, || Ok((parts.colliders()?, parts.painted(&[])?)))?;
    document.within(&["scene", "areas"], || {
        in_range("the number of areas", areas.len(), 1..=64)?;
        areas.iter().try_for_each(|area| check_area(area, base, robot, &colliders))
    })?;
    for (name, zone) in zones {
        document.within(&["zones", name], || {
            tips_over(zone.solid.pose.translation.truncate(), "its centre", base, robot).map(drop)
        })?;
    }
    parts.extend(zones.values().cloned());
    let floor = Colliders::cuboid(Vec3::new(20.0, 20.0, 1.0), Vec3::Z * -1.4);
    let furniture = Furniture { colliders: colliders.join(floor), parts };
    Ok((Stage { furniture, layout, areas, distractors, base }, pool))
}

/// Patches of the surface, which are seen but not felt.
pub fn zones(document: &Document) -> Result<BTreeMap<String, Part>> {
    let written: BTreeMap<String, WrittenPart> = document.get("zones")?.unwrap_or_default();
    let zone = |(name, part): (&String, &WrittenPart)| {
        let key = ["zones", name];
        document.within(&key, || {
            Ok((
                name.clone(),
                Part {
                    solid: part.solid(document.source(&key), &document.files)?,
                    colour: part.colour(&[])?,
                },
            ))
        })
    };
    written.iter().map(zone).collect()
}

/// An object anywhere in the area must have a surface under it, and be in reach and in sight.
fn check_area(&Area { low, high }: &Area, base: Vec2, robot: &Robot, furniture: &Colliders) -> Result<()> {
    ensure!(low.cmplt(high).all(), "an area's `low` must be below its `high` along x and y");
    let camera = Camera::new(&robot.camera, base.extend(0.0), [1, 1]);
    for corner in [low, high, low.with_x(high.x), high.with_x(low.x)] {
        let solid_at =
            |z| furniture.shapes.iter().any(|(pose, shape)| shape.contains_point(pose, corner.extend(z)));
        ensure!(
            solid_at(-0.0005) && !solid_at(0.0005),
            "scene.furniture has no surface at a height of 0 under the corner {corner}; move one of them"
        );
        reaches(&robot.arm, tips_over(corner, "the corner", base, robot)?, "a corner")?;
        let seen = camera.projection * (corner.extend(0.0) - camera.eye);
        ensure!(
            seen.z > 0.0 && (seen.truncate() / seen.z - 0.5).abs().max_element() < 0.5,
            "the camera cannot see the corner {corner}; raise camera.field_of_view, or move one of them"
        );
    }
    Ok(())
}

/// The fingertips' lowest place over `spot`, in the base frame.
fn tips_over(spot: Vec2, name: &str, base: Vec2, robot: &Robot) -> Result<Vec3> {
    let space = &robot.workspace;
    let tips = (spot - base).extend(space.low.z);
    ensure!(
        tips.clamp(space.low, space.high) == tips,
        "{name} {spot} is {tips:.2} from scene.base, outside [workspace]; move one of them"
    );
    Ok(tips)
}
