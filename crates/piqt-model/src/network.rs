//! The Q-network, and the agent that adds the auxiliary losses' heads to it.

use burn::module::Module;
use burn::tensor::{Device, Tensor};
use piqt_core::Stream;
use piqt_kernels::{Head, Input, Layer, Map};

use crate::architecture::{Architecture, Plan};
use crate::stack::{Pass, Stack};
use crate::states::States;

#[derive(Module, Debug)]
struct Language {
    tower: Stack,
    outlet: Stack,
}

/// Q, split at the merge: a state is encoded once, and any number of actions scored on it.
#[derive(Module, Debug)]
pub struct QNetwork {
    towers: Vec<Stack>,
    language: Option<Language>,
    neck: Stack,
    action: Stack,
    head: Stack,
    q: Stack,
    #[module(skip)]
    merge: Map,
    sentence_gate: usize,
    state_in_neck: bool,
    state_dim: usize,
    action_dim: usize,
}

/// What an inference pass runs, part by part, for a runtime that is not Burn.
pub struct Layers {
    /// Each tower's layers before the sentence's gates, and after.
    pub towers: Vec<[Vec<Layer>; 2]>,
    /// The sentence's tower, and its outlet.
    pub language: Option<[Vec<Layer>; 2]>,
    /// From the towers' joined outputs to the merge.
    pub neck: Vec<Layer>,
    /// From an action and the state to what is added at the merge.
    pub action: Vec<Layer>,
    /// From the merge to the logit.
    pub head: Vec<Layer>,
}

impl QNetwork {
    /// Weights come from `rng`, or without one are zero, to be overwritten.
    pub fn new(architecture: &Architecture, mut rng: Option<&mut Stream>, device: &Device) -> Self {
        let mut stack =
            |plan: &Plan| Stack::new(plan, architecture.config.norm_epsilon, rng.as_deref_mut(), device);
        Self {
            towers: architecture.towers.iter().map(&mut stack).collect(),
            language: architecture
                .language
                .as_ref()
                .map(|plans| Language { tower: stack(&plans.tower), outlet: stack(&plans.outlet) }),
            neck: stack(&architecture.neck),
            action: stack(&architecture.action),
            head: stack(&architecture.head),
            q: stack(&architecture.q),
            merge: architecture.neck.output,
            sentence_gate: if architecture.preprocessor.gated {
                architecture.config.sentence_gate
            } else {
                0
            },
            state_in_neck: architecture.state_in_neck,
            state_dim: architecture.spec.state_dim,
            action_dim: architecture.spec.action_dim,
        }
    }

    /// The feature maps at the merge.
    pub fn encode(&self, states: &States, pass: &mut Pass) -> Tensor<4> {
        self.encode_with_towers(states, pass).0
    }

    /// Those, and each tower's output.
    pub fn encode_with_towers(&self, states: &States, pass: &mut Pass) -> (Tensor<4>, Vec<Tensor<4>>) {
        assert_eq!(states.images.len(), self.towers.len());
        let maps = |rows: &Tensor<2>| rows.clone().unsqueeze_dims::<4>(&[1, 2]);
        let mut vectors = Vec::from_iter(
            states.vectors.iter().chain(self.state_in_neck.then_some(&states.state)).map(maps),
        );
        let (mut gates, mut added) = (None, None);
        if let Some((Language { tower, outlet }, embeddings)) =
            self.language.as_ref().zip(states.embeddings.as_ref())
        {
            let sentence = tower.forward(Input::Maps(maps(embeddings)), pass);
            let out = outlet.forward(Input::Maps(sentence.clone()), pass);
            match self.sentence_gate {
                0 => added = Some(out),
                layers => {
                    gates = Some((layers, out + 1.0));
                    vectors.push(sentence);
                }
            }
        }
        let tower = |(index, (tower, pixels)): (usize, (&Stack, _))| match gates.take_if(|_| index == 1) {
            Some((layers, gates)) => tower.forward_gated(Input::Pixels(pixels), layers, gates, pass),
            None => tower.forward(Input::Pixels(pixels), pass),
        };
        let mut outputs: Vec<_> = self.towers.iter().zip(&states.images).enumerate().map(tower).collect();
        let seen = outputs.clone();
        let [batch, height, width, _] = outputs.first().unwrap_or_else(|| &vectors[0]).dims();
        outputs.extend(
            vectors.into_iter().map(|vector| vector.clone().expand([batch, height, width, vector.dims()[3]])),
        );
        let features = self.neck.forward(Input::Maps(Tensor::cat(outputs, 3)), pass);
        (added.into_iter().fold(features, Tensor::add), seen)
    }

    /// The representation of each action in its state, by additive conditioning.
    ///
    /// # Shapes
    /// - `features`: `[batch, height, width, channels]`
    /// - `state`: `[batch, state_dim]`
    /// - `actions`: `[batch, count, action_dim]`
    /// - output: `[batch * count, height, width, channels]` after the head
    pub fn represent(
        &self,
        features: Tensor<4>,
        state: Tensor<2>,
        actions: Tensor<3>,
        pass: &mut Pass,
    ) -> Tensor<4> {
        let [batch, count, _] = actions.dims();
        let state = state.unsqueeze_dim::<3>(1).expand([batch, count, self.state_dim]);
        let added = self.action.forward_rows(Tensor::cat(vec![state, actions], 2).flatten(0, 1), pass);
        let (cells, channels) = (self.merge.cells(), self.merge.channels);
        let merged =
            features.reshape([batch, 1, cells, channels]) + added.reshape([batch, count, 1, channels]);
        self.head.forward(Input::Maps(merged.reshape(self.merge.batch(batch * count))), pass)
    }

    /// The logit of Q for each representation.
    pub fn logits(&self, representations: Tensor<4>, pass: &mut Pass) -> Tensor<1> {
        self.q.forward(Input::Maps(representations), pass).flatten(0, 3)
    }

    /// `represent`, then `logits`, as `[batch, count]`.
    pub fn score(
        &self,
        features: Tensor<4>,
        state: Tensor<2>,
        actions: Tensor<3>,
        pass: &mut Pass,
    ) -> Tensor<2> {
        let [batch, count, _] = actions.dims();
        let representations = self.represent(features, state, actions, pass);
        self.logits(representations, pass).reshape([batch, count])
    }

    pub(crate) fn layers(&self, device: &Device) -> Layers {
        let halves = |tower: &Stack| tower.split_layers(self.sentence_gate, device);
        Layers {
            towers: self.towers.iter().map(halves).collect(),
            language: self
                .language
                .as_ref()
                .map(|language| [&language.tower, &language.outlet].map(|stack| stack.layers(device))),
            neck: self.neck.layers(device),
            action: self.action.layers(device),
            head: self.head_layers(device),
        }
    }

    fn head_layers(&self, device: &Device) -> Vec<Layer> {
        [self.head.layers(device), self.q.layers(device)].concat()
    }

    /// What `score` does in an inference pass, packed for the fused search.
    pub(crate) fn pack_head(&self, device: &Device) -> Head {
        Head::new(
            self.merge,
            self.state_dim,
            self.action_dim,
            self.action.layers(device),
            self.head_layers(device),
        )
    }
}

/// Everything that the learner trains. The Q-network comes first in its weights.
#[derive(Module, Debug)]
pub struct Agent {
    /// The only part that a policy keeps.
    pub q: QNetwork,
    /// From the past to the forward encoder's mean.
    pub past: Stack,
    /// From the future to the backward encoder's mean.
    pub future: Stack,
    /// From the features at the merge to how the state is going to change.
    pub foresight: Option<Stack>,
}

impl Agent {
    /// Initial weights come from `rng` alone.
    pub fn new(architecture: &Architecture, rng: &mut Stream, device: &Device) -> Self {
        Self {
            q: QNetwork::new(architecture, Some(rng), device),
            past: Stack::new(&architecture.past, architecture.config.norm_epsilon, Some(rng), device),
            future: Stack::new(&architecture.future, architecture.config.norm_epsilon, Some(rng), device),
            foresight: architecture
                .foresight
                .as_ref()
                .map(|plan| Stack::new(plan, architecture.config.norm_epsilon, Some(rng), device)),
        }
    }
}
