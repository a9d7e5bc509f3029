//! The fused transformer against Burn's own ops.

use std::ops::Range;

use burn::tensor::activation::{gelu, sigmoid, softmax};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_kernels::{Block, Gelu, Parameters, Style};
use piqt_pretrained::{dense, norm};
use rand::RngExt;

use crate::support::{assert_close, host, random, stream};

fn reference(style: Style, Block { parts }: &Block, x: Tensor<2>, sees: &[Range<usize>]) -> Tensor<2> {
    let ([tokens, width], [query, key, value, mix, mix_norm, up, down, down_norm]) = (x.dims(), parts);
    let hidden =
        sees.iter().flat_map(|seen| (0..tokens).map(|key| if seen.contains(&key) { 0.0 } else { -1e9_f32 }));
    let hidden =
        Tensor::<3>::from_data(TensorData::new(hidden.collect(), [1, tokens, tokens]), &Device::flex());
    let attend = |x: Tensor<2>| {
        let size = width / style.heads;
        let [query, key, value] = [query, key, value]
            .map(|part| dense(part, x.clone()).reshape([tokens, style.heads, size]).swap_dims(0, 1));
        let weights = softmax(query.matmul(key.transpose()) / (size as f32).sqrt() + hidden.clone(), 2);
        dense(mix, weights.matmul(value).swap_dims(0, 1).reshape([tokens, width]))
    };
    let think = |x| {
        let x = dense(up, x);
        dense(down, if style.gelu == Gelu::Exact { gelu(x) } else { sigmoid(x.clone() * 1.702) * x })
    };
    let add = |x: Tensor<2>, branch: &dyn Fn(Tensor<2>) -> Tensor<2>, own| match style.norm_first {
        true => branch(norm(own, x.clone(), style.epsilon)) + x,
        false => norm(own, branch(x.clone()) + x, style.epsilon),
    };
    add(add(x, &attend, mix_norm), &think, down_norm)
}

#[test]
fn any_sizes_and_sequences_agree_with_the_reference() {
    for seed in 0..24 {
        let rng = &mut stream(seed);
        let gelu = if seed % 2 == 0 { Gelu::Exact } else { Gelu::Quick };
        let style = Style { heads: rng.random_range(1..4), norm_first: rng.random(), gelu, epsilon: 1e-5 };
        let (width, inner) = (style.heads * rng.random_range(3..80), rng.random_range(1..900));
        let (mut sees, is_causal) = (Vec::new(), rng.random());
        for _ in 0..rng.random_range(1..4) {
            let (start, end) = (sees.len(), sees.len() + rng.random_range(1..100));
            sees.extend((start..end).map(|token| start..if is_causal { token + 1 } else { end }));
        }
        let (square, row) = ([width, width], [1, width]);
        let shapes = [square, square, square, square, row, [inner, width], [width, inner], row];
        let parts = std::array::from_fn(|index| {
            let ([outputs, inputs], is_norm) = (shapes[index], index == 4 || index == 7);
            let weight =
                random(shapes[index], rng) * if is_norm { 1.0 } else { 3.0 / (inputs as f32).sqrt() };
            Parameters { weight, bias: random([if is_norm { width } else { outputs }], rng) }
        });
        let (block, x) = (Block { parts }, random([sees.len(), width], rng));
        let expected = reference(style, &block, x.clone(), &sees);
        assert_close(
            &host(style.transform(&[block], x, &sees)),
            &host(expected),
            1e-4,
            &format!("seed {seed}"),
        );
    }
}
