//! The fused search against plain-tensor CEM over the model's own forward pass, on random heads.

use std::collections::BTreeSet;

use burn::tensor::Device;
use piqt_algo::Cem;
use piqt_bench::{Workload, checks};
use piqt_core::{ImageShape, Spec, Stream};
use piqt_kernels::instruction_set;
use piqt_model::{LayerConfig, Norm};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::support::{config, gpu, stream};

fn norm(rng: &mut Stream) -> Norm {
    *[Norm::None, Norm::Batch, Norm::Layer].choose(rng).unwrap()
}

fn width(rng: &mut Stream) -> usize {
    *[7, 12, 16, 19, 32, 40, 67].choose(rng).unwrap()
}

fn layer(rng: &mut Stream) -> LayerConfig {
    let (empty, kernel) = (LayerConfig::default(), rng.random_range(1..=3));
    let activated = LayerConfig { norm: Some(norm(rng)), relu: Some(rng.random_bool(0.8)), ..empty };
    let (stride, pad) = (Some(rng.random_range(1..=2)), Some(rng.random_range(0..kernel)));
    match rng.random_range(0..8) {
        0 => activated,
        1 => LayerConfig { pool: Some(2), stride, ..empty },
        2 => LayerConfig { soft_argmax: Some(rng.random_range(2..=3)), ..empty },
        3 => LayerConfig { dense: Some(width(rng)), ..activated },
        _ => LayerConfig { conv: Some(width(rng)), kernel: Some(kernel), stride, pad, ..activated },
    }
}

/// A network whose merge is at most `side` cells square.
fn workload(side: usize, rng: &mut Stream) -> Workload {
    loop {
        let mut config = config(&[]);
        let model = &mut config.model;
        let widths = |rng: &mut Stream| (0..rng.random_range(0..=2)).map(|_| width(rng)).collect();
        (model.image_tower, model.crop) = (Vec::new(), None);
        model.neck = vec![LayerConfig { conv: Some(width(rng)), kernel: Some(1), ..LayerConfig::default() }];
        model.head = (0..rng.random_range(0..=3)).map(|_| layer(rng)).collect();
        (model.action_mlp, model.q_mlp, model.mlp_norm) = (widths(rng), widths(rng), norm(rng));
        let image =
            ImageShape { height: rng.random_range(1..=side), width: rng.random_range(1..=side), channels: 3 };
        let spec = Spec {
            image,
            state_dim: rng.random_range(1..=9),
            action_dim: rng.random_range(1..=7),
            markers: 0,
            marker_roles: 0,
            embedding_dim: 0,
            locates_gripper: false,
        };
        // A window may be larger than its input.
        if let Ok(workload) = Workload::new("random", config, &spec) {
            return workload;
        }
    }
}

/// Checks `count` random searches, and returns the paths that ran.
fn check_random(count: u64, device: &Device) -> BTreeSet<&'static str> {
    let check = |seed| {
        let rng = &mut stream(seed);
        let workload = workload([3, 9, 20][seed as usize % 3], rng);
        let samples = *[1, 5, 16, 33, 70].choose(rng).unwrap();
        let (elites, iterations) = (rng.random_range(1..=samples.min(7)), rng.random_range(1..=3));
        let cem = Cem { samples, elites, iterations, initial_std: 0.5 };
        let check = checks::cem(&workload, cem, *[1, 9, 21].choose(rng).unwrap(), device).unwrap();
        assert!(check.ok, "seed {seed}: {check:?} for {cem:?} on {:?}", workload.architecture.head);
        check.path
    };
    (0..count).map(check).collect()
}

#[test]
fn the_simd_search_matches_the_reference() {
    assert_eq!(check_random(120, &Device::flex()), [instruction_set()].into());
}

#[test]
fn both_gpu_searches_match_the_reference() {
    let Some(gpu) = gpu() else { return };
    assert_eq!(check_random(16, &gpu), ["cubecl-tiled", "cubecl-workgroup"].into());
}

#[test]
fn a_long_gpu_search_matches_the_reference() {
    let Some(gpu) = gpu() else { return };
    let workload =
        piqt_cli::workloads::all().unwrap().into_iter().find(|one| one.name == "other/wide").unwrap();
    let check = |iterations| {
        let check =
            checks::cem(&workload, Cem { samples: 128, elites: 12, iterations, initial_std: 0.6 }, 1, &gpu)
                .unwrap();
        assert!(check.ok, "{iterations} iterations: {check:?}");
        check.path
    };
    assert_eq!(BTreeSet::from([1, 3, 8].map(check)), ["cubecl-tiled", "cubecl-workgroup"].into());
}
