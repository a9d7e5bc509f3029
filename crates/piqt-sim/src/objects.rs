//! The catalogue of objects, from `assets/objects.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use glam::Vec3;
use serde::Deserialize;

use crate::solid::{Colour, Part, Shape, Solid};

/// A rigid object. Its origin is the point of the counter under it when it stands at rest.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub mass: f32,
    pub friction: f32,
    /// The first is the main body, which a gripper should hold.
    pub colliders: Vec<Solid>,
    pub parts: Vec<(Solid, Colour)>,
}

impl Object {
    /// The radius of a circle that holds the object as it stands.
    pub fn footprint(&self) -> f32 {
        let radius = |solid: &Solid| match solid.shape {
            Shape::Box => solid.half.truncate().length(),
            Shape::Ellipsoid | Shape::Cylinder => solid.reach(Vec3::X),
        };
        self.colliders.iter().map(radius).fold(0.0, f32::max)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalogue {
    models: BTreeMap<String, Model>,
    objects: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    colliders: Vec<Solid>,
    parts: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    model: String,
    mass: f32,
    friction: f32,
    colours: Vec<Colour>,
}

static OBJECTS: LazyLock<BTreeMap<String, Object>> = LazyLock::new(|| {
    let Catalogue { models, objects } =
        toml::from_str(include_str!("../../../assets/objects.toml")).expect("the built-in objects are valid");
    let build = |Entry { model, mass, friction, colours }| {
        let Model { colliders, parts } = &models[&model];
        let parts = parts.iter().map(|part| (part.solid, colours[part.paint])).collect();
        Object { mass, friction, colliders: colliders.clone(), parts }
    };
    objects.into_iter().map(|(name, entry)| (name, build(entry))).collect()
});

/// A built-in object.
pub fn named(name: &str) -> &'static Object {
    &OBJECTS[name]
}
