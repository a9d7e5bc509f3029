//! Tasks that must really be learned, by Q-learning alone and from random actions.

use burn::tensor::activation::sigmoid;
use burn::tensor::{Device, Tensor};
use piqt_core::{Context, Ending, Split};
use piqt_model::{Moment, Tasks};
use piqt_train::Config;

use crate::support::{config, host};
use crate::worlds::{Brittle, Corridor, Game, Naming, Pointing, train_to, trainer};

fn unaided(settings: &[&str]) -> Config {
    let aids =
        ["ranking.weight=0", "target.return_floor=false", "replay.success_share=0", "learner.batch=64"];
    config(&[&aids, settings].concat())
}

#[test]
fn q_converges_to_the_known_values_of_a_corridor() {
    let settings = [
        "target.discount=0.6",
        "collect.scripted_episodes=2000",
        "collect.ratio=0",
        "learner.decay_steps=300",
    ];
    let mut trainer = trainer::<Corridor>(unaided(&settings));
    train_to(&mut trainer, 2000);

    let (architecture, device) = (trainer.snapshot().unwrap().info.architecture().unwrap(), Device::flex());
    let (network, preprocessor) = (&trainer.learning.updater.first, &architecture.preprocessor);
    for cell in 0..Corridor::CELLS {
        for (action, moves) in [(0.6, 0), (-0.6, 1)] {
            let (seen, context) = (&[Corridor(cell).observe()], &Context::default());
            let states = preprocessor.states(&[Moment {
                seen,
                first: &seen[0],
                context,
                corner: preprocessor.centre(),
            }]);
            let states = states.upload(&Tasks::default(), &architecture.spec, &device);
            let actions = Tensor::from_data([[action]], &device);
            let q = host(sigmoid(network.evaluate(network.encode(&states), states.state, actions).1))[0];
            let known = 0.6_f32.powi((Corridor::CELLS - 1 - cell + moves) as i32);
            assert!((q - known).abs() < 0.04, "Q is {q} for action {action} in cell {cell}, not {known}");
        }
    }
}

#[test]
fn pointing_at_the_marked_dot_is_learned_and_the_future_is_predicted() {
    let mut trainer = trainer::<Pointing>(unaided(&[
        "collect.scripted_episodes=3000",
        "model.overlay=planes",
        "model.marker_size=0.2",
        "cem.samples=64",
    ]));
    let success = |trainer: &piqt_train::Trainer| {
        trainer.evaluate(Split::Train, 300, &|| false).unwrap().unwrap().success
    };
    assert!(success(&trainer) < 0.25);
    let losses = train_to(&mut trainer, 3000).losses;
    assert!(success(&trainer) > 0.9, "{}", success(&trainer));

    let loss = |name: &str| losses.iter().find(|loss| loss.0 == name).unwrap().1;
    assert!(loss("predictive_information") > 1.0, "{losses:?}");
    assert!(loss("predictive_information_shuffled") < 0.0, "{losses:?}");
}

#[test]
fn a_sentence_picks_the_dot_whether_it_gates_the_image_or_joins_at_the_merge() {
    for gate in ["model.sentence_gate=1", "model.sentence_gate=0"] {
        let mut trainer =
            trainer::<Naming>(unaided(&["collect.scripted_episodes=3000", "cem.samples=64", gate]));
        train_to(&mut trainer, 3000);
        let success = trainer.evaluate(Split::Train, 300, &|| false).unwrap().unwrap().success;
        assert!(success > 0.8, "{gate}: {success}");
    }
}

#[test]
fn an_episode_that_diverges_is_reported_and_never_reaches_replay() {
    let mut trainer = trainer::<Brittle>(config(&[]));
    let mut reported = 0;
    while trainer.counters.step < 30 {
        reported += trainer.round(10, u64::MAX, &|| false).unwrap().diverged.len() as u64;
    }
    let kept = trainer.replay.numbers();
    assert!(reported > 10 && kept.end + reported == trainer.counters.episodes, "{reported}, {kept:?}");
    assert!(
        kept.map(|number| trainer.replay.episode(number)).all(|episode| episode.ending != Ending::Diverged)
    );
    assert!(trainer.evaluate(Split::Train, 100, &|| false).unwrap().unwrap().diverged > 0);
}
