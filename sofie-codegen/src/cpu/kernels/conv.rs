//! The kernels of convolution and pooling. Their images lie channels-last.

use sofie_base::ElementType::I32;
use sofie_base::packing::conv::{int8, separable};
use sofie_core::ir::{Pool, Precision, Tensor};
use sofie_core::{Dim, records};

use super::Properties;
use crate::cpu::Epilogue;
use crate::cpu::conv::{ConvShape, Method, SlidingAxis};

records! {
    /// A convolution of `f32` by one of the fast methods.
    pub struct FastConv {
        x: Tensor,
        stage: ConvStage,
        method: Method,
        /// Whether `x` is in row-major order after all, which only a paired convolution can read.
        channels_first: bool,
    }

    /// A convolution's packed weights, and what follows it. For a layer of floats, `i32` holds pairs of `bf16`.
    pub struct ConvStage {
        packed: Tensor,
        shape: ConvShape,
        epilogue: Epilogue,
    }

    /// Plain loops, which take any type of number and any rank, and weights without padding.
    pub struct PlainConv {
        x: Tensor,
        /// `[kernel…, groups, filters, channels]`
        weights: Tensor,
        /// The windows slide over the output if it is transposed.
        axes: Vec<SlidingAxis>,
        transposed: bool,
    }

    /// A convolution of 8 bits by packed weights of 8 bits. The epilogue settles the type of the output.
    pub struct Int8Conv {
        x: Tensor,
        zero: Tensor,
        stage: ConvStage,
    }

    /// A depthwise convolution with a pointwise one on one side or both, a few rows at a time, so that the wide images never exist.
    pub struct SeparableConv {
        x: Tensor,
        expand: Option<ConvStage>,
        depthwise: ConvStage,
        project: Option<ConvStage>,
    }

    /// Adds a window of values to the output for each pixel of `x`, where a transposed convolution would.
    pub struct OverlapAdd {
        x: Tensor,
        /// `[taps, channels]`, by which a depthwise layer multiplies each pixel. Without them, a pixel is its whole window.
        weights: Option<Tensor>,
        shape: ConvShape,
    }

    /// Packs weights at run time.
    pub struct PackConv {
        weights: Tensor,
        shape: ConvShape,
        method: Method,
    }
}

impl ConvStage {
    /// That of a layer of floats.
    fn precision(&self) -> Precision {
        if self.packed.ty == I32 { Precision::Bf16 } else { Precision::Full }
    }
}

impl Properties for FastConv {
    fn precision(&self) -> Precision {
        self.stage.precision()
    }

    fn label(&self) -> String {
        format!("conv_{}", self.method.name())
    }

    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        self.stage.shape.scratch_bytes(|conv| self.method.scratch_len(conv))
    }

    fn flops(&self, _: &[Tensor]) -> Dim {
        self.stage.shape.flops()
    }
}

impl Properties for PlainConv {
    fn flops(&self, _: &[Tensor]) -> Dim {
        &self.x.shape[0] * self.axes.iter().map(|axis| &axis.output).product::<Dim>() * self.weights.count() * 2
    }
}

impl Properties for Int8Conv {
    fn precision(&self) -> Precision {
        Precision::Int8
    }

    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        self.stage.shape.scratch_bytes(int8::scratch_len)
    }

    fn flops(&self, _: &[Tensor]) -> Dim {
        self.stage.shape.flops()
    }
}

impl Properties for SeparableConv {
    fn precision(&self) -> Precision {
        let mut all = self.expand.iter().chain(&self.project).map(ConvStage::precision);
        all.find(|&precision| precision != Precision::Full).unwrap_or_default()
    }

    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        self.depthwise.shape.scratch_bytes(separable::scratch_len)
    }

    fn flops(&self, _: &[Tensor]) -> Dim {
        self.expand.iter().chain([&self.depthwise]).chain(&self.project).map(|stage| stage.shape.flops()).sum()
    }
}

impl Properties for OverlapAdd {
    fn flops(&self, _: &[Tensor]) -> Dim {
        if self.weights.is_some() { self.shape.flops() } else { self.x.count() }
    }
}

impl Properties for PackConv {}

impl Properties for Pool {
    fn flops(&self, outputs: &[Tensor]) -> Dim {
        outputs[0].count() * self.windows.iter().map(|window| &window.kernel).product::<Dim>()
    }
}
