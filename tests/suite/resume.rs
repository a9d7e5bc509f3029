//! A run that was saved and restored is the run that never stopped.

use piqt_train::{Snapshot, Trainer};

use crate::support::config;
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
    for optimizer in ["learner.optimizer=adam", "learner.optimizer=sgd"] {
        let (folder, mut unbroken) = (tempfile::tempdir().unwrap(), fresh(&[optimizer]));
        for step in [20, 40] {
            train_to(&mut unbroken, step);
            unbroken.save(folder.path()).unwrap();
        }
        assert!(unbroken.replay.numbers().start > 0);
        let mut resumed = fresh(&[optimizer]);
        resumed.restore(folder.path()).unwrap();
        assert_eq!(train_to(&mut resumed, 80).losses, train_to(&mut unbroken, 80).losses);
        assert_eq!(
            (resumed.counters, resumed.replay.numbers()),
            (unbroken.counters, unbroken.replay.numbers())
        );
        assert!(resumed.snapshot().unwrap() == unbroken.snapshot().unwrap());
    }
}

#[test]
fn a_saved_policy_comes_back_whole() {
    let (folder, mut trainer) = (tempfile::tempdir().unwrap(), fresh(&[]));
    train_to(&mut trainer, 10);
    let (snapshot, path) = (trainer.snapshot().unwrap(), folder.path().join("policy.safetensors"));
    snapshot.save(&path).unwrap();
    assert!(Snapshot::load(&path).unwrap() == snapshot);
}
