//! Labelled transitions: as bytes, and shared among passes and devices.

use burn::tensor::{Device, Tensor};
use piqt_bench::Workload;
use piqt_kernels::Kernels;
use piqt_train::{Labelled, Learning};
use rand::RngExt;

use crate::support::{assert_close, config, gpu, host, stream};

fn workload(settings: &[&str]) -> Workload {
    piqt_cli::workloads::of_config("debug", config(settings)).unwrap()
}

fn learning(workload: &Workload) -> Learning {
    Learning::new(&workload.architecture, &workload.config, &Device::flex())
}

/// With `helpers` beside the CPU.
fn gradient(workload: &Workload, parts: Vec<Labelled>, helpers: &[Device]) -> Vec<f32> {
    let mut learner = learning(workload).learner;
    learner.helpers = helpers.into();
    host(learner.gradient(parts, Kernels::Tuned, &|| false).unwrap().0)
}

/// Parts whose targets and futures differ.
fn parts(workload: &Workload, count: u64) -> Vec<Labelled> {
    let part = |seed| {
        let (mut batch, rng) = (workload.batch(), &mut stream(seed));
        batch.later.fill_with(|| rng.random_range(0.0..3.0) - 3.0 * seed as f32);
        batch.present.actions.fill_with(|| rng.random_range(-1.0..1.0));
        learning(workload).updater.label(batch, rng)
    };
    (0..count).map(part).collect()
}

#[test]
fn a_label_gives_the_same_gradient_after_its_trip_as_bytes() {
    for settings in
        [&[][..], &["model.ceb_form=paper", "model.frames=2"], &["experiment=six-objects", "ceb.weight=0"]]
    {
        let workload @ Workload { architecture, config, .. } = &workload(settings);
        let sent = parts(workload, 1);
        let bytes = sent[0].to_bytes().unwrap();
        let read = |bytes: &[u8]| Labelled::from_bytes(bytes, architecture, config, &Device::flex());
        assert_eq!(gradient(workload, vec![read(&bytes).unwrap()], &[]), gradient(workload, sent, &[]));

        let rng = &mut stream(0);
        for _ in 0..50 {
            assert!(read(&bytes[..rng.random_range(0..bytes.len())]).is_err());
        }
        let mut poisoned = bytes.clone();
        poisoned[bytes.len() - 20..][..8].fill(0xff);
        assert!(read(&poisoned).is_err());
    }
    let (small, large) = (workload(&[]), workload(&["learner.batch=32"]));
    let bytes = parts(&small, 1)[0].to_bytes().unwrap();
    assert!(Labelled::from_bytes(&bytes, &large.architecture, &large.config, &Device::flex()).is_err());
}

#[test]
fn passes_give_the_whole_batchs_gradient_with_all_its_negatives() {
    // So sharp an encoder that its noise, which each pass draws anew, hardly matters.
    let workload = workload(&["ranking.weight=0", "foresight.weight=0", "ceb.weight=10", "ceb.kappa_e=1e6"]);
    let parts = parts(&workload, 2);
    let mut whole = parts[0].clone();
    let (present, more) = (&mut whole.present, &parts[1].present);
    for (images, more) in [
        (&mut present.states.images, &more.states.images),
        (&mut present.states.closeups, &more.states.closeups),
    ] {
        let bytes = &mut images.as_mut().unwrap().bytes;
        *bytes = [&bytes[..], &more.as_ref().unwrap().bytes].concat().into();
    }
    present.states.markers.extend(&more.states.markers);
    present.states.state_and_bounds.extend(&more.states.state_and_bounds);
    present.actions.extend(&more.actions);
    whole.targets = Tensor::cat(parts.iter().map(|part| part.targets.clone()).collect(), 0);
    whole.future = Some(Tensor::cat(parts.iter().flat_map(|part| part.future.clone()).collect(), 0));

    let expected = gradient(&workload, vec![whole], &[]);
    assert_close(&gradient(&workload, parts.clone(), &[]), &expected, 0.02, "two passes");
    // With its own negatives alone, each part would give something else.
    let [first, second] = [0, 1].map(|index| gradient(&workload, vec![parts[index].clone()], &[]));
    let errors =
        first.iter().zip(&second).zip(&expected).map(|((a, b), whole)| ((a + b) / 2.0 - whole).abs());
    assert!(
        errors.fold(0.0, f32::max)
            > 0.04 * expected.iter().fold(0.0, |peak: f32, value| peak.max(value.abs()))
    );
}

#[test]
fn two_devices_give_one_devices_gradient() {
    let Some(gpu) = gpu() else { return };
    let workload = workload(&["learner.batch=4"]);
    let parts = parts(&workload, 3);
    assert_close(
        &gradient(&workload, parts.clone(), &[gpu]),
        &gradient(&workload, parts, &[]),
        1e-3,
        "the gradient",
    );
}
