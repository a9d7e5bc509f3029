//! The graph's twin of `QNetwork`. Maps are `[rows, height, width, channels]`.

use anyhow::{Result, anyhow};
use burn::tensor::Tensor;
use piqt_kernels::{Conv, Layer, Map, Op, SOFT_ARGMAX_SHARPNESS, coordinate};
use piqt_model::{Architecture, Layers};

use crate::graph::{Graph, Var};
use crate::inputs::Inputs;
use crate::proto::Attribute;

const CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];
const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// Layers whose weights are in the graph once, however often they run.
struct Stack<'a>(Vec<(Op, Vec<Var<'a>>, bool)>);

pub struct Network<'a> {
    features: Var<'a>,
    merge: Map,
    state: Var<'a>,
    given: Map,
    action: Stack<'a>,
    head: Stack<'a>,
}

impl<'a> Network<'a> {
    pub fn new(
        graph: &'a Graph,
        architecture: &Architecture,
        layers: &Layers,
        inputs: Inputs<'a>,
    ) -> Result<Self> {
        let run = |layers: &[Layer], (x, map)| anyhow::Ok(Stack::new(graph, layers)?.run(x, map));
        let Inputs { images, mut vectors, embedding, state } = inputs;
        vectors.extend(architecture.state_in_neck.then_some(state));
        let (mut gates, mut added) = (None, None);
        if let Some(([tower, outlet], embedding)) = layers.language.as_ref().zip(embedding) {
            let sentence = run(tower, (embedding, Map::vector(architecture.spec.embedding_dim)))?;
            let out = run(outlet, sentence)?.0;
            if architecture.preprocessor.gated {
                gates = Some(out + 1.0);
                vectors.push(sentence.0.rows_of(&[]));
            } else {
                added = Some(out);
            }
        }
        let mut outputs = Vec::new();
        for (index, ([before, after], image)) in layers.towers.iter().zip(images).enumerate() {
            let (x, map) = run(before, (image, architecture.towers[index].input))?;
            outputs.push(run(after, (gates.filter(|_| index == 1).map_or(x, |gates| x * gates), map))?.0);
        }
        let joined = architecture.neck.input;
        let cells = graph.ints(&[1, joined.height as i64, joined.width as i64, 1]);
        outputs.extend(vectors.into_iter().map(|vector| vector.op("Expand", &[cells])));
        let (features, merge) = run(&layers.neck, (graph.concat(&outputs, 3), joined))?;
        Ok(Self {
            features: added.map_or(features, |added| features + added),
            merge,
            state,
            given: architecture.action.input,
            action: Stack::new(graph, &layers.action)?,
            head: Stack::new(graph, &layers.head)?,
        })
    }

    /// From `[rows, action_dim]` to `[rows]`.
    pub fn logits(&self, actions: Var<'a>) -> Var<'a> {
        let states = self.state.op("Expand", &[actions.narrow(1, 0, 1).op("Shape", &[])]);
        let added = self.action.run(actions.graph.concat(&[states, actions], 1), self.given).0;
        self.head.run(self.features + added, self.merge).0.rows_of(&[])
    }
}

impl<'a> Stack<'a> {
    fn new(graph: &'a Graph, layers: &[Layer]) -> Result<Self> {
        let constant = |shape: &[usize], tensor: Tensor<1>| {
            let values: Vec<f32> = tensor.try_into_vec_as().map_err(|error| anyhow!("{error}"))?;
            anyhow::Ok(graph.floats(shape, &values))
        };
        let layer = |Layer { op, parameters, relu }: &Layer| {
            let Some(parameters) = parameters.clone() else { return Ok((*op, Vec::new(), *relu)) };
            let (shape, weight) = (parameters.weight.dims(), parameters.weight.flatten(0, 1));
            Ok((*op, vec![constant(&shape, weight)?, constant(&shape[1..], parameters.bias)?], *relu))
        };
        Ok(Self(layers.iter().map(layer).collect::<Result<_>>()?))
    }

    fn run(&self, x: Var<'a>, map: Map) -> (Var<'a>, Map) {
        self.0.iter().fold((x.rows_of(&map.batch(1)[1..]), map), |(x, map), (op, parameters, relu)| {
            let y = apply(*op, parameters, x, map);
            (if *relu { y.op("Relu", &[]) } else { y }, op.output(map))
        })
    }
}

fn apply<'a>(op: Op, parameters: &[Var<'a>], x: Var<'a>, input: Map) -> Var<'a> {
    let output = op.output(input);
    let window = |kernel: [usize; 2], stride, pads: [usize; 4]| {
        vec![
            Attribute::ints("kernel_shape", &kernel),
            Attribute::ints("strides", &[stride; 2]),
            Attribute::ints("pads", &pads),
        ]
    };
    match op {
        Op::Conv(conv) if conv == Conv::dense(input, conv.channels) => {
            x.rows_of(&[input.values()]).op("Gemm", parameters).rows_of(&[1, 1, conv.channels])
        }
        Op::Conv(Conv { channels, kernel, stride, pad }) => {
            let weight = parameters[0]
                .reshape(&[kernel[0], kernel[1], input.channels, channels])
                .permute(&[3, 2, 0, 1]);
            let y = x.permute(&CHANNELS_FIRST).op_with(
                "Conv",
                &[weight, parameters[1]],
                window(kernel, stride, [pad; 4]),
            );
            y.permute(&CHANNELS_LAST)
        }
        Op::Pool { size, stride } => {
            let overhang = |from: usize, to: usize| ((to - 1) * stride + size).saturating_sub(from);
            let pads = [0, 0, overhang(input.height, output.height), overhang(input.width, output.width)];
            x.permute(&CHANNELS_FIRST)
                .op_with("MaxPool", &[], window([size; 2], stride, pads))
                .permute(&CHANNELS_LAST)
        }
        Op::Affine => x * parameters[0] + parameters[1],
        Op::LayerNorm { epsilon } => {
            let affine = [parameters[0].rows_of(&[]), parameters[1]];
            x.op_with("LayerNormalization", &affine, vec![Attribute::float("epsilon", epsilon)])
        }
        Op::SoftArgmax { peak } => {
            let (Map { height, width, channels }, cells) = (input, input.cells());
            let x = x.rows_of(&[cells, channels]);
            let weights =
                (x * SOFT_ARGMAX_SHARPNESS).op_with("Softmax", &[], vec![Attribute::int("axis", 1)]);
            let (rows, columns) = (
                (0..cells).map(|cell| coordinate(cell / width, height)),
                (0..cells).map(|cell| coordinate(cell % width, width)),
            );
            let mut parts =
                vec![x.graph.vector(rows.chain(columns)).reshape(&[2, cells]).op("MatMul", &[weights])];
            parts.extend(peak.then(|| x.reduce("ReduceMax", 1)));
            x.graph.concat(&parts, 1).rows_of(&[1, 1, output.channels])
        }
    }
}
