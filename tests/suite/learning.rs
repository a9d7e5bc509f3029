//! Tasks that must really be learned, by Q-learning alone and from random actions.

use burn::tensor::activation::sigmoid;
use burn::tensor::{Device, Tensor};
use piqt_core::Split;
use piqt_train::Config;

use crate::support::{config, host};
use crate::worlds::{Corridor, Game, Pointing, train_to, trainer};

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
            let states =
                preprocessor.states([(&Corridor(cell).observe(), preprocessor.centre())].into_iter());
            let states = states.upload(&[], &architecture.spec, &device);
            let actions = Tensor::from_data([[action]], &device);
            let q =
                host(sigmoid(network.evaluate(network.encode(&states.images), states.state, actions).1))[0];
            let known = 0.6_f32.powi((Corridor::CELLS - 1 - cell + moves) as i32);
            assert!((q - known).abs() < 0.04, "Q is {q} for action {action} in cell {cell}, not {known}");
        }
    }
}

#[test]
fn pointing_at_the_marked_dot_is_learned_and_the_future_is_predicted() {
    let mut trainer = trainer::<Pointing>(unaided(&[
        "collect.scripted_episodes=3000",
        "model.marker_size=0.2",
        "cem.samples=64",
    ]));
    let success = |trainer: &piqt_train::Trainer| {
        trainer.evaluate(Split::Train, 300, &|| false).unwrap().unwrap().success
    };
    assert!(success(&trainer) < 0.25);
    let losses = train_to(&mut trainer, 3000).losses;
    assert!(success(&trainer) > 0.9, "{}", success(&trainer));

    let loss = |name| losses.iter().find(|loss| loss.0 == name).unwrap().1;
    assert!(loss("predictive_information") > 1.0, "{losses:?}");
    assert!(loss("predictive_information_shuffled") < 0.0, "{losses:?}");
}
