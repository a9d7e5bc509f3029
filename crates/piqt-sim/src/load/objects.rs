//! The `[objects]` table.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use glam::Vec3;
use piqt_core::in_range;
use rapier3d::prelude::Pose;
use serde::Deserialize;

use super::document::Document;
use super::parts::{Parts, WrittenPart};
use super::unknown;
use crate::object::{Colliders, Furniture, Object};
use crate::physics::Physics;
use crate::robot::{Robot, Tool};
use crate::solid::{self, Colour};

const MAX_OBJECTS: usize = 10_000;
/// The longest side of an object, in metres.
const SIZES: std::ops::RangeInclusive<f32> = 0.005..=0.5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    /// Another object, which supplies whatever shape, mass and friction this one leaves out.
    like: Option<String>,
    parts: Option<Vec<WrittenPart>>,
    colliders: Option<Vec<WrittenPart>>,
    mass: Option<f32>,
    friction: Option<f32>,
    #[serde(default)]
    colours: Vec<Colour>,
    #[serde(default)]
    names: Vec<String>,
    #[serde(default)]
    held_out_names: Vec<String>,
}

pub struct Entry {
    pub object: Arc<Object>,
    /// Other words for it in training's sentences, and in held-out ones.
    pub names: [Vec<String>; 2],
}

pub struct Catalogue(pub BTreeMap<String, Entry>);

impl Catalogue {
    pub fn get(&self, name: &str) -> Result<&Entry> {
        self.0.get(name).ok_or_else(|| anyhow!(unknown("object", name, self.0.keys().map(String::as_str))))
    }
}

pub fn read(document: &Document, robot: &Robot) -> Result<Catalogue> {
    let all: BTreeMap<String, Written> = document.require("objects")?;
    document.within(&["objects"], || in_range("the number of objects", all.len(), 1..=MAX_OBJECTS))?;
    let entry = |(name, own): (&String, &Written)| {
        let object = document.within(&["objects", name], || at_rest(build(document, &all, name)?, robot))?;
        Ok((name.clone(), Entry { object, names: [own.names.clone(), own.held_out_names.clone()] }))
    };
    all.iter().map(entry).collect::<Result<_>>().map(Catalogue)
}

fn build(document: &Document, all: &BTreeMap<String, Written>, name: &str) -> Result<Object> {
    // The object, the one that it is like, and so on.
    let mut line = vec![(name, &all[name])];
    while let Some(like) = &line[line.len() - 1].1.like {
        ensure!(
            line.iter().all(|(name, _)| name != like),
            "`like` leads back to `{like}`; give one of them `parts`"
        );
        let known = all.keys().map(String::as_str);
        line.push((like, all.get(like).ok_or_else(|| anyhow!("like: {}", unknown("object", like, known)))?));
    }
    let list = |key, pick: fn(&Written) -> Option<&Vec<WrittenPart>>| {
        line.iter().find_map(|&(owner, written)| {
            Some(Parts {
                key,
                written: pick(written)?,
                source: document.source(&["objects", owner]),
                files: &document.files,
            })
        })
    };
    let parts =
        list("parts", |own| own.parts.as_ref()).context("it has no shape; give it `parts`, or `like`")?;
    let key = if line.iter().any(|(_, own)| own.colliders.is_some()) { "colliders" } else { "parts" };
    let colliders =
        list(key, |own| own.colliders.as_ref().or(own.parts.as_ref())).expect("it has parts").colliders()?;
    let colours =
        line.iter().map(|(_, own)| &own.colours[..]).find(|colours| !colours.is_empty()).unwrap_or_default();
    let parts = parts.painted(colours)?;

    let solids = || colliders.solids.iter().chain(parts.iter().map(|part| &part.solid));
    let sides = Vec3::AXES.map(|axis| solid::reach(solids(), axis) + solid::reach(solids(), -axis));
    let longest = Vec3::from(sides).max_element();
    ensure!(
        SIZES.contains(&longest),
        "it is {longest:.3} m long, but must be from {} to {} m; lengths are in metres, so a mesh in millimetres needs scale = 0.001",
        SIZES.start(),
        SIZES.end()
    );
    let mass =
        line.iter().find_map(|(_, own)| own.mass).context("it has no `mass`; add one, in kilograms")?;
    let friction = line.iter().find_map(|(_, own)| own.friction).unwrap_or(0.6);
    Ok(Object::new(
        in_range("mass in kilograms", mass, 0.001..=20.0)?,
        in_range("friction", friction, 0.0..=5.0)?,
        colliders,
        parts,
    ))
}

/// Objects start asleep, so one that cannot stand as it is written is given the pose that it falls into.
fn at_rest(object: Object, robot: &Robot) -> Result<Arc<Object>> {
    let surface = Colliders::cuboid(Vec3::new(4.0, 4.0, 0.1), Vec3::Z * -0.05);
    let (furniture, object) = (Furniture { colliders: surface, parts: Vec::new() }, Arc::new(object));
    let far = Tool { position: Vec3::Z * 2.0, yaw: 0.0 };
    let mut physics = Physics::new(&furniture, &[(object.clone(), Pose::IDENTITY)], robot.hand, far);
    ensure!(
        (0..4).any(|_| physics.settle()),
        "it never comes to rest; give it a flat side, or simpler `colliders`"
    );
    let fallen = &physics.items[0];
    Ok(if fallen.tilt() < 0.03 { object } else { Arc::new(Object::clone(&object).standing(fallen.pose)) })
}
