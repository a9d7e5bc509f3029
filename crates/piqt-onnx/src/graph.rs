//! Builds an ONNX graph from expressions that read like tensor code.

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use prost::Message;

use crate::proto::{self, Attribute, DataType, Size, ValueInfo};

const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;
/// Of the names and meanings of the inputs and outputs.
const VERSION: i64 = 1;

#[derive(Default)]
pub struct Graph {
    proto: RefCell<proto::Graph>,
    names: RefCell<Vec<String>>,
}

/// A value in a graph.
#[derive(Clone, Copy)]
pub struct Var<'a> {
    pub graph: &'a Graph,
    index: usize,
}

fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

impl Graph {
    fn var(&self, name: Option<&str>) -> Var<'_> {
        let mut names = self.names.borrow_mut();
        let index = names.len();
        names.push(name.map_or_else(|| format!("#{index}"), Into::into));
        Var { graph: self, index }
    }

    fn declare(&self, info: ValueInfo) -> Var<'_> {
        let var = self.var(Some(&info.name));
        self.proto.borrow_mut().input.push(info);
        var
    }

    pub fn typed_input(&self, name: &str, data_type: DataType, shape: &[usize]) -> Var<'_> {
        self.declare(ValueInfo::new(name, data_type, signed(shape).into_iter().map(Size::Fixed)))
    }

    pub fn input(&self, name: &str, shape: &[usize]) -> Var<'_> {
        self.typed_input(name, DataType::Float, shape)
    }

    /// Any number of rows.
    pub fn rows_input(&self, name: &str, width: usize) -> Var<'_> {
        self.declare(ValueInfo::new(
            name,
            DataType::Float,
            [Size::Named("rows".into()), Size::Fixed(width as i64)],
        ))
    }

    fn publish(&self, value: Var, info: ValueInfo) {
        self.node("Identity", &[value], Vec::new(), &[self.var(Some(&info.name))]);
        self.proto.borrow_mut().output.push(info);
    }

    pub fn output(&self, name: &str, value: Var, shape: &[usize]) {
        self.publish(
            value.reshape(shape),
            ValueInfo::new(name, DataType::Float, signed(shape).into_iter().map(Size::Fixed)),
        );
    }

    /// A value for each row of the `rows_input`.
    pub fn rows_output(&self, name: &str, value: Var) {
        self.publish(value, ValueInfo::new(name, DataType::Float, [Size::Named("rows".into())]));
    }

    fn constant(&self, data_type: DataType, shape: &[usize], bytes: &[u8]) -> Var<'_> {
        let var = self.var(None);
        let tensor = proto::Tensor {
            dims: signed(shape),
            data_type: data_type as i32,
            name: var.name(),
            raw_data: bytes.into(),
        };
        self.proto.borrow_mut().initializer.push(tensor);
        var
    }

    pub fn floats(&self, shape: &[usize], values: &[f32]) -> Var<'_> {
        self.constant(DataType::Float, shape, bytemuck::cast_slice(values))
    }

    pub fn vector(&self, values: impl IntoIterator<Item = f32>) -> Var<'_> {
        let values = Vec::from_iter(values);
        self.floats(&[values.len()], &values)
    }

    pub fn scalar(&self, value: f32) -> Var<'_> {
        self.floats(&[], &[value])
    }

    pub fn ints(&self, values: &[i64]) -> Var<'_> {
        self.constant(DataType::Int64, &[values.len()], bytemuck::cast_slice(values))
    }

    fn node(&self, op: &str, inputs: &[Var], attribute: Vec<Attribute>, outputs: &[Var]) {
        let [input, output] = [inputs, outputs].map(|vars| vars.iter().map(Var::name).collect());
        self.proto.borrow_mut().node.push(proto::Node { input, output, op_type: op.into(), attribute });
    }

    pub fn concat<'a>(&'a self, parts: &[Var<'a>], axis: i64) -> Var<'a> {
        parts[0].op_with("Concat", &parts[1..], vec![Attribute::int("axis", axis)])
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut graph = proto::Graph { name: "policy".into(), ..self.proto.take() };
        let mut names = BTreeSet::new();
        for ValueInfo { name, .. } in graph.input.iter().chain(&graph.output) {
            ensure!(
                names.insert(name),
                "the observation's key `{name}` is also the name of another input or output"
            );
        }
        // Runtimes warn of constants that nothing reads.
        let read: BTreeSet<_> = graph.node.iter().flat_map(|node| &node.input).collect();
        graph.initializer.retain(|tensor| read.contains(&tensor.name));
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "piqt".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            model_version: VERSION,
            graph: Some(graph),
            opset_import: vec![proto::OperatorSet { version: OPSET }],
        };
        Ok(model.encode_to_vec())
    }
}

impl<'a> Var<'a> {
    fn name(&self) -> String {
        self.graph.names.borrow()[self.index].clone()
    }

    pub fn op_with(self, op: &str, others: &[Self], attributes: Vec<Attribute>) -> Self {
        let output = self.graph.var(None);
        self.graph.node(op, &[&[self], others].concat(), attributes, &[output]);
        output
    }

    pub fn op(self, op: &str, others: &[Self]) -> Self {
        self.op_with(op, others, Vec::new())
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        self.op("Reshape", &[self.graph.ints(&signed(shape))])
    }

    /// As many of this shape as there are.
    pub fn rows_of(self, shape: &[usize]) -> Self {
        self.op("Reshape", &[self.graph.ints(&[&[-1], &signed(shape)[..]].concat())])
    }

    pub fn permute(self, axes: &[usize]) -> Self {
        self.op_with("Transpose", &[], vec![Attribute::ints("perm", axes)])
    }

    pub fn cast(self, to: DataType) -> Self {
        self.op_with("Cast", &[], vec![Attribute::int("to", to as i64)])
    }

    pub fn narrow(self, axis: usize, start: usize, length: usize) -> Self {
        self.op("Slice", &[start, start + length, axis].map(|value| self.graph.ints(&[value as i64])))
    }

    pub fn max(self, other: Self) -> Self {
        self.op("Max", &[other])
    }

    pub fn min(self, other: Self) -> Self {
        self.op("Min", &[other])
    }

    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.op("Clip", &[low, high].map(|end| self.graph.scalar(end)))
    }

    /// Halves go away from zero, as in Rust. ONNX's own `Round` takes them to even.
    pub fn round(self) -> Self {
        (self.op("Abs", &[]) + 0.5).op("Floor", &[]) * self.op("Sign", &[])
    }

    /// 1 where the comparison holds, else 0.
    pub fn is(self, comparison: &str, other: Self) -> Self {
        self.op(comparison, &[other]).cast(DataType::Float)
    }

    /// `op` is `ReduceMean` or `ReduceMax`. The axis stays.
    pub fn reduce(self, op: &str, axis: usize) -> Self {
        self.op_with(op, &[], vec![Attribute::ints("axes", &[axis])])
    }

    /// The largest values, in order, and their indices.
    pub fn top(self, count: usize) -> [Self; 2] {
        let outputs = [(); 2].map(|()| self.graph.var(None));
        self.graph.node("TopK", &[self, self.graph.ints(&[count as i64])], Vec::new(), &outputs);
        outputs
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident),*) => {$(
        impl std::ops::$trait for Var<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.op(stringify!($trait), &[other])
            }
        }

        impl std::ops::$trait<f32> for Var<'_> {
            type Output = Self;

            fn $method(self, other: f32) -> Self {
                self.op(stringify!($trait), &[self.graph.scalar(other)])
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);
