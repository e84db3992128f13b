//! Chooses a kernel for each node, packs its weights, and copies the operands that the kernel cannot read as they lie.

mod bytes;
mod chain;
mod conv;
mod dynamic_int8;
mod indexing;
mod matmul;
mod quantized;
mod reduction;
mod sequence;
mod special;
mod trees;

use std::collections::{HashMap, HashSet};

use sofie_base::ElementType::F32;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::fields::Operation;
use sofie_core::ir::{Node, Precision, Primitive, Program, Special, Tensor};
use sofie_core::{Dim, Error, Result};

use super::chains::FusedChain;
use super::conv::{Chooser, Packer};
use super::fused::{Epilogue, FusedConv, FusedMatMul};
use super::kernels::{ChainLayer, Kernel, QuantizedRows, WeightFormat};
use crate::Options;

/// What selection remembers from one node to the next.
struct Selector<'a> {
    options: &'a Options,
    methods: Chooser<'a>,
    conv_weights: Packer,
    /// The packed form of some constants, so that weights that several matmuls use stand once.
    packed: HashMap<(Packing, Vec<Tensor>), Tensor>,
    /// The constant matrices that matmuls are going to have in panels.
    matrices: HashSet<Tensor>,
    /// The inputs of layers in int8, so that each is quantised once.
    quantized: HashMap<(Tensor, Dim, bool), QuantizedRows>,
    /// The layers of each chain that is compiled for its own sizes.
    tiny_chains: Vec<Vec<ChainLayer>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Packing {
    Panels,
    Bf16,
    DynamicInt8,
    Chain,
    Int8,
    WeightOnly(WeightFormat),
}

pub fn select_kernels(program: &mut Program, options: &Options) -> Result<()> {
    let mut matrices = HashSet::new();
    if options.optimize && !options.compact {
        program.body.visit_nodes(&mut |node| {
            let weights = node
                .get::<FusedMatMul>()
                .filter(|fused| fused.matmul.precision == Precision::Full)
                .and_then(|fused| fused.matmul.b.floats());
            matrices
                .extend(weights.filter(|weights| weights.rank() == 2 && program.values.is_constant(weights)).cloned());
        });
    }
    let (methods, conv_weights) = (Chooser::new(program, options), Packer::default());
    let mut selector = Selector {
        options,
        methods,
        conv_weights,
        packed: HashMap::new(),
        matrices,
        quantized: HashMap::new(),
        tiny_chains: vec![],
    };
    program.rewrite(|b, node| selector.select(b, node))
}

impl Selector<'_> {
    /// Each function here adds the nodes that write or stand for the node's outputs.
    fn select(&mut self, b: &mut Builder, node: Node) -> Result<()> {
        let outputs = &node.outputs[..];
        if let Some(fused) = node.get::<FusedMatMul>() {
            return self.matmul(b, fused, &outputs[0]);
        }
        if let Some(fused) = node.get::<FusedConv>() {
            return self.conv(b, fused, &outputs[0]);
        }
        if let Some(fused) = node.get::<FusedChain>() {
            return self.chain(b, fused, &outputs[0]);
        }
        match node.primitive {
            Primitive::Iota(iota) => with_dense_operands(b, *iota, outputs),
            Primitive::Gather(gather) if self.is_tied(&gather) => self.tied_gather(b, &gather, &outputs[0]),
            Primitive::Gather(gather) => indexing::gather(b, *gather, &outputs[0]),
            Primitive::GatherIndexed(gather) => indexing::gather_indexed(b, *gather, outputs),
            Primitive::Scatter(scatter) => indexing::scatter(b, *scatter, outputs),
            Primitive::Pad(pad) => indexing::pad(b, *pad, &outputs[0]),
            Primitive::Resize(resize) => indexing::resize(b, &resize, &outputs[0]),
            Primitive::GridSample(sample) => with_dense_operands(b, *sample, outputs),
            Primitive::Reduce(reduce) => reduction::reduce(b, *reduce, &outputs[0]),
            Primitive::ArgReduce(reduce) => reduction::arg_reduce(b, *reduce, &outputs[0]),
            Primitive::Softmax(softmax) => reduction::softmax(b, *softmax, &outputs[0]),
            Primitive::Norm(norm) => reduction::norm(b, *norm, &outputs[0]),
            Primitive::Cumulative(cumulative) => with_dense_operands(b, *cumulative, outputs),
            Primitive::TopK(top) => with_dense_operands(b, *top, outputs),
            Primitive::Dft(dft) => with_dense_operands(b, *dft, outputs),
            Primitive::Pool(pool) => conv::pool(b, *pool, &outputs[0]),
            Primitive::Attention(attention) => sequence::attention(b, *attention, &outputs[0]),
            Primitive::Recurrent(layer) => self.recurrent(b, *layer, outputs),
            Primitive::Trees(trees) => trees::forest(b, &trees, outputs),
            Primitive::Special(special) => match *special {
                Special::RecurrentGradient(op) => self.recurrent_gradient(b, &op, outputs),
                other => special::special(b, other, self.options, outputs),
            },
            // The schedule takes these as they are.
            Primitive::Map(_)
            | Primitive::Concat(_)
            | Primitive::Sizes(_)
            | Primitive::Bind(_)
            | Primitive::Check(_)
            | Primitive::If(_)
            | Primitive::Loop(_)
            | Primitive::Target(_) => {
                b.push(node);
                Ok(())
            }
            Primitive::MatMul(_) | Primitive::Conv(_) => unreachable!("widening gives each of these an epilogue"),
        }
    }

    /// What `pack` makes of `constants`, named after the first of them. `None` if there is no memory for it.
    fn packed(
        &mut self,
        b: &mut Builder,
        packing: Packing,
        constants: Vec<Tensor>,
        pack: impl FnOnce(&mut Builder) -> Option<Tensor>,
    ) -> Option<Tensor> {
        let key = (packing, constants);
        if let Some(packed) = self.packed.get(&key) {
            return Some(packed.clone());
        }
        let packed = pack(b)?;
        b.name_after(&packed, &key.1[0]);
        self.packed.insert(key, packed.clone());
        Some(packed)
    }
}

/// Adds a kernel that reads all its operands in row-major order, but for the one that its output starts as.
fn with_dense_operands(b: &mut Builder, kernel: impl Into<Kernel>, outputs: &[Tensor]) -> Result<()> {
    let mut kernel = kernel.into();
    let initial = kernel.properties().initial();
    let initial = kernel.operands().into_iter().position(|x| initial.is_some_and(|initial| std::ptr::eq(x, initial)));
    for (position, x) in kernel.operands_mut().into_iter().enumerate() {
        if Some(position) != initial {
            *x = b.dense(x)?;
        }
    }
    b.add_into(kernel, outputs.to_vec());
    Ok(())
}

impl Epilogue {
    /// The same with dense operands, after copies if need be.
    pub fn for_matmul(&self, b: &mut Builder) -> Result<Self> {
        let mut epilogue = self.clone();
        for x in epilogue.operands_mut() {
            *x = b.dense(x)?;
        }
        Ok(epilogue)
    }
}

/// A constant of `f32` with this many zeros for `fill` to replace. `None` if there is no memory for it.
fn packed_floats(b: &mut Builder, len: usize, fill: impl FnOnce(&Builder, &mut [f32]) -> Option<()>) -> Option<Tensor> {
    let mut floats = sofie_core::fallible::zeros(len).ok()?;
    fill(b, &mut floats)?;
    Some(b.values.add_vec(F32, floats))
}

fn no_memory() -> Error {
    Error::limit("cannot pack its weights: they are too large for the memory to be had")
}
