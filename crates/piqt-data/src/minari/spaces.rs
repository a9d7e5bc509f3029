//! Gymnasium's spaces as Minari writes them down, and the tree that nested keys stand for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::names::BARE;
use piqt_core::outside::{Form, Space};
use serde_json::{Value as Json, json};

/// One step from a Dict or a Tuple to a space inside it.
#[derive(Clone)]
pub enum Part {
    Key(String),
    Index(usize),
}

impl Part {
    pub fn name(&self) -> String {
        match self {
            Self::Key(key) => key.clone(),
            Self::Index(index) => index.to_string(),
        }
    }
}

/// The way to each field.
pub type Leaves = BTreeMap<String, Vec<Part>>;

/// An infinite bound is parsed as null, and given here as `infinity`.
fn numbers(nested: &Json, infinity: f32) -> Vec<f32> {
    match nested {
        Json::Array(items) => items.iter().flat_map(|item| numbers(item, infinity)).collect(),
        _ => vec![nested.as_f64().map_or(infinity, |value| value as f32)],
    }
}

fn bounds(space: &Json) -> [Vec<f32>; 2] {
    [numbers(&space["low"], f32::NEG_INFINITY), numbers(&space["high"], f32::INFINITY)]
}

fn shape(sides: &Json) -> Vec<usize> {
    numbers(sides, 0.0).into_iter().map(|side| side as usize).collect()
}

fn walk(space: &Json, path: Vec<Part>, found: &mut Vec<(Vec<Part>, Form)>) -> Result<()> {
    let floats = |shape| Form::Floats { shape, range: None };
    let mut inside = |part, space| walk(space, [&path[..], &[part]].concat(), found);
    let form = match (space["type"].as_str().unwrap_or_default(), &space["subspaces"]) {
        ("Dict", Json::Object(parts)) => {
            return parts.iter().try_for_each(|(key, part)| inside(Part::Key(key.clone()), part));
        }
        ("Tuple", Json::Array(parts)) => {
            return parts.iter().enumerate().try_for_each(|(index, part)| inside(Part::Index(index), part));
        }
        ("Box", _) if space["dtype"] == "uint8" => Form::Bytes { shape: shape(&space["shape"]) },
        ("Box", _) => {
            let [low, high] = bounds(space);
            let range = [
                low.into_iter().fold(f32::INFINITY, f32::min),
                high.into_iter().fold(f32::NEG_INFINITY, f32::max),
            ];
            Form::Floats {
                shape: shape(&space["shape"]),
                range: range.iter().all(|end| end.abs() < 1e30).then_some(range),
            }
        }
        ("Discrete", _) => floats(Vec::new()),
        ("MultiDiscrete", _) => floats(vec![shape(&space["nvec"]).len()]),
        ("MultiBinary", _) => floats(shape(&space["n"])),
        ("Text", _) => Form::Text,
        (other, _) => bail!("its observations hold a space of the type `{other}`, which is no array or text"),
    };
    found.push((path, form));
    Ok(())
}

pub fn read(observations: &str, actions: &str) -> Result<(Space, Leaves)> {
    let [observations, actions] = [observations, actions]
        .map(|text| json5::from_str::<Json>(text).context("a space in its metadata is wrong"));
    let (actions, mut found) = (actions?, Vec::new());
    ensure!(
        actions["type"] == "Box",
        "its action space is of the type {}, but piqt needs a Box of floats",
        actions["type"]
    );
    walk(&observations?, Vec::new(), &mut found)?;
    let named = found.into_iter().map(|(path, form)| {
        let key =
            if path.is_empty() { BARE.into() } else { Vec::from_iter(path.iter().map(Part::name)).join("/") };
        ((key.clone(), form), (key, path))
    });
    let ((fields, leaves), [low, high]) = (named.unzip(), bounds(&actions));
    Ok((
        Space { fields, action_shape: shape(&actions["shape"]), action: Space::bounds(low, high).ok() },
        leaves,
    ))
}

pub enum Tree<'a> {
    Field(&'a str, &'a Form),
    Dict(BTreeMap<&'a str, Tree<'a>>),
}

impl<'a> Tree<'a> {
    pub fn of(space: &'a Space) -> Self {
        match space.fields.get(BARE) {
            Some(form) if space.fields.len() == 1 => Self::Field(BARE, form),
            _ => Self::below(
                space.fields.iter().map(|(key, form)| (key.as_str(), key.as_str(), form)).collect(),
            ),
        }
    }

    /// Each field comes with what is left of its key.
    fn below(fields: Vec<(&'a str, &'a str, &'a Form)>) -> Self {
        let (mut parts, mut deeper) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (left, key, form) in fields {
            match left.split_once('/') {
                Some((name, left)) => deeper.entry(name).or_default().push((left, key, form)),
                None => drop(parts.insert(left, Self::Field(key, form))),
            }
        }
        parts.extend(deeper.into_iter().map(|(name, fields)| (name, Self::below(fields))));
        Self::Dict(parts)
    }

    fn describe(&self) -> String {
        match self {
            Self::Dict(parts) => {
                let parts = Vec::from_iter(parts.iter().map(|(name, part)| format!("{}: {}", json!(name), part.describe())));
                format!(r#"{{"type": "Dict", "subspaces": {{{}}}}}"#, parts.join(", "))
            }
            Self::Field(_, Form::Bytes { shape }) => describe_box("uint8", shape, [&[0.0], &[255.0]]),
            Self::Field(_, Form::Floats { shape, range }) => {
                let [low, high] = range.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
                describe_box("float32", shape, [&[low], &[high]])
            }
            Self::Field(_, Form::Text) => {
                json!({"type": "Text", "min_length": 0, "max_length": 4096, "charset": String::from_iter(' '..='~')}).to_string()
            }
        }
    }
}

/// By hand, because Python's `Infinity` is not JSON. Each side's values repeat to fill the shape.
fn describe_box(dtype: &str, shape: &[usize], sides: [&[f32]; 2]) -> String {
    let [low, high] = sides.map(|side| {
        let values = side
            .iter()
            .cycle()
            .take(shape.iter().product())
            .map(|value| value.to_string().replace("inf", "Infinity"));
        let nest = |items: Vec<String>, &side: &usize| {
            items.chunks(side).map(|row| format!("[{}]", row.join(","))).collect()
        };
        shape.iter().rev().fold(values.collect(), nest).concat()
    });
    format!(r#"{{"type": "Box", "dtype": "{dtype}", "shape": {shape:?}, "low": {low}, "high": {high}}}"#)
}

/// The observation space and the action space.
pub fn write(space: &Space) -> [String; 2] {
    let unbounded = [&[f32::NEG_INFINITY][..], &[f32::INFINITY]];
    let sides = space.action.as_ref().map_or(unbounded, |action| [&action.low, &action.high]);
    [Tree::of(space).describe(), describe_box("float32", &space.action_shape, sides)]
}
