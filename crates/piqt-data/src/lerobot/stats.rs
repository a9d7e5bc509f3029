//! `meta/stats.json`, by which LeRobot's own policies scale their inputs.

use std::collections::BTreeMap;

use piqt_core::outside::Tally;
use serde_json::{Value as Json, json};

#[derive(Default)]
pub struct Stats(BTreeMap<String, (Vec<usize>, Vec<Tally>)>);

impl Stats {
    /// `values` are any number of arrays of this shape.
    pub fn add(&mut self, key: &str, shape: &[usize], values: impl IntoIterator<Item = f32>) {
        let fresh = || (shape.into(), vec![Tally::default(); shape.iter().product()]);
        let (_, tallies) = self.0.entry(key.into()).or_insert_with(fresh);
        for (index, value) in (0..tallies.len()).cycle().zip(values) {
            tallies[index].add(value);
        }
    }

    pub fn to_json(&self, frames: usize) -> Json {
        let feature = |(shape, tallies): &(Vec<usize>, Vec<Tally>)| {
            let each = |read: fn(&Tally) -> f32| {
                let nest = |items: Vec<Json>, &side: &usize| items.chunks(side).map(Json::from).collect();
                shape
                    .iter()
                    .rev()
                    .fold(tallies.iter().map(|tally| read(tally).into()).collect(), nest)
                    .remove(0)
            };
            let (min, max) = (each(|tally| tally.range()[0]), each(|tally| tally.range()[1]));
            json!({"min": min, "max": max, "mean": each(Tally::mean), "std": each(Tally::deviation), "count": [frames]})
        };
        self.0.iter().map(|(key, stats)| (key, feature(stats))).collect()
    }
}
