//! A policy as one ONNX graph, from the environment's own arrays to Q-values and an action.

mod graph;
mod inputs;
mod network;
mod proto;
mod search;

use anyhow::Result;
use piqt_algo::Cem;
use piqt_core::outside::Interface;
use piqt_model::{Architecture, Layers};

use crate::graph::Graph;
use crate::network::Network;
use crate::search::Actions;

/// The bytes of the ONNX file. docs/deployment.md lists its inputs and outputs.
pub fn export(
    interface: &Interface,
    architecture: &Architecture,
    layers: &Layers,
    cem: Cem,
) -> Result<Vec<u8>> {
    let graph = &Graph::default();
    let network = Network::new(graph, architecture, layers, inputs::read(graph, interface, architecture))?;
    let (actions, dim) = (Actions::new(graph, interface), interface.spec.action_dim);

    let given = actions.scale_in(graph.rows_input("actions", dim));
    graph.rows_output("q", network.logits(given).op("Sigmoid", &[]));

    let noise = graph.input("noise", &[cem.iterations, cem.samples, dim]);
    let (action, logit) = actions.maximise(cem, noise, |candidates| network.logits(candidates));
    graph.output("action", action, &interface.action_shape);
    graph.output("value", logit.op("Sigmoid", &[]), &[]);
    graph.encode()
}
