//! The lagged networks change only by following the online one.

use burn::tensor::Device;
use piqt_bench::Workload;
use piqt_kernels::Kernels;
use piqt_model::weights;
use piqt_train::Learning;

use crate::support::{assert_close, config, host, stream};

fn with_batch_norm(settings: &[&str]) -> (Workload, Learning) {
    let config = config(&[&["model.mlp_norm=batch", "model.batch_norm_decay=0.5"], settings].concat());
    let workload = piqt_cli::workloads::of_config("debug", config).unwrap();
    let learning = Learning::new(&workload.architecture, &workload.config, &Device::flex());
    (workload, learning)
}

/// Every batch-norm mean of a Q-network, as its forward pass reads them.
fn means(network: &piqt_model::QNetwork) -> Vec<f32> {
    let names =
        weights::layout(network).into_iter().flat_map(|entry| vec![entry.name.clone(); entry.values()]);
    let values = names.zip(host(weights::flatten(network)));
    values.filter(|(name, _)| name.ends_with("running.mean")).map(|(_, value)| value).collect()
}

#[test]
fn lagged_batch_norm_statistics_are_their_own_and_follow_the_online_ones() {
    let (workload, Learning { mut learner, mut updater, .. }) =
        with_batch_norm(&["target.polyak=0.75", "target.lag=1"]);
    let start = means(updater.first.network());
    let labelled = updater.label(workload.batch(), &mut stream(0));
    let (gradient, _) = learner.gradient(vec![labelled], Kernels::Tuned, &|| false).unwrap();
    let online = learner.update(gradient);
    let moved = means(&learner.agent.q);
    assert!(!moved.is_empty() && moved.iter().zip(&start).all(|(moved, start)| moved != start));
    assert_eq!(
        [means(updater.first.network()), means(updater.second.network())],
        [start.clone(), start.clone()]
    );

    updater.follow(online.clone(), 1);
    let quarter: Vec<_> =
        start.iter().zip(&moved).map(|(start, moved)| 0.75 * start + 0.25 * moved).collect();
    assert_close(&means(updater.first.network()), &quarter, 1e-6, "the first network's means");
    assert_eq!(means(updater.second.network()), start);
    updater.follow(online, 2);
    assert_close(&means(updater.second.network()), &quarter, 1e-6, "the second network's means");
}

#[test]
fn no_gradient_reaches_the_lagged_layers() {
    let (workload, Learning { mut learner, updater, .. }) = with_batch_norm(&["model.ceb_form=paper"]);
    let labelled = updater.label(workload.batch(), &mut stream(0));
    let future = labelled.future.as_ref().unwrap();
    assert!(!future.is_autodiff() && !labelled.targets.is_autodiff());

    let before = host(weights::flatten(updater.first.network()));
    let (gradient, losses) = learner.gradient(vec![labelled], Kernels::Tuned, &|| false).unwrap();
    drop(losses);
    let backward_head = weights::flatten(&learner.agent.future);
    learner.update(gradient);
    assert_ne!(
        host(weights::flatten(&learner.agent.future)),
        host(backward_head),
        "it has an MLP of its own to train"
    );
    assert_eq!(host(weights::flatten(updater.first.network())), before);
    assert_ne!(host(weights::flatten(&learner.agent.q)), before);
}

#[test]
fn a_split_batch_takes_one_step_on_the_mean_of_its_gradients() {
    let weights_after = |batch: &str| {
        let (workload, mut learning) = with_batch_norm(&[
            batch,
            "learner.micro_batch=8",
            "learner.optimizer=sgd",
            "model.batch_norm_decay=1",
            // Without noise from these, equal passes have equal gradients.
            "ceb.weight=0",
            "target.discount=0",
        ]);
        let batch = workload.batch();
        learning.run(1, false, &|_| batch.clone(), &|| false);
        assert_eq!(learning.learner.step, 1);
        host(weights::flatten(&learning.learner.agent))
    };
    assert_close(&weights_after("learner.batch=24"), &weights_after("learner.batch=8"), 1e-6, "weights");
}
