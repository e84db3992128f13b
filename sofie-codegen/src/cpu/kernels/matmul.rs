//! The kernels that multiply matrices.

use sofie_base::ElementType::F32;
use sofie_base::packing::chain::{ChainShape, LayerShape};
use sofie_base::packing::gemm;
use sofie_base::packing::int8;
use sofie_base::packing::weight_only::{self, Format};
use sofie_core::ir::expr::Expr;
use sofie_core::ir::{Precision, Tensor};
use sofie_core::{Dim, attributes, records};

use super::{Properties, most_or_zero};
use crate::cpu::Epilogue;
pub use crate::cpu::chains::ChainPart;

records! {
    /// A matrix of `f32`, with any strides, times weights in panels. Those are of `f32`, or pairs of `bf16` as `i32`.
    pub struct Gemm {
        a: Tensor,
        packed: Tensor,
        /// Whether `a` may be rounded to `bf16`.
        precision: Precision,
        epilogue: Epilogue,
    }

    /// Stacks of matrices of `f32`, with any strides.
    pub struct BatchedGemm {
        a: Tensor,
        b: Tensor,
        epilogue: Epilogue,
    }

    /// Stacks of matrices of `f64` or of `i32`, with any strides.
    pub struct TypedGemm {
        a: Tensor,
        b: Tensor,
    }

    /// A constant matrix, as compressed sparse rows, times each matrix of `x`.
    pub struct SparseGemm {
        starts: Tensor,
        columns: Tensor,
        values: Tensor,
        x: Tensor,
    }

    /// Plain loops, which take any type of number, and weights without padding.
    pub struct PlainMatMul {
        a: Tensor,
        b_transposed: Tensor,
    }

    /// A matrix of 8 bits times a packed one, or a stack of each. The epilogue settles the type of the output.
    pub struct Int8Gemm {
        a: Tensor,
        zero: Tensor,
        packed: Tensor,
        epilogue: Epilogue,
    }

    /// A matrix of `f32` times packed weights of 16 bits or fewer, which it widens as it reads them.
    pub struct WeightOnlyGemm {
        a: Tensor,
        packed: Tensor,
        format: WeightFormat,
        /// Whether `a` is quantised to 8 bits first, which needs weights of 4.
        rounds_to_int8: bool,
        epilogue: Epilogue,
    }

    /// Packs a stack of matrices of 8 bits, at run time.
    pub struct PackInt8 {
        b: Tensor,
        zero: Tensor,
    }

    /// Packs a matrix with any strides into panels, at run time.
    pub struct PackPanels {
        weights: Tensor,
    }

    /// Reads columns of a matrix in panels as the rows of an embedding, so that tied weights stand once.
    pub struct GatherColumns {
        packed: Tensor,
        shape: Vec<Dim>,
        indices: Tensor,
    }

    /// Small dense layers that follow each other. The columns of each part are adjacent, and its rows have any stride.
    pub struct DenseChain {
        parts: Vec<ChainPart>,
        layers: Vec<ChainLayer>,
        packed: Tensor,
    }

    /// A chain with one plain part, which is compiled for its very sizes to run a single row fast.
    pub struct TinyChain {
        chain: DenseChain,
        softmax: bool,
    }

    pub struct ChainLayer {
        inputs: usize,
        outputs: usize,
        clamp: Option<[f32; 2]>,
        activation: Option<Expr>,
        /// Whether the weights of an input that is 0 are not read.
        skips_zeros: bool,
    }
}

/// How [`WeightOnlyGemm`] stores a weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WeightFormat {
    F16,
    /// Unsigned values of 4 or 8 bits, with a scale for each block of rows. Without zero points, the middle value is 0.
    Quantized {
        bits: u32,
        block: usize,
        has_zeros: bool,
    },
}

attributes!(WeightFormat);

impl WeightFormat {
    pub fn layout(self) -> Format {
        match self {
            Self::F16 => Format::F16,
            Self::Quantized { bits, block, has_zeros } => {
                let format = if bits == 4 { Format::nibbles(block) } else { Format::bytes(block) };
                if has_zeros { format.with_zeros() } else { format }
            }
        }
    }
}

/// `[m, k, n]` of a matmul.
pub fn matmul_sizes(a: &Tensor, y: &Tensor) -> [Dim; 3] {
    let last = y.rank() - 1;
    [a.shape[last - 1].clone(), a.shape[last].clone(), y.shape[last].clone()]
}

pub fn has_adjacent_columns(x: &Tensor) -> bool {
    x.strides[x.rank() - 1].is(1) || x.shape[x.rank() - 1].is_at_most(1)
}

/// Implements [`Properties`] for kernels whose left operand is `a`.
macro_rules! matmul_properties {
    ($($kernel:ty { $($item:item)* })*) => {$(
        impl Properties for $kernel {
            fn flops(&self, outputs: &[Tensor]) -> Dim {
                outputs[0].count() * &self.a.shape[self.a.rank() - 1] * 2
            }

            $($item)*
        }
    )*};
}

matmul_properties! {
    Gemm {
        fn precision(&self) -> Precision {
            self.precision
        }

        fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
            if has_adjacent_columns(&self.a) { Dim::ZERO } else { Dim::from(most_or_zero(&self.a.count())) * F32.size() }
        }

        /// A deeper product stores partial sums, which would overwrite the residual before it is read.
        fn in_place(&self) -> Vec<&Tensor> {
            self.epilogue.residual.iter().filter(|_| self.a.shape[1].is_at_most(gemm::DEPTH)).collect()
        }
    }

    BatchedGemm {
        fn scratch_bytes(&self, outputs: &[Tensor]) -> Dim {
            Dim::from(gemm::matmul_scratch(matmul_sizes(&self.a, &outputs[0]).each_ref().map(most_or_zero))) * F32.size()
        }
    }

    TypedGemm {}

    PlainMatMul {}

    Int8Gemm {
        fn precision(&self) -> Precision {
            Precision::Int8
        }

        fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
            let [_, m, k] = self.a.around(self.a.rank() - 2).each_ref().map(most_or_zero);
            m.saturating_mul(int8::scratch_per_row(k)).into()
        }
    }

    WeightOnlyGemm {
        fn precision(&self) -> Precision {
            if self.rounds_to_int8 { Precision::Int8 } else { Precision::Full }
        }

        fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
            let [m, k] = [0, 1].map(|axis| most_or_zero(&self.a.shape[axis]));
            let quantized = weight_only::quantized_row_len(self.format.layout(), k).saturating_mul(m);
            Dim::from(if self.rounds_to_int8 { quantized } else { weight_only::scratch(k) }) * F32.size()
        }
    }
}

impl Properties for SparseGemm {
    fn flops(&self, _: &[Tensor]) -> Dim {
        let [matrices, _, columns] = self.x.around(self.x.rank() - 2);
        matrices * columns * self.values.count() * 2
    }
}

impl Properties for PackInt8 {}

impl Properties for PackPanels {}

impl Properties for GatherColumns {}

/// The sizes of the layers, as the runtime's layout takes them.
pub fn chain_layout(layers: &[ChainLayer]) -> Vec<LayerShape> {
    layers.iter().map(|layer| LayerShape::new(layer.inputs, layer.outputs)).collect()
}

impl Properties for DenseChain {
    fn scratch_bytes(&self, outputs: &[Tensor]) -> Dim {
        let (rows, layout) = (&outputs[0].shape[0], chain_layout(&self.layers));
        let chain = ChainShape::new(&layout);
        let mut floats = chain.scratch(rows.most().unwrap_or(usize::MAX));
        // A table with fewer rows than are gathered from it passes the first layer once.
        for ChainPart { x, indices } in &self.parts {
            let table_rows = x.shape[0]
                .to_usize()
                .filter(|&own| indices.is_some() && (rows.is_at_least(own) || rows.most() >= Some(own)));
            floats += chain.shared_scratch(table_rows.unwrap_or(0));
        }
        Dim::from(floats) * F32.size()
    }

    fn flops(&self, outputs: &[Tensor]) -> Dim {
        &outputs[0].shape[0] * self.layers.iter().map(|layer| layer.inputs * layer.outputs * 2).sum::<usize>()
    }
}

impl Properties for TinyChain {
    fn scratch_bytes(&self, outputs: &[Tensor]) -> Dim {
        self.chain.scratch_bytes(outputs)
    }

    fn flops(&self, outputs: &[Tensor]) -> Dim {
        self.chain.flops(outputs)
    }
}
