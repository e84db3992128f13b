//! Primitives, and the nodes and blocks that hold them.

use std::sync::Arc;

use super::{Call, Conv, Pool, Reduction, Tensor};
use crate::Dim;
use crate::ir::expr::Expr;

/// One application of a primitive.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub primitive: Primitive,
    pub inputs: Vec<Tensor>,
    /// Each is a whole value that no other node writes. Its axes may lie in any order.
    pub outputs: Vec<Tensor>,
    /// The model's nodes that it stands for, each as `node "name" (Type)`.
    pub origins: Vec<Arc<str>>,
}

/// What a node does. Kernel selection turns those after `Loop` into calls.
#[derive(Clone, Debug, PartialEq)]
pub enum Primitive {
    /// An element-wise expression of inputs that have the output's shape.
    Map(Expr),
    /// The inputs, end to end along this axis.
    Concat(usize),
    /// Rust code.
    Call(Box<Call>),
    /// Writes these sizes to a tensor of `i64`.
    Sizes(Vec<Dim>),
    /// Gives each of these parameters an element of the input, which is dense and of `i64`.
    Bind(Vec<Dim>),
    /// Fails if `condition` is 0. Each `{}` of the message stands for one of the facts.
    Check {
        condition: Dim,
        message: String,
        facts: Vec<Dim>,
    },
    /// Runs the first block unless the size is 0, and else the second. Its results become the outputs.
    If(Dim, Box<[Block; 2]>),
    /// Runs the first block, and then the second for as long as the size is not 0. The outputs are variables: each
    /// block's results replace them, and the second block reads them.
    Loop(Dim, Box<[Block; 2]>),

    /// `0, 1, 2, …` as `i64`.
    Iota,
    /// The parts of the first input along this axis that the second names. Negative indices count from the end.
    Gather(usize),
    /// Reduces each axis whose size in the output, which has the input's rank, is 1.
    Reduce(Reduction),
    /// Softmax of `f32` over the last axis, or its logarithm.
    Softmax {
        log: bool,
    },
    /// Normalises the last axis of `f32`: `(x - mean) / √(variance + epsilon) * scale + bias`, or without `centred` the
    /// root mean square. The inputs are `x`, then `scale` and `bias` if present, which have that one axis.
    Norm {
        epsilon: f32,
        centred: bool,
    },
    /// `softmax(scale · Q Kᵀ + mask) V` in `f32`. The inputs are `[batch…, queries, depth]`, `[batch…, keys, depth]`,
    /// `[batch…, keys, width]` and perhaps `[batch…, queries, keys]`. The output's last axis is its innermost.
    Attention(Attention),
    /// One direction of a recurrent layer. The inputs are the projected input, the weights of all gates, the
    /// candidate's bias, the peepholes, the lengths and the two initial states, each empty if it is absent. The outputs
    /// are all steps and the two last states. The runtime's `Operands` has their shapes.
    Recurrent(sofie_base::reference::recurrent::Recurrence),
    /// `[batch…, m, k] × [batch…, k, n]`, and then the epilogue.
    MatMul(Epilogue),
    /// A convolution, and then its epilogue.
    Conv(Conv),
    /// A convolution of bytes with constant bytes. Its inputs and its result are as for a `ByteProduct`.
    ByteConv(Conv),
    Pool(Pool),
    /// Small dense layers that follow each other.
    Layers(super::Layers),
    /// A product of bytes with constant bytes.
    ByteProduct(super::ByteProduct),
    /// A product of floats with constants of 16 bits or fewer.
    NarrowProduct(super::NarrowProduct),
}

/// The settings of [`Primitive::Attention`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub scale: f32,
    /// Whether the mask takes the place of the score wherever it is not 0, and is not added.
    pub mask_replaces: bool,
    /// Whether weights that are NaN count as 0.
    pub nan_to_zero: bool,
}

/// `clamp(y + bias + residual)` in `f32`. Those of `bias` and `residual` that are present are a node's last inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Epilogue {
    /// One axis, with a value for each column or channel.
    pub bias: bool,
    /// Laid out like the output.
    pub residual: bool,
    pub clamp: Option<[f32; 2]>,
}

impl Epilogue {
    /// The bias and the residual among a node's inputs.
    pub fn operands<'a>(&self, inputs: &'a [Tensor]) -> [Option<&'a Tensor>; 2] {
        let mut last = inputs.iter().rev();
        let mut next_if = |present: bool| if present { last.next() } else { None };
        let residual = next_if(self.residual);
        [next_if(self.bias), residual]
    }
}

/// Nodes in the order in which they run. They may read the values of the blocks around them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub nodes: Vec<Node>,
    pub results: Vec<Tensor>,
    /// Parameters that all get a new value at once, at the block's end.
    pub yields: Vec<(Dim, Dim)>,
}

impl Block {
    /// Visits every node, an `If` or a `Loop` before the nodes inside it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        for node in &self.nodes {
            visit(node);
            node.blocks().iter().for_each(|block| block.visit(visit));
        }
    }

    /// Visits every tensor that a node or a result reads, also in inner blocks.
    pub fn visit_reads<'a>(&'a self, visit: &mut impl FnMut(&'a Tensor)) {
        self.visit(&mut |node| {
            node.inputs.iter().chain(node.blocks().iter().flat_map(|block| &block.results)).for_each(&mut *visit);
        });
        self.results.iter().for_each(visit);
    }
}

impl Node {
    pub fn blocks(&self) -> &[Block] {
        match &self.primitive {
            Primitive::If(_, blocks) | Primitive::Loop(_, blocks) => &blocks[..],
            _ => &[],
        }
    }

    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match &mut self.primitive {
            Primitive::If(_, blocks) | Primitive::Loop(_, blocks) => &mut blocks[..],
            _ => &mut [],
        }
    }

    /// Whether it matters even if no output is read.
    pub fn has_effect(&self) -> bool {
        matches!(self.primitive, Primitive::Bind(_) | Primitive::Check { .. }) || !self.blocks().is_empty()
    }

    /// The expression of a `Map`.
    pub fn expr(&self) -> Option<&Expr> {
        if let Primitive::Map(expr) = &self.primitive { Some(expr) } else { None }
    }

    /// The settings of a `Conv`.
    pub fn conv(&self) -> Option<&Conv> {
        if let Primitive::Conv(conv) = &self.primitive { Some(conv) } else { None }
    }

    /// The epilogue, if the primitive has one, and the axis of the output along which its bias lies.
    pub fn epilogue_mut(&mut self) -> Option<(&mut Epilogue, usize)> {
        match &mut self.primitive {
            Primitive::MatMul(epilogue) => Some((epilogue, self.outputs[0].rank() - 1)),
            Primitive::ByteProduct(product) => Some((&mut product.epilogue, 1)),
            Primitive::NarrowProduct(product) => Some((&mut product.epilogue, 1)),
            Primitive::Conv(conv) | Primitive::ByteConv(conv) => Some((&mut conv.epilogue, 1)),
            _ => None,
        }
    }
}
