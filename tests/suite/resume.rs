//! A run that was saved and restored is the run that never stopped.

use std::sync::atomic::{AtomicI64, Ordering};

use piqt_train::{Snapshot, Trainer};
use rand::RngExt;

use crate::support::{config, stream};
use crate::worlds::{Pointing, train_to, trainer};

/// Replay overflows, and the second lagged network is refreshed, on both sides of step 40.
fn fresh(settings: &[&str]) -> Trainer {
    let base = [
        "replay.memory_mb=1",
        "collect.scripted_episodes=300",
        "collect.ratio=4",
        "target.lag=20",
        "model.mlp_norm=batch",
    ];
    trainer::<Pointing>(config(&[&base, settings].concat()))
}

#[test]
fn a_resumed_run_repeats_the_unbroken_one_bit_for_bit() {
    // A round has 10 steps, and the second lagged network is refreshed at step 42.
    for (optimizer, stops) in [("learner.optimizer=adam", [20, 40]), ("learner.optimizer=sgd", [25, 42])] {
        let folder = tempfile::tempdir().unwrap();
        let (mut unbroken, mut resumed) = (fresh(&[optimizer]), fresh(&[optimizer]));
        for step in stops {
            train_to(&mut resumed, step);
            resumed.save(folder.path()).unwrap();
            resumed = fresh(&[optimizer]);
            resumed.restore(folder.path()).unwrap();
        }
        assert!(resumed.replay.numbers().start > 0);
        assert_eq!(train_to(&mut resumed, 80).losses, train_to(&mut unbroken, 80).losses);
        assert_eq!(
            (resumed.counters, resumed.replay.numbers()),
            (unbroken.counters, unbroken.replay.numbers())
        );
        assert!(resumed.snapshot().unwrap() == unbroken.snapshot().unwrap());
    }
}

#[test]
fn a_run_that_is_cut_short_at_random_moments_repeats_it_too() {
    let (folder, mut unbroken, mut resumed) = (tempfile::tempdir().unwrap(), fresh(&[]), fresh(&[]));
    train_to(&mut unbroken, 45);
    let rng = &mut stream(1);
    while resumed.counters.step < 45 {
        let patience = AtomicI64::new(rng.random_range(1..30));
        let stop = || patience.fetch_sub(1, Ordering::Relaxed) <= 0;
        resumed.round(45 - resumed.counters.step, u64::MAX, &stop).unwrap();
        resumed.save(folder.path()).unwrap();
        resumed = fresh(&[]);
        resumed.restore(folder.path()).unwrap();
    }
    assert!(resumed.snapshot().unwrap() == unbroken.snapshot().unwrap());
}

#[test]
fn a_saved_policy_comes_back_whole() {
    let (folder, mut trainer) = (tempfile::tempdir().unwrap(), fresh(&[]));
    train_to(&mut trainer, 10);
    let (snapshot, path) = (trainer.snapshot().unwrap(), folder.path().join("policy.safetensors"));
    snapshot.save(&path).unwrap();
    assert!(Snapshot::load(&path).unwrap() == snapshot);
}
