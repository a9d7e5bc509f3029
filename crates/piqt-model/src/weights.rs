//! A module's weights and batch-norm statistics as one vector. Optimising, averaging and saving are
//! then a few long operations, and nothing depends on parameter ids.

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Gradients, Tensor};

/// One tensor of a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its path, such as `towers.0.blocks.1.conv.weight`.
    pub name: String,
    /// Its sides, outermost first.
    pub shape: Vec<usize>,
}

impl Entry {
    /// How many values it has.
    pub fn values(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it is the matrix of a convolution or dense layer.
    pub fn is_matrix(&self) -> bool {
        self.name.ends_with("conv.weight")
    }
}

/// The tensors in the order that [`flatten`] lays them out.
pub fn layout(module: &impl Module) -> Vec<Entry> {
    #[derive(Default)]
    struct Layout(Vec<String>, Vec<Entry>);
    impl ModuleVisitor for Layout {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.0.push(name.into());
        }
        fn exit_module(&mut self, _: &str, _: &str) {
            self.0.pop();
        }
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.1.push(Entry { name: self.0.join("."), shape: param.val().dims().into() });
        }
    }
    let mut layout = Layout::default();
    module.visit(&mut layout);
    layout.1
}

/// Collects each tensor, or with `gradients` its gradient.
struct Collect<'a> {
    gradients: Option<&'a Gradients>,
    pieces: Vec<Tensor<1>>,
}

impl ModuleVisitor for Collect<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let value = param.val();
        let piece = match self.gradients {
            None => value.without_autodiff(),
            Some(gradients) => value.grad(gradients).unwrap_or_else(|| value.without_autodiff().zeros_like()),
        };
        self.pieces.push(piece.flatten(0, D - 1));
    }
}

fn collect(module: &impl Module, gradients: Option<&Gradients>) -> Tensor<1> {
    let mut collect = Collect { gradients, pieces: Vec::new() };
    module.visit(&mut collect);
    Tensor::cat(collect.pieces, 0)
}

/// All of a module's tensors, end to end.
pub fn flatten(module: &impl Module) -> Tensor<1> {
    collect(module, None)
}

/// Laid out like the weights, with zeros for statistics and for whatever the loss did not use.
pub fn flatten_gradients(module: &impl Module, gradients: &Gradients) -> Tensor<1> {
    collect(module, Some(gradients))
}

/// Cuts the module's tensors from `weights`. What was trainable stays so.
pub fn assign(module: &mut impl Module, weights: &Tensor<1>) {
    struct Assign<'a>(&'a Tensor<1>, usize);
    impl ModuleMapper for Assign<'_> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(|old| {
                let count = old.shape().num_elements();
                let new = self.0.clone().narrow(0, self.1, count).reshape(old.shape());
                self.1 += count;
                if old.is_autodiff() { new.autodiff().set_require_grad(old.is_require_grad()) } else { new }
            })
        }
    }
    let mut assign = Assign(weights, 0);
    *module = module.clone().map(&mut assign);
    assert_eq!([assign.1], weights.dims(), "the weights belong to another network");
}
