//! A convolution and its two gradients, each as one tiled matrix product whose operands are gathered
//! as each tile is loaded.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::stage::{activate, passed};
use super::{BUSY, THREADS, arg, columns, covering, empty, threads};
use crate::cem::program::Stage;
use crate::op::{Conv, Map, Op};

type Quad = Vector<f32, Const<4>>;

/// Which product, and so what its three buffers hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Role {
    /// The input, the weight and the bias give `[output cell, output channel]`.
    Forward,
    /// The output's gradient, the weight and the output give `[input cell, input channel]`.
    Input,
    /// The input, the output's gradient and the output give the weight's rows, then the bias.
    Weight,
}

/// How a workgroup's threads share a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tiling {
    /// Threads along the rows and the columns. Any further ones take other terms of the same sums.
    down: usize,
    across: usize,
    /// A thread makes this many blocks of four each way.
    quads: usize,
    /// The terms that are loaded at a time.
    depth: usize,
}

/// Large tiles reuse what they load, and small ones give a small product to many workgroups.
const TILINGS: [Tiling; 5] = [
    Tiling { down: 32, across: 8, quads: 2, depth: 16 },
    Tiling { down: 16, across: 16, quads: 1, depth: 16 },
    Tiling { down: 32, across: 8, quads: 1, depth: 16 },
    Tiling { down: 16, across: 4, quads: 1, depth: 32 },
    Tiling { down: 4, across: 4, quads: 1, depth: 64 },
];

/// The most terms that one workgroup adds up for a weight's gradient, which keeps f32's precision.
const LONGEST: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    role: Role,
    stage: Stage,
    conv: Conv,
    tiling: Tiling,
    rows: usize,
    columns: usize,
    terms: usize,
    /// The terms are cut into runs of this many, each with an output of its own.
    span: usize,
}

impl Plan {
    fn new(role: Role, mut stage: Stage, maps: usize) -> Self {
        let Op::Conv(mut conv) = stage.op else { unreachable!("only a convolution is a product") };
        if conv == Conv::dense(stage.input, conv.channels) {
            stage.input = Map::vector(stage.input.values());
            conv.kernel = [1, 1];
        }
        let (Stage { input, output, .. }, [tall, wide]) = (stage, conv.kernel);
        let (rows, columns, terms) = match role {
            Role::Forward => (maps * output.cells(), conv.channels, conv.fan_in(input)),
            Role::Input => (maps * input.cells(), input.channels, tall * wide * conv.channels),
            Role::Weight => (conv.fan_in(input) + 1, conv.channels, maps * output.cells()),
        };
        let plans = TILINGS.map(|tiling| {
            let whole = Self { role, stage, conv, tiling, rows, columns, terms, span: terms };
            let share = terms.div_ceil((4 * BUSY).div_ceil(whole.tiles())).clamp(256, LONGEST);
            if role == Role::Weight {
                Self { span: share.next_multiple_of(tiling.depth), ..whole }
            } else {
                whole
            }
        });
        let fills = |plan: &&Self| {
            let padded = plan.tiles() * plan.tile().iter().product::<usize>();
            plan.tiles() * plan.parts() >= BUSY && 2 * padded <= 3 * rows * columns
        };
        *plans.iter().find(fills).unwrap_or(&plans[plans.len() - 1])
    }

    /// Its rows and columns.
    fn tile(&self) -> [usize; 2] {
        [self.tiling.down, self.tiling.across].map(|threads| 4 * self.tiling.quads * threads)
    }

    fn tiles(&self) -> usize {
        self.rows.div_ceil(self.tile()[0]) * self.columns.div_ceil(self.tile()[1])
    }

    fn parts(&self) -> usize {
        self.terms.div_ceil(self.span)
    }

    /// `first` is the first map of `buffers[0]` to read.
    fn launch(self, buffers: [&CubeTensor; 3], first: usize, out: &CubeTensor) {
        let ([a, b, c], count) = (buffers.map(arg), covering(out, self.tiles() * self.parts() * THREADS));
        // SAFETY: every read and write is guarded by the plan's sizes, which are the buffers' own.
        unsafe { product::launch_unchecked(&out.client, count, threads(), a, b, c, arg(out), first, self) }
    }
}

/// Convolves `maps` of `x`'s maps, from `first` on, into the front of `y`.
pub(super) fn convolve(
    stage: Stage,
    [x, weights, biases]: [&CubeTensor; 3],
    first: usize,
    maps: usize,
    y: &CubeTensor,
) {
    Plan::new(Role::Forward, stage, maps).launch([x, weights, biases], first, y);
}

pub(super) fn input_gradient(stage: Stage, [weight, y, dy]: [&CubeTensor; 3], maps: usize) -> CubeTensor {
    let dx = empty(dy, stage.input.batch(maps));
    Plan::new(Role::Input, stage, maps).launch([dy, weight, y], 0, &dx);
    dx
}

/// The weight's gradient and then the bias's, flat.
pub(super) fn weight_gradient(stage: Stage, [x, y, dy]: [&CubeTensor; 3], maps: usize) -> CubeTensor {
    let plan = Plan::new(Role::Weight, stage, maps);
    let parts = empty(dy, [plan.parts() * plan.rows * plan.columns]);
    plan.launch([x, dy, y], 0, &parts);
    columns::add_up(parts, plan.parts())
}

/// Value `k` of the window under output cell `cell`, which is zero in the padding.
#[cube]
fn window(x: &[f32], first: usize, cell: usize, k: usize, #[comptime] plan: Plan) -> f32 {
    let (input, output, conv) = comptime!((plan.stage.input, plan.stage.output, plan.conv));
    let (tap, wide) = (k / input.channels, comptime!(conv.kernel[1]));
    // In the padding these wrap round, past the input's size.
    let row = cell / output.width % output.height * conv.stride + tap / wide - conv.pad;
    let column = cell % output.width * conv.stride + tap % wide - conv.pad;
    let mut value = f32::new(0.0_f32);
    if row < input.height && column < input.width {
        let map = first + cell / comptime!(output.cells());
        value = x[((map * input.height + row) * input.width + column) * input.channels + k % input.channels];
    }
    value
}

/// The gradient at the output that saw input cell `cell` through the tap and channel `k`, if one did.
#[cube]
fn reader(dy: &[f32], y: &[f32], cell: usize, k: usize, #[comptime] plan: Plan) -> f32 {
    let (input, output, conv) = comptime!((plan.stage.input, plan.stage.output, plan.conv));
    let (tap, wide) = (k / conv.channels, comptime!(conv.kernel[1]));
    let top = cell / input.width % input.height + conv.pad - tap / wide;
    let side = cell % input.width + conv.pad - tap % wide;
    let (row, column) = (top / conv.stride, side / conv.stride);
    let mut value = f32::new(0.0_f32);
    if row < output.height && column < output.width && top % conv.stride == 0 && side % conv.stride == 0 {
        let map = cell / comptime!(input.cells());
        let at = ((map * output.height + row) * output.width + column) * conv.channels + k % conv.channels;
        value = passed(y, dy, at, plan.stage.relu);
    }
    value
}

/// Term `k` of the left matrix's row `index`, or of the right matrix's column.
#[cube]
fn operand(
    a: &[f32],
    b: &[f32],
    c: &[f32],
    first: usize,
    index: usize,
    k: usize,
    #[comptime] left: bool,
    #[comptime] plan: Plan,
) -> f32 {
    let channels = comptime!(plan.conv.channels);
    let mut value = f32::new(1.0_f32);
    match comptime!(plan.role) {
        Role::Forward => {
            if left {
                value = window(a, first, index, k, plan);
            } else {
                value = b[plan.stage.weight + k * channels + index];
            }
        }
        Role::Input => {
            if left {
                value = reader(a, c, index, k, plan);
            } else {
                value = b[(k / channels * plan.columns + index) * channels + k % channels];
            }
        }
        Role::Weight => {
            if comptime!(!left) {
                value = passed(c, b, k * channels + index, plan.stage.relu);
            } else {
                // The last row's ones make the bias's gradient.
                if index + 1 < plan.rows {
                    value = window(a, first, k, index, plan);
                }
            }
        }
    }
    value
}

/// One operand's part of a tile, held as `[term, quad]` with a quad of padding against bank conflicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Panel {
    left: bool,
    /// The operand's rows or columns.
    size: usize,
    quads: usize,
    depth: usize,
    /// Whether neighbouring terms are neighbours in memory, so that neighbouring threads should load them.
    along_terms: bool,
    /// The quads that each thread loads.
    loads: usize,
}

impl Panel {
    fn new(plan: Plan, left: bool) -> Self {
        let (quads, depth) = (plan.tile()[usize::from(!left)] / 4, plan.tiling.depth);
        Self {
            left,
            size: if left { plan.rows } else { plan.columns },
            quads,
            depth,
            along_terms: plan.role == Role::Input || (left && plan.role == Role::Forward),
            loads: (quads * depth).div_ceil(THREADS),
        }
    }
}

/// The term and the quad of a thread's load `i`. One of them is past the panel if there is nothing to load.
#[cube]
fn place(#[comptime] i: usize, #[comptime] panel: Panel) -> (usize, usize) {
    let item = i * THREADS + UNIT_POS as usize;
    if panel.along_terms {
        (item % panel.depth, item / panel.depth)
    } else {
        (item / panel.quads, item % panel.quads)
    }
}

#[cube]
fn fetch(
    a: &[f32],
    b: &[f32],
    c: &[f32],
    held: &mut Array<Quad>,
    first: usize,
    corner: usize,
    start: usize,
    end: usize,
    #[comptime] panel: Panel,
    #[comptime] plan: Plan,
) {
    #[unroll]
    for i in 0..panel.loads {
        let (term, quad) = place(i, panel);
        let mut values = Quad::new(0.0_f32);
        #[unroll]
        for lane in 0..4_usize {
            let index = corner + quad * 4 + lane;
            if index < panel.size && start + term < end {
                values.insert(lane, operand(a, b, c, first, index, start + term, panel.left, plan));
            }
        }
        held[i] = values;
    }
}

#[cube]
fn share(held: &Array<Quad>, shared: &mut [Quad], #[comptime] panel: Panel) {
    #[unroll]
    for i in 0..panel.loads {
        let (term, quad) = place(i, panel);
        if term < panel.depth && quad < panel.quads {
            shared[term * comptime!(panel.quads + 1) + quad] = held[i];
        }
    }
}

#[cube]
fn store(
    sums: Quad,
    biases: &[f32],
    out: &mut [f32],
    part: usize,
    row: usize,
    column: usize,
    #[comptime] plan: Plan,
) {
    #[unroll]
    for lane in 0..4_usize {
        if row < plan.rows && column + lane < plan.columns && part < comptime!(plan.parts()) {
            let mut value = sums.extract(lane);
            if comptime!(plan.role == Role::Forward) {
                value = activate(value + biases[plan.stage.bias + column + lane], plan.stage.relu);
            }
            out[(part * plan.rows + row) * plan.columns + column + lane] = value;
        }
    }
}

#[cube(launch_unchecked)]
fn product(a: &[f32], b: &[f32], c: &[f32], out: &mut [f32], first: usize, #[comptime] plan: Plan) {
    let (down, across) = comptime!((plan.tiling.down, plan.tiling.across));
    let (quads, depth) = comptime!((plan.tiling.quads, plan.tiling.depth));
    let (rows, columns) = comptime!((Panel::new(plan, true), Panel::new(plan, false)));
    let (tall, wide, tiles) = comptime!((plan.tile()[0], plan.tile()[1], plan.tiles()));
    let (layers, per_row) = comptime!((THREADS / (down * across), plan.columns.div_ceil(wide)));
    let (thread, part, tile) = (UNIT_POS as usize, CUBE_POS / tiles, CUBE_POS % tiles);
    let (top, side) = (tile / per_row * tall, tile % per_row * wide);
    let (layer, y, x) = (thread / comptime!(down * across), thread / across % down, thread % across);
    let end = ((part + 1) * plan.span).min(plan.terms);

    let mut left = Shared::<[Quad]>::new_slice(comptime!(depth * (rows.quads + 1)));
    let mut right = Shared::<[Quad]>::new_slice(comptime!(depth * (columns.quads + 1)));
    let mut next_left = Array::<Quad>::new(rows.loads);
    let mut next_right = Array::<Quad>::new(columns.loads);
    let mut sums = Array::<Quad>::new(comptime!(4 * quads * quads));
    #[unroll]
    for i in 0..comptime!(4 * quads * quads) {
        sums[i] = Quad::new(0.0_f32);
    }
    // Each turn multiplies what the one before loaded, while its own loads are under way.
    for turn in 0..comptime!(plan.span.min(plan.terms).div_ceil(depth) + 1) {
        let start = part * plan.span + turn * depth;
        fetch(a, b, c, &mut next_left, first, top, start, end, rows, plan);
        fetch(a, b, c, &mut next_right, first, side, start, end, columns, plan);
        if turn > 0 {
            #[unroll]
            for step in 0..comptime!(depth / layers) {
                let term = step * layers + layer;
                #[unroll]
                for i in 0..quads {
                    let values = left[term * comptime!(rows.quads + 1) + i * down + y];
                    #[unroll]
                    for j in 0..quads {
                        let factors = right[term * comptime!(columns.quads + 1) + j * across + x];
                        #[unroll]
                        for lane in 0..4_usize {
                            sums[(i * 4 + lane) * quads + j] += Quad::new(values.extract(lane)) * factors;
                        }
                    }
                }
            }
        }
        sync_cube();
        share(&next_left, &mut left, rows);
        share(&next_right, &mut right, columns);
        sync_cube();
    }
    if comptime!(layers == 1) {
        #[unroll]
        for i in 0..comptime!(4 * quads) {
            #[unroll]
            for j in 0..quads {
                let row = top + (i / 4 * down + y) * 4 + i % 4;
                store(sums[i * quads + j], c, out, part, row, side + (j * across + x) * 4, plan);
            }
        }
    } else {
        // Such a tiling has one block a thread, and at most a thread for each quad of the tile.
        let mut parts = Shared::<[Quad]>::new_slice(comptime!(4 * THREADS));
        #[unroll]
        for i in 0..4_usize {
            parts[(layer * tall + y * 4 + i) * across + x] = sums[i];
        }
        sync_cube();
        if thread < comptime!(tall * across) {
            let mut total = Quad::new(0.0_f32);
            #[unroll]
            for layer in 0..layers {
                total += parts[comptime!(layer * tall * across) + thread];
            }
            store(total, c, out, part, top + thread / across, side + x * 4, plan);
        }
    }
}
