//! Runs the IR on the plain reference kernels. It folds constants, and it is the oracle for passes in tests.
//!
//! Floats are computed in `f64` and integers in `i128`, and both are rounded or wrapped once, when a node writes them.
//! Elements that only move are bytes. So a reference is compiled once or twice, and not for every element type. A
//! function stays in `f32` where its precision decides which elements are read. No result depends on the host.

mod attention;
mod classical;
mod control;
mod indexing;
mod linear;
mod map;
mod memory;
mod numbers;
mod ports;
mod reduction;
mod sampling;
mod sizes;
mod special;
mod strings;
#[cfg(test)]
mod tests;
mod window;
mod work;

use std::collections::HashMap;

use bytes::Bytes;
use indexmap::IndexSet;
pub use ports::PortValue;
pub(crate) use strings::{handle_of, text_of};
pub(crate) use work::work;

use self::sizes::Parameters;
use super::fields::Operation;
use super::{Category, Node, Primitive, Tensor, ValueId, Values};
use crate::{Error, Result};

/// The state of one run.
struct Evaluator<'a> {
    values: &'a Values,
    strings: &'a mut IndexSet<String>,
    /// The elements of each value that is no constant, as they lie in memory.
    written: HashMap<ValueId, Bytes>,
    parameters: Parameters,
    /// How many random nodes without a seed have run.
    draws: u64,
    watcher: Option<Watcher<'a>>,
}

/// Sees each node after it has run, with a way to read tensors of `f32`.
pub(crate) type Watcher<'a> = &'a mut dyn FnMut(&Node, &dyn Fn(&Tensor) -> Result<Vec<f32>>) -> Result<()>;

/// The elements of each output of a node whose operands are constants, as they lie in memory. New texts are added to
/// `strings`.
pub(crate) fn outputs_of(node: &Node, values: &Values, strings: &mut IndexSet<String>) -> Result<Vec<Bytes>> {
    let mut evaluator = Evaluator::new(values, strings);
    evaluator.node(node)?;
    node.outputs.iter().map(|y| evaluator.stored(y).cloned()).collect()
}

impl<'a> Evaluator<'a> {
    fn new(values: &'a Values, strings: &'a mut IndexSet<String>) -> Self {
        Self { values, strings, written: HashMap::new(), parameters: Parameters::default(), draws: 0, watcher: None }
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let outputs = &node.outputs[..];
        let y = || &outputs[0];
        match &node.primitive {
            Primitive::Map(map) => self.map(map, y()),
            Primitive::Concat(concat) => self.concat(concat, y()),
            Primitive::Iota(_) => self.iota(y()),
            Primitive::Gather(gather) => self.gather(gather, y()),
            Primitive::GatherIndexed(gather) => self.gather_indexed(gather, y()),
            Primitive::Scatter(scatter) => self.scatter(scatter, y()),
            Primitive::Pad(pad) => self.pad(pad, y()),
            Primitive::Reduce(reduce) if reduce.x.ty.is_float() => self.reduce::<f64>(reduce, y()),
            Primitive::Reduce(reduce) => self.reduce::<i128>(reduce, y()),
            Primitive::ArgReduce(reduce) => self.arg_reduce(reduce, y()),
            Primitive::Cumulative(totals) if totals.x.ty.is_float() => self.cumulative::<f64>(totals, y()),
            Primitive::Cumulative(totals) => self.cumulative::<i128>(totals, y()),
            Primitive::TopK(top) => self.top_k(top, outputs),
            Primitive::Softmax(softmax) => self.softmax(softmax, y()),
            Primitive::Norm(norm) => self.norm(norm, y()),
            Primitive::Dft(dft) => self.dft(dft, y()),
            Primitive::MatMul(matmul) => self.matmul(matmul, y()),
            Primitive::Conv(conv) => self.conv(conv, y()),
            Primitive::Pool(pool) if pool.x.ty.is_float() => self.pool::<f64>(pool, y()),
            Primitive::Pool(pool) => self.pool::<i128>(pool, y()),
            Primitive::Attention(attention) => self.attention(attention, y()),
            Primitive::Recurrent(layer) => self.recurrent(layer, outputs),
            Primitive::Resize(resize) => self.resize(resize, y()),
            Primitive::GridSample(sample) => self.grid_sample(sample, y()),
            Primitive::Trees(trees) => self.trees(trees, y()),
            Primitive::Sizes(sizes) => self.write_sizes(sizes, y()),
            Primitive::Bind(bind) => self.bind(bind),
            Primitive::Check(check) => self.check(check),
            Primitive::If(branch) => self.branch(branch, outputs),
            Primitive::Loop(repeat) => self.repeat(repeat, outputs),
            Primitive::Special(special) => self.special(special, outputs),
            Primitive::Target(target) => Err(Error::unsupported(format!(
                "{} is a code generator's own, so it cannot be evaluated",
                target.name()
            ))),
        }
    }
}
