//! Adds primitives to a program, checking shapes and types. Lowering, passes and kernel selection all build with it.

mod blocks;
mod conv;
mod finiteness;
mod fold;
mod known;
mod map;
mod matmul;
mod movement;
mod reduce;
mod rewrite;
mod sequence;
mod shapes;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use blocks::{Epoch, OpenBlock};
use bytemuck::Pod;
pub(crate) use finiteness::Finiteness;
pub(crate) use fold::{FREE_WORK, WORK_PER_ELEMENT};
use indexmap::IndexSet;
use sofie_base::{Element, ElementType, MAX_RANK};

use crate::ir::evaluate::{handle_of, text_of};
use crate::ir::expr::Scalar;
use crate::ir::{Node, Primitive, Tensor, ValueId, Values, inverse};
use crate::{Dim, Error, InitializedTensor, Result};

/// No machine that runs a model has this much memory for one tensor.
const MOST_BYTES: i64 = 1 << 40;
/// Results of constants up to this size are computed as they are built, so that shapes can depend on them.
const FOLDED_AT_ONCE: i64 = 4096;

/// A program under construction.
#[derive(Debug, Default)]
pub struct Builder {
    pub values: Values,
    pub(crate) strings: IndexSet<String>,
    /// The model's nodes that new nodes stand for.
    pub origins: Vec<Arc<str>>,
    /// The class of each column of some tensors, for the outputs that they may become.
    pub(crate) labels: HashMap<Tensor, Vec<String>>,
    /// The values that a `Cast` of the model has rounded to 16 bits, each as that `Cast`'s input and output.
    pub(crate) rounded: HashMap<ValueId, [Tensor; 2]>,
    /// The states that grow. What is appended to one keeps the order of its axes, so that it need not move.
    pub(crate) growing: HashSet<ValueId>,
    block: OpenBlock,
    outer: Vec<OpenBlock>,
    /// What is known of the elements of small integer values that are not constant.
    known: HashMap<ValueId, Vec<Option<Dim>>>,
    params: usize,
    /// The number of parameters just after each was made.
    births: HashMap<Dim, usize>,
    uses: rewrite::Uses,
}

impl Builder {
    /// A tensor in row-major order that a node is about to write.
    pub fn fresh(&mut self, ty: ElementType, shape: &[Dim]) -> Result<Tensor> {
        Self::check_limits(ty, shape)?;
        Ok(self.values.add(ty, shape, None))
    }

    /// Like [`Builder::fresh`], but dense when permuted by `order`.
    pub fn fresh_in(&mut self, ty: ElementType, shape: &[Dim], order: &[usize]) -> Result<Tensor> {
        let in_memory: Vec<Dim> = order.iter().map(|&axis| shape[axis].clone()).collect();
        Ok(self.fresh(ty, &in_memory)?.permuted(&inverse(order)))
    }

    /// Refuses a tensor that cannot exist.
    pub(crate) fn check_limits(ty: ElementType, shape: &[Dim]) -> Result<()> {
        if shape.len() > MAX_RANK {
            return Err(Error::limit(format!("a tensor has rank {}, but the limit is {MAX_RANK}", shape.len())));
        }
        crate::ensure!(
            !shape.iter().any(|size| size.fixed() < Some(0) && size.fixed().is_some()),
            "shape {shape:?} has a negative size"
        );
        let bytes = shape.iter().product::<Dim>() * ty.size();
        if bytes.has_overflowed() || bytes.fixed() > Some(MOST_BYTES) {
            let cause = if bytes.has_overflowed() {
                "its size overflows".into()
            } else {
                format!("it takes {bytes} bytes of memory")
            };
            return Err(Error::limit(format!("tensor {ty}{shape:?} is too large: {cause}")));
        }
        Ok(())
    }

    /// Adds a node as it is.
    pub fn push(&mut self, node: Node) {
        self.uses.count(node.operands(), 1);
        self.block.producers.extend(node.outputs.iter().map(|output| (output.value, self.block.nodes.len())));
        self.block.nodes.push(Some(node));
    }

    /// Adds a node that writes `outputs`, or computes them now if they are small and the operands are constant.
    pub fn add_into(&mut self, primitive: impl Into<Primitive>, outputs: Vec<Tensor>) {
        self.add_node(primitive.into(), outputs);
    }

    fn add_node(&mut self, primitive: Primitive, outputs: Vec<Tensor>) {
        let node = Node { primitive, outputs, origins: self.origins.clone() };
        let is_small = |output: &Tensor| output.count().fixed().is_some_and(|count| count <= FOLDED_AT_ONCE);
        if !(node.outputs.iter().all(is_small) && !dequantizes_filters(&node) && self.fold(&node)) {
            self.push(node);
        }
    }

    /// Adds a node with one output in row-major order.
    pub fn add(&mut self, primitive: impl Into<Primitive>, ty: ElementType, shape: &[Dim]) -> Result<Tensor> {
        let output = self.fresh(ty, shape)?;
        self.add_into(primitive, vec![output.clone()]);
        Ok(output)
    }

    /// Adds a node with one output, whose axes are in the order of those of `like`. For a primitive that commutes with
    /// transposes, this leaves a transpose of its operand a view.
    pub fn add_like(
        &mut self,
        primitive: impl Into<Primitive>,
        ty: ElementType,
        shape: &[Dim],
        like: &Tensor,
    ) -> Result<Tensor> {
        let output = self.fresh_in(ty, shape, &like.likely_order())?;
        self.add_into(primitive, vec![output.clone()]);
        Ok(output)
    }

    /// A constant of one axis.
    pub fn vector<T: Element + Pod>(&mut self, elements: Vec<T>) -> Tensor {
        self.values.add_vec(T::TYPE, elements)
    }

    /// A constant of one axis, with each number cast to `ty`.
    pub fn numbers<T: Into<Scalar>>(&mut self, ty: ElementType, numbers: impl IntoIterator<Item = T>) -> Tensor {
        let mut bytes = Vec::new();
        numbers.into_iter().for_each(|number| number.into().write(ty, &mut bytes));
        self.values.add(ty, &[(bytes.len() / ty.size()).into()], Some(bytes.into()))
    }

    /// A constant without axes.
    pub fn scalar(&mut self, ty: ElementType, number: impl Into<Scalar>) -> Tensor {
        let x = self.numbers(ty, [number]).indexed(0, 0);
        self.literal(x)
    }

    /// Marks `x` as a number of the architecture, which training does not change.
    pub fn literal(&mut self, x: Tensor) -> Tensor {
        self.values[x.value].is_literal = true;
        x
    }

    /// A constant that has one number everywhere, and takes the memory of one.
    pub fn filled(&mut self, ty: ElementType, shape: &[Dim], number: impl Into<Scalar>) -> Tensor {
        self.scalar(ty, number).broadcast(shape)
    }

    /// A constant of strings, with one axis.
    pub fn texts(&mut self, texts: &[impl AsRef<str>]) -> Tensor {
        let handles: Vec<u32> = texts.iter().map(|text| handle_of(&mut self.strings, text.as_ref())).collect();
        self.values.add_vec(ElementType::String, handles)
    }

    /// The text of an element of a constant of strings.
    pub fn text(&self, handle: Scalar) -> &str {
        text_of(&self.strings, handle.to_i128() as u32)
    }

    /// A constant of the model's.
    pub fn initialized(&mut self, tensor: &InitializedTensor) -> Tensor {
        let shape: Vec<Dim> = tensor.shape().iter().map(|&size| size.into()).collect();
        match tensor.element_type() {
            ElementType::String => self.texts(tensor.strings()).unflattened(0, &shape),
            ty => self.values.add(ty, &shape, Some(tensor.bytes().clone())),
        }
    }

    /// Gives the value of `x` a name in the generated code, unless it has one.
    pub fn name(&mut self, x: &Tensor, name: &str) {
        self.values[x.value].name.get_or_insert_with(|| name.into());
    }

    /// Gives the value of `x` the name of that of `other`, unless it has one.
    pub fn name_like(&mut self, x: &Tensor, other: &Tensor) {
        self.values[x.value].name = self.values[x.value].name.take().or(self.values[other.value].name.clone());
    }

    /// Names a constant that is made from `source`, such as its packed form, after it.
    pub fn name_after(&mut self, x: &Tensor, source: &Tensor) {
        self.values[x.value].name = self.values[source.value].name.clone();
    }
}

/// Whether `node` may turn the bytes of a convolution's weights into floats. However few those are, they wait for the
/// pass that keeps the convolution quantised.
fn dequantizes_filters(node: &Node) -> bool {
    use ElementType::{F32, I8, U8};
    let Primitive::Map(map) = &node.primitive else { return false };
    map.expr.ty() == F32 && map.inputs.iter().any(|x| matches!(x.ty, U8 | I8) && x.rank() > 2)
}
