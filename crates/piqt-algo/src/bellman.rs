//! Q-learning's targets and losses. Q is a probability, and networks output its logit.

use burn::tensor::Tensor;
use burn::tensor::activation::{log_sigmoid, log_softmax, sigmoid};

/// The clipped double-Q target `r + γ min(Q₁, Q₂)(s′, a′)`, held to [0, 1].
///
/// `continues` is 0 where the task ended, and 1 elsewhere: also where time ran out.
///
/// # Shapes
/// - every argument, output: `[batch]`
pub fn bellman_targets(
    rewards: Tensor<1>,
    continues: Tensor<1>,
    next_logits: [Tensor<1>; 2],
    discount: f32,
) -> Tensor<1> {
    let [first, second] = next_logits;
    (rewards + sigmoid(first.min_pair(second)) * continues * discount).clamp(0.0, 1.0)
}

/// Cross-entropy between Q and its soft target.
///
/// # Shapes
/// - `logits`, `targets`, output: `[batch]`
pub fn bellman_loss(logits: Tensor<1>, targets: Tensor<1>) -> Tensor<1> {
    // log(1 - σ(x)) = log σ(x) - x
    logits.clone() * (-targets + 1.0) - log_sigmoid(logits)
}

/// Softmax cross-entropy that puts the first action of each row above the others. Not in the paper:
/// it gives Q a slope in action space long before Bellman backups do.
///
/// # Shapes
/// - `logits`: `[batch, actions]`
/// - output: `[batch]`
pub fn ranking_loss(logits: Tensor<2>, sharpness: f32) -> Tensor<1> {
    -log_softmax(logits * sharpness, 1).narrow(1, 0, 1).squeeze_dim(1)
}

/// The mean absolute error of predicted changes of state. Unlike a squared error it aims at the
/// median, which a few fumbled episodes do not move.
///
/// # Shapes
/// - `foreseen`, `changes`: `[batch, width]`
/// - output: `[batch]`
pub fn foresight_loss(foreseen: Tensor<2>, changes: Tensor<2>) -> Tensor<1> {
    assert_eq!(foreseen.dims(), changes.dims());
    (foreseen - changes).abs().mean_dim(1).flatten(0, 1)
}
