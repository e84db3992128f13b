//! The kernels: each is one call into the runtime, with its operands in the form that the call reads.
//!
//! A primitive that has just one way of being computed is its own kernel. Unless a kernel says otherwise, its operands
//! and its outputs are dense and in row-major order.

mod conv;
mod dynamic_int8;
mod matmul;
mod primitives;
mod special;

pub use conv::*;
pub use dynamic_int8::*;
use heck::ToSnakeCase;
pub use matmul::*;
pub use primitives::*;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::fields::Operation;
use sofie_core::ir::{
    ArgReduce, Cumulative, Dft, Gather, GridSample, Iota, Norm, Pad, Pool, Precision, Primitive, Reduce, Resize,
    Softmax, Special, Target, Tensor, TopK,
};
use sofie_core::{Dim, Result, operations};
pub use special::*;

use super::region::{ByteTable, Region};

/// What the schedule, the plan and a summary need to know of a kernel. `outputs` are those of its node.
pub trait Properties: Operation {
    /// What it does, in a word or two.
    fn label(&self) -> String {
        self.name().to_snake_case()
    }

    /// The bytes that it asks of the context on one thread. Without a heap it gets no more.
    fn scratch_bytes(&self, _outputs: &[Tensor]) -> Dim {
        Dim::ZERO
    }

    fn flops(&self, _outputs: &[Tensor]) -> Dim {
        Dim::ZERO
    }

    /// The type that it multiplies in, if that is not the type of its floats.
    fn precision(&self) -> Precision {
        Precision::Full
    }

    /// The feature of the runtime that it needs.
    fn feature(&self) -> Option<&'static str> {
        None
    }

    /// The operands whose memory the first output may take, if nothing reads them later.
    fn in_place(&self) -> Vec<&Tensor> {
        Vec::new()
    }

    /// The operand that the first output must already hold when the kernel starts. It may have any strides.
    fn initial(&self) -> Option<&Tensor> {
        None
    }
}

macro_rules! kernels {
    ($($variant:ident,)*) => {
        operations! {
            /// One call into the runtime.
            pub enum Kernel { $($variant,)* }
        }

        impl Kernel {
            pub fn properties(&self) -> &dyn Properties {
                match self { $(Self::$variant(kernel) => &**kernel,)* }
            }
        }
    };
}

kernels! {
    Region, ByteTable,
    Gemm, BatchedGemm, TypedGemm, SparseGemm, PlainMatMul, Int8Gemm, WeightOnlyGemm,
    QuantizeRows, DynamicInt8Gemm, DynamicInt8Conv, PlainInt8MatMul,
    PackPanels, PackInt8, GatherColumns, DenseChain, TinyChain,
    FastConv, PlainConv, Int8Conv, SeparableConv, OverlapAdd, PackConv, Pool,
    TiledAttention, RecurrentCells, Forest, PanelDistances,
    Iota, Gather, IndexedGather, IndexedScatter, Pad, Resize, GridSample,
    Reduce, ByteSum, ArgReduce, Cumulative, TopK, Softmax, Norm, Dft,
    HashedLookup, HashedNgrams, Special,
}

impl From<Kernel> for Primitive {
    fn from(kernel: Kernel) -> Self {
        Target::new(kernel).into()
    }
}

impl Kernel {
    /// Adds the kernel, which writes the axes of `output` in this order. A copy follows if `output` has another.
    pub fn write_in(self, b: &mut Builder, output: &Tensor, order: &[usize]) -> Result<()> {
        let y = b.fresh_in(output.ty, &output.shape, order)?;
        b.add_into(self, vec![y.clone()]);
        b.assign(output, &y);
        Ok(())
    }
}

/// The most that a size can be, if that is known. A model with other sizes has a heap, so it reserves no scratch for them.
fn most_or_zero(size: &Dim) -> usize {
    size.most().unwrap_or(0)
}
