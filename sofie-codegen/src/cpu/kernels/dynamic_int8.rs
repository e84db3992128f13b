//! The kernels for layers in int8 that find the scales of their input at run time.

use sofie_base::packing::conv::int8;
use sofie_core::ir::{Precision, Tensor};
use sofie_core::{Dim, records};

use super::{ConvStage, Properties};
use crate::cpu::Epilogue;

records! {
    /// Quantises each block of each row of a matrix. The outputs are those of [`QuantizedRows`].
    pub struct QuantizeRows {
        x: Tensor,
        block: Dim,
        refined: bool,
    }

    pub struct QuantizedRows {
        /// Each row is padded to whole words.
        bytes: Tensor,
        /// `[blocks, rows]`, as the scales are.
        zeros: Tensor,
        scales: Tensor,
        /// Whether a lone row is followed by what it loses by rounding.
        refined: bool,
    }

    pub struct DynamicInt8Gemm {
        a: QuantizedRows,
        depth: Dim,
        packed: Tensor,
        epilogue: Epilogue,
    }

    /// Each image is one row of one block. The epilogue has the scales of the weights.
    pub struct DynamicInt8Conv {
        x: QuantizedRows,
        stage: ConvStage,
    }

    /// Plain loops over floats, and weights in int8 without padding.
    pub struct PlainInt8MatMul {
        a: Tensor,
        b_transposed: Tensor,
        scales: Tensor,
    }
}

impl Properties for QuantizeRows {}

impl Properties for DynamicInt8Gemm {
    fn flops(&self, outputs: &[Tensor]) -> Dim {
        outputs[0].count() * &self.depth * 2
    }

    fn precision(&self) -> Precision {
        Precision::Int8
    }
}

impl Properties for DynamicInt8Conv {
    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        self.stage.shape.scratch_bytes(int8::scratch_len)
    }

    fn flops(&self, _: &[Tensor]) -> Dim {
        self.stage.shape.flops()
    }

    fn precision(&self) -> Precision {
        Precision::Int8
    }
}

impl Properties for PlainInt8MatMul {
    fn flops(&self, outputs: &[Tensor]) -> Dim {
        outputs[0].count() * &self.a.shape[1] * 2
    }

    fn precision(&self) -> Precision {
        Precision::Int8
    }
}
