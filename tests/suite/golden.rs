//! The losses, the search and the optimiser against values that PyTorch and mpmath gave in float64.

use std::sync::LazyLock;

use burn::tensor::{Device, Tensor, TensorData};
use piqt_algo::{Ceb, Cem, bellman_loss, bellman_targets, ranking_loss, vmf};
use piqt_train::Optimizer;
use serde_json::Value;

use crate::support::{assert_close, config, host, random, stream};

static GOLDEN: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/golden.json")).unwrap());

fn cases(name: &str) -> &'static [Value] {
    GOLDEN[name].as_array().filter(|cases| !cases.is_empty()).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_bool().map(f64::from).or(value.as_f64()).unwrap()
}

fn values(value: &Value) -> Vec<f32> {
    value.as_array().map_or_else(|| vec![number(value) as f32], |rows| rows.iter().flat_map(values).collect())
}

fn tensor<const D: usize>(value: &Value) -> Tensor<D> {
    let shape = std::iter::successors(value.as_array(), |rows| rows[0].as_array()).map(Vec::len);
    Tensor::from_data(TensorData::new(values(value), shape.collect::<Vec<_>>()), &Device::flex())
}

#[track_caller]
fn assert_golden<const D: usize>(got: Tensor<D>, case: &Value, key: &str) {
    assert_close(&host(got), &values(&case[key]), 2e-5, key);
}

#[test]
fn vmf_normalisers_match() {
    for case in cases("vmf") {
        let got = vmf::log_normalizer(number(&case["dim"]) as usize, number(&case["kappa"]));
        assert!((got - number(&case["log_normalizer"])).abs() < 1e-7, "{got} for {case}");
    }
}

#[test]
fn vmf_samples_have_the_true_mean_cosine_around_any_direction() {
    const DRAWS: usize = 20_000;
    let rng = &mut stream(1);
    for case in cases("vmf") {
        let dim = number(&case["dim"]) as usize;
        let noise = vmf::sample_around_first_axis(DRAWS, dim, number(&case["kappa"]), rng);
        let mean = vmf::normalize(random([DRAWS, dim], rng));
        let z = vmf::reflect_onto(Tensor::from_data(noise, &Device::flex()), mean.clone());
        assert_close(&host(z.clone().square().sum_dim(1)), &[1.0; DRAWS], 1e-4, "lengths");
        let cosines: Vec<f64> = host((z * mean).sum_dim(1)).into_iter().map(f64::from).collect();
        let average = cosines.iter().sum::<f64>() / DRAWS as f64;
        let error =
            cosines.iter().map(|cosine| (cosine - average).powi(2)).sum::<f64>().sqrt() / DRAWS as f64;
        assert!((average - number(&case["mean_cosine"])).abs() < 4.0 * error, "{average} for {case}");
    }
}

#[test]
fn ceb_values_and_gradients_match() {
    for case in cases("ceb") {
        let [past, future] =
            ["forward_head", "backward_head"].map(|key| tensor::<2>(&case[key]).autodiff().require_grad());
        let noise = tensor::<2>(&case["sample_around_first_axis"]);
        let [kappa_e, kappa_b, beta] = ["kappa_e", "kappa_b", "beta"].map(|key| number(&case[key]));
        assert_golden(vmf::reflect_onto(noise.clone(), vmf::normalize(past.clone())), case, "z");

        let terms =
            Ceb::new(past.dims()[1], kappa_e, kappa_b, beta).terms(past.clone(), future.clone(), noise, 0);
        assert_golden(terms.residual, case, "residual");
        assert_golden(terms.information, case, "predictive_information");
        let loss = terms.loss.mean();
        assert_golden(loss.clone(), case, "loss");
        let gradients = loss.backward();
        assert_golden(past.grad(&gradients).unwrap(), case, "grad_forward_head");
        assert_golden(future.grad(&gradients).unwrap(), case, "grad_backward_head");
    }
}

#[test]
fn bellman_targets_loss_and_gradient_match() {
    let case = &GOLDEN["bellman"];
    let [reward, terminated, first, second, logits] =
        ["reward", "terminated", "next_logit_1", "next_logit_2", "logit"].map(|key| tensor::<1>(&case[key]));
    let targets = bellman_targets(reward, -terminated + 1.0, [first, second], number(&case["gamma"]) as f32);
    assert_golden(targets.clone(), case, "target");
    let logits = logits.autodiff().require_grad();
    let loss = bellman_loss(logits.clone(), targets);
    assert_golden(loss.clone(), case, "loss");
    assert_golden(logits.grad(&loss.mean().backward()).unwrap(), case, "grad_of_mean_loss");
}

#[test]
fn the_ranking_loss_is_the_first_actions_surprise() {
    let logits = Tensor::<2>::from_data([[0.0, 0.0, 0.0], [2_f32.ln(), 0.0, 0.0]], &Device::flex());
    assert_close(&host(ranking_loss(logits, 3.0)), &[3_f32.ln(), 1.25_f32.ln()], 1e-6, "loss");
}

#[test]
fn every_round_of_cem_matches() {
    let case = &GOLDEN["cem"];
    let (optimum, noise) = (tensor::<1>(&case["optimum"]).unsqueeze::<3>(), tensor::<3>(&case["noise"]));
    let search = |iterations| {
        let (elites, initial_std) =
            (number(&case["elites"]) as usize, number(&case["start_variance"]).sqrt());
        let [low, high] = ["low", "high"].map(|key| tensor::<1>(&case[key]).unsqueeze());
        let score = |actions: Tensor<3>| -(actions - optimum.clone()).square().sum_dim(2).squeeze_dim(2);
        let cem = Cem { samples: noise.dims()[1], elites, iterations, initial_std };
        cem.maximise(score, low, high, noise.clone().narrow(0, 0, iterations).unsqueeze())
    };
    for round in 0..3 {
        let fit = search(round + 1);
        assert_golden(fit.mean, &case["rounds"][round], "mean");
        assert_golden(fit.variance, &case["rounds"][round], "variance");
    }
    assert_golden(search(3).actions, case, "action");
}

#[test]
fn the_papers_sgd_matches() {
    let case = &GOLDEN["sgd_momentum"];
    let mut weights = tensor::<1>(&case["start"]);
    let mut optimizer = Optimizer::new(config(&["preset=paper"]).learner, &weights);
    for step in 0..4 {
        weights = optimizer.step(weights, tensor(&case["gradients"][step]), step as u64);
        assert_close(&host(weights.clone()), &values(&case["weights"][step]), 1e-6, "weights");
    }
}
