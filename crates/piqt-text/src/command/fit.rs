//! Training the tagger on the grammar's commands.

use std::collections::HashMap;

use anyhow::{Context, Result};
use burn::optim::{AdamConfig, Optimizer as _};
use burn::tensor::Tensor;
use piqt_core::{Seed, Stream};
use piqt_pretrained::to_host;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::grammar::Grammar;
use super::tagger::{CLASSES, Features, INPUTS, LAYERS, Tagger, tensor};
use super::{ROLES, Role, SKILLS};
use crate::{Encoder, table};

/// How many commands of each class are drawn.
const COUNTS: [usize; CLASSES] = [2200, 2200, 3200, 1200, 5200];
const EPOCHS: usize = 3;
const BATCH: usize = 32;
const RATE: f64 = 2e-3;
/// The share of commands whose breaks between clauses are left out, as people leave them out.
const UNPUNCTUATED: f64 = 0.3;
/// Each wrong skill's share of a label, which keeps the tagger from certainty.
const DOUBT: f32 = 0.004;
/// A word's role counts this much of a command's skill.
const ROLE_WEIGHT: f32 = 0.3;

struct Example {
    class: usize,
    roles: Vec<Role>,
    features: Features,
}

fn examples(encoder: &Encoder, rng: &mut Stream) -> Result<Vec<Example>> {
    let (grammar, mut examples) = (Grammar::shipped()?, Vec::new());
    for (class, count) in COUNTS.into_iter().enumerate() {
        let draw = |_| {
            let mut words = Vec::new();
            grammar.draw(
                SKILLS.get(class).map_or("other", |skill| skill.0),
                Role::Nothing,
                rng,
                &mut words,
            )?;
            let punctuated = !rng.random_bool(UNPUNCTUATED);
            Ok(words.into_iter().filter(|(word, _)| punctuated || word != ",").unzip())
        };
        let (words, roles): (Vec<Vec<_>>, Vec<Vec<_>>) = (0..count).map(draw).collect::<Result<_>>()?;
        let both = roles.into_iter().zip(Features::of(encoder, &words)?);
        examples.extend(both.map(|(roles, features)| Example { class, roles, features }));
    }
    Ok(examples)
}

/// Cross-entropy, with half the inputs dropped at random.
fn loss(tagger: &Tagger, batch: &[Example], rng: &mut Stream) -> Tensor<1> {
    let (count, rows) =
        (batch.len(), batch.iter().map(|example| example.features.rows()).fold(0, usize::max));
    let [mut x, mut present, mut roles] = [INPUTS, 1, ROLES].map(|width| vec![0.0; count * rows * width]);
    let mut skills = vec![DOUBT; count * CLASSES];
    for (index, example) in batch.iter().enumerate() {
        for (kept, values) in x[index * rows * INPUTS..].chunks_mut(64).zip(example.features.0.chunks(64)) {
            let bits = rng.next_u64();
            (0..64).for_each(|at| kept[at] = values[at] * (2 * (bits >> at & 1)) as f32);
        }
        present[index * rows..][..example.features.rows()].fill(1.0);
        for (word, &role) in example.roles.iter().enumerate() {
            roles[(index * rows + word + 1) * ROLES + role as usize] = ROLE_WEIGHT;
        }
        skills[index * CLASSES + example.class] = 1.0;
    }
    let [skill_odds, role_odds] =
        tagger.forward(tensor(x, [count, rows, INPUTS]), tensor(present, [count, rows, 1]));
    let matched = |odds: Tensor<2>, labels| (tensor(labels, odds.dims()) * odds).sum();
    -(matched(skill_odds, skills) + matched(role_odds, roles)) / count as f32
}

/// A safetensors file like `assets/commands.safetensors`, trained anew.
pub fn fit(encoder: &Encoder) -> Result<Vec<u8>> {
    let rng = &mut Seed(0).stream(piqt_core::Role::Weights, 0);
    let mut examples = examples(encoder, rng)?;
    let mut layers = Vec::from_iter(LAYERS.map(|(_, inputs, outputs)| {
        let bound = (inputs as f32).sqrt().recip();
        let values = (0..(inputs + 1) * outputs).map(|_| rng.random_range(-bound..bound));
        (tensor(values.collect(), [inputs + 1, outputs]), None)
    }));
    let (adam, steps) = (AdamConfig::new().with_epsilon(1e-8).build(), examples.len().div_ceil(BATCH));
    for epoch in 0..EPOCHS {
        examples.shuffle(rng);
        for (step, batch) in examples.chunks(BATCH).enumerate() {
            let tagger =
                Tagger(layers.iter().map(|layer| layer.0.clone().autodiff().require_grad()).collect());
            let gradients = loss(&tagger, batch, rng).backward();
            let rate = RATE * (1.0 - (epoch * steps + step) as f64 / (EPOCHS * steps) as f64);
            for (layer, tracked) in layers.iter_mut().zip(&tagger.0) {
                let gradient = tracked.grad(&gradients).context("a layer is unused")?;
                *layer = adam.step(rate, layer.0.clone(), gradient, layer.1.take());
            }
        }
    }
    let named = LAYERS.iter().zip(layers).map(|(layer, (weights, _))| Ok((layer.0, to_host(weights)?)));
    table::write("piqt-commands", &named.collect::<Result<HashMap<_, _>>>()?)
}
