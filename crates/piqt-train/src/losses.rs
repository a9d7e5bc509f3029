//! What one pass of the learner measured.

use anyhow::{Context, Result};
use burn::tensor::Tensor;
use burn::tensor::activation::sigmoid;
use piqt_algo::CebTerms;

use crate::to_host;

pub(crate) const BELLMAN: &str = "bellman";

/// One pass's losses. They stay on the device until someone asks.
pub struct Losses {
    /// The terms of the total, by name.
    pub(crate) weighted: Vec<(&'static str, Tensor<1>)>,
    /// Each one's mean before weighting.
    means: Vec<(&'static str, Tensor<1>)>,
    logits: Tensor<1>,
    targets: Tensor<1>,
    pub(crate) ceb: Option<CebTerms>,
}

impl Losses {
    pub(crate) fn new(logits: Tensor<1>, targets: Tensor<1>) -> Self {
        Self { weighted: Vec::new(), means: Vec::new(), logits, targets, ceb: None }
    }

    pub(crate) fn add(&mut self, name: &'static str, weight: f64, rows: Tensor<1>) {
        let mean = rows.mean();
        self.weighted.push((name, mean.clone() * weight));
        self.means.push((name, mean));
    }

    pub(crate) fn total(&self) -> Tensor<1> {
        Tensor::cat(self.weighted.iter().map(|(_, loss)| loss.clone()).collect(), 0).sum()
    }

    fn q(&self) -> Tensor<1> {
        sigmoid(self.logits.clone().without_autodiff())
    }

    fn td_errors(&self) -> Tensor<1> {
        (self.q() - self.targets.clone()).abs()
    }

    /// Each row's `[information, TD error]`.
    pub(crate) fn rows(self) -> Result<Vec<[f32; 2]>> {
        let information =
            self.ceb.as_ref().context("the predictive-information loss is off")?.information.clone();
        Ok(to_host(information)?.into_iter().zip(to_host(self.td_errors())?).map(Into::into).collect())
    }

    /// Named batch means, in one read from the device.
    pub fn read(self) -> Result<Vec<(String, f64)>> {
        let mut values = vec![("loss", self.total()), ("q", self.q()), ("td_error", self.td_errors())];
        if let Some(ceb) = self.ceb {
            values.push(("predictive_information_shuffled", ceb.shuffled_information()));
            values.extend([("predictive_information", ceb.information), ("ceb_residual", ceb.residual)]);
        }
        let parts = self.means.into_iter().map(|(name, mean)| (format!("{name}_loss"), mean));
        let values = values.into_iter().map(|(name, rows)| (name.into(), rows)).chain(parts);
        let (names, means): (Vec<_>, _) =
            values.map(|(name, rows)| (name, rows.without_autodiff().mean())).unzip();
        Ok(names.into_iter().zip(to_host(Tensor::cat(means, 0))?.into_iter().map(f64::from)).collect())
    }
}
