//! How much of the world's hidden facts a linear map reads from the network's features.

use std::collections::BTreeMap;

use anyhow::Result;
use burn::tensor::Tensor;
use nalgebra::DMatrix;
use piqt_core::Env;
use piqt_model::{Architecture, matrix};
use piqt_replay::Sample;

use super::{Probes, transitions};
use crate::batch::{Batch, Present};
use crate::evaluation::Kept;
use crate::to_host;
use crate::trainer::Trainer;

/// The penalty for each row fitted, on features of unit variance.
const RIDGE: f64 = 1e-3;
/// Every episode with a multiple of this as its index is kept from the fit, and judges it.
const JUDGES: usize = 4;

/// The rows to fit on, and those to judge by.
type Rows = [Vec<Vec<f32>>; 2];

/// Both parts as matrices, with each column centred and scaled as in the first.
fn standardised(rows: &Rows) -> Option<[DMatrix<f64>; 2]> {
    let width = rows[0].first()?.len();
    let [fit, judge] = rows
        .each_ref()
        .map(|rows| DMatrix::from_fn(rows.len(), width, |row, column| rows[row][column].into()));
    let (mean, variance): (nalgebra::RowDVector<f64>, _) = (fit.row_mean(), fit.row_variance());
    Some(
        [fit, judge].map(|part| {
            part.map_with_location(|_, i, value| (value - mean[i]) / variance[i].sqrt().max(1e-6))
        }),
    )
}

/// The share of the facts' variance that ridge regression explains in the episodes that judge it.
fn explained(features: &Rows, facts: &Rows) -> Option<f64> {
    let ([x, new_x], [y, new_y]) = (standardised(features)?, standardised(facts)?);
    let penalty = DMatrix::identity(x.ncols(), x.ncols()) * (RIDGE * x.nrows() as f64);
    let map = (x.tr_mul(&x) + penalty).cholesky()?.solve(&x.tr_mul(&y));
    Some(1.0 - (new_x * map - &new_y).norm_squared() / new_y.norm_squared())
}

impl Trainer {
    pub(super) fn readouts(&self, kept: &[Kept], env: &mut dyn Env) -> Result<Probes> {
        let (network, rng) = (&self.learning.updater.first, &mut self.analysis_stream());
        let (Architecture { preprocessor, spec, .. }, device) = (&self.architecture, &network.device());
        let (mut features, mut facts) = (BTreeMap::<_, Rows>::new(), BTreeMap::<_, Rows>::new());
        for (index, Kept { episode, scene, .. }) in kept.iter().enumerate() {
            let part = usize::from(index % JUDGES == 0);
            env.reset(episode.task, *scene)?;
            for action in &episode.actions {
                env.facts()
                    .into_iter()
                    .for_each(|(name, values)| facts.entry(name).or_default()[part].push(values));
                if facts.is_empty() {
                    return Ok(Probes::new());
                }
                env.step(action)?;
            }
            let sample = Sample { transitions: transitions(episode).collect(), successes: 0 };
            let Present { tasks, states, actions, .. } =
                Batch::new(&sample, preprocessor, &self.config, rng).present;
            let states = &states.upload(&tasks.upload(episode.steps(), device), spec, device);
            let (merge, actions) = (network.encode(states), matrix(actions, spec.action_dim, device));
            let (shared, _) = network.evaluate(merge.clone(), states.state.clone(), actions);
            let channels = self.architecture.head.output.channels as isize;
            let over_cells = |maps: Tensor<3>| maps.mean_dim(1).squeeze_dim(1);
            for (name, rows) in [
                (
                    "no_pixels",
                    Tensor::cat([&states.vectors[..], std::slice::from_ref(&states.state)].concat(), 1),
                ),
                ("merge", over_cells(merge.flatten(1, 2))),
                ("shared", over_cells(shared.reshape([episode.steps() as isize, -1, channels]))),
            ] {
                let width = rows.dims()[1];
                features.entry(name).or_default()[part].extend(to_host(rows)?.chunks(width).map(Vec::from));
            }
        }
        let pairs = facts.iter().flat_map(|fact| features.iter().map(move |source| (fact, source)));
        let probe = |((fact, values), (source, rows))| {
            Some((format!("readout/{fact}/{source}"), explained(rows, values)?))
        };
        Ok(pairs.filter_map(probe).collect())
    }
}
