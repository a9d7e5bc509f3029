//! The losses of one pass.

use burn::tensor::{Device, Tensor};
use piqt_algo::{Ceb, bellman_loss, foresight_loss, ranking_loss, vmf};
use piqt_core::Spec;
use piqt_kernels::Input;
use piqt_model::{Agent, CebForm, Pass, matrix, unless_empty};

use crate::batch::Present;
use crate::config::{Config, decay};
use crate::labelled::Labelled;
use crate::losses::{BELLMAN, Losses};

pub(crate) struct Objective {
    config: Config,
    spec: Spec,
    ceb: Ceb,
}

/// Some of a step's transitions.
#[derive(Clone)]
pub(crate) struct Part {
    pub labelled: Labelled,
    /// The futures of the whole step, and the row at which this part's start.
    pub futures: Option<(Tensor<2>, usize)>,
}

impl From<Labelled> for Part {
    fn from(labelled: Labelled) -> Self {
        Self { futures: labelled.future.clone().map(|future| (future, 0)), labelled }
    }
}

impl Objective {
    pub fn new(config: &Config, spec: &Spec) -> Self {
        let ceb = Ceb::new(config.model.ceb_dim, config.ceb.kappa_e, config.ceb.kappa_b, config.ceb.beta);
        Self { config: config.clone(), spec: spec.clone(), ceb }
    }

    /// `agent` is on `device`, after `step` gradient steps.
    pub fn losses(&self, agent: &Agent, device: &Device, part: Part, step: u64, pass: &mut Pass) -> Losses {
        let (Self { config, spec, .. }, q, Part { labelled, futures }) = (self, &agent.q, part);
        let (rows, mut rng) = (labelled.rows(), labelled.stream());
        let Present { tasks, states, actions, examples, ranked, changes } = labelled.present;
        let states = states.upload(&tasks.upload(rows, device), spec, device);
        let (actions, targets) =
            (matrix(actions, spec.action_dim, device), labelled.targets.to_device(device));

        let (features, towers) = q.encode_with_towers(&states, pass);
        let representations =
            q.represent(features.clone(), states.state.clone(), actions.unsqueeze_dim(1), pass);
        let logits = q.logits(representations.clone(), pass);
        let mut losses = Losses::new(logits.clone(), targets.clone());
        losses.add(BELLMAN, 1.0, bellman_loss(logits, targets));

        if let Some((futures, first)) = futures {
            let past = match config.model.ceb_form {
                CebForm::Paper => representations,
                CebForm::Camera => Tensor::cat(towers, 3),
            };
            let noise =
                vmf::sample_around_first_axis(rows, config.model.ceb_dim, config.ceb.kappa_e, &mut rng);
            let terms = self.ceb.terms(
                agent.past.forward_rows(past.flatten(1, 3), pass),
                agent.future.forward_rows(futures.to_device(device), pass),
                Tensor::from_data(noise, device),
                first,
            );
            losses.add("ceb", config.ceb.weight, terms.loss.clone());
            losses.ceb = Some(terms);
        }
        if let Some((changes, head)) = unless_empty(changes, examples, device).zip(agent.foresight.as_ref()) {
            let foreseen = head.forward(Input::Maps(features.clone().narrow(0, 0, examples)), pass);
            losses.add("foresight", config.foresight.weight, foresight_loss(foreseen.flatten(1, 3), changes));
        }
        if let Some(ranked) = unless_empty(ranked, examples, device) {
            let actions = ranked.reshape([examples as isize, -1, spec.action_dim as isize]);
            let scores =
                q.score(features.narrow(0, 0, examples), states.state.narrow(0, 0, examples), actions, pass);
            let weight = config.ranking.weight * decay(step, config.ranking.fade_steps);
            losses.add("ranking", weight, ranking_loss(scores, config.ranking.sharpness as f32));
        }
        losses
    }
}
