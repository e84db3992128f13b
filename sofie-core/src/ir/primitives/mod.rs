//! The primitives: all that a node can do. Each is a struct of its operands and its attributes.
//!
//! A primitive says what is computed and never how. The sizes and the type of its result are those of the node's output.

mod attention;
mod control;
mod indexing;
mod linear;
mod reduction;
mod sampling;
mod special;
mod strings;
mod trees;
mod window;

pub use attention::*;
pub use control::*;
pub use indexing::*;
pub use linear::*;
pub use reduction::*;
pub use sampling::*;
pub use special::*;
pub use strings::*;
pub use trees::*;
pub use window::*;

use super::expr::Expr;
use super::fields::{Fields, Operation};
use super::{Printer, Tensor};
use crate::{Dim, operations, records};

operations! {
    /// What a node does.
    pub enum Primitive {
        Map,
        // Moving elements.
        Concat, Iota, Gather, GatherIndexed, Scatter, Pad,
        // Along an axis.
        Reduce, ArgReduce, Cumulative, TopK, Softmax, Norm, Dft,
        // Layers.
        MatMul, Conv, Pool, Attention, Recurrent, Resize, GridSample, Trees,
        // Sizes and control.
        Sizes, Bind, Check, If, Loop,
        Special,
        Target,
    }
}

records! {
    /// An element-wise expression, which includes casts and copies.
    pub struct Map {
        expr: Expr,
        /// Each has the output's shape.
        inputs: Vec<Tensor>,
    }
}

/// An operation of a code generator's own, such as a fused layer or a kernel. Core sees only its operands.
#[derive(Debug)]
pub struct Target(pub(super) Box<dyn Operation>);

impl Target {
    pub fn new(operation: impl Operation) -> Self {
        Self(Box::new(operation))
    }
}

impl Clone for Target {
    fn clone(&self) -> Self {
        Self(self.0.boxed())
    }
}

/// Core cannot tell what two of them compute, so it never takes them for the same.
impl PartialEq for Target {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

impl Fields for Target {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Tensor)) {
        self.0.visit(visit);
    }

    fn visit_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut Tensor)) {
        self.0.visit_mut(visit);
    }

    fn visit_sizes(&self, visit: &mut dyn FnMut(&Dim)) {
        self.0.visit_sizes(visit);
    }

    fn print(&self, printer: &mut Printer) {
        self.0.print(printer);
    }
}

impl Operation for Target {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn boxed(&self) -> Box<dyn Operation> {
        Box::new(self.clone())
    }
}
