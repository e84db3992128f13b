//! Brings the weights and the other operands of a convolution into the form that its kernel reads.

use std::collections::HashMap;

use sofie_base::ElementType::F32;
use sofie_base::packing::bf16;
use sofie_base::packing::conv::Conv;
use sofie_base::reference::window::Axis;
use sofie_core::ir::Tensor;
use sofie_core::ir::builder::Builder;
use sofie_core::{Dim, Error, Result, fallible};

use super::{ConvShape, Method};
use crate::cpu::Epilogue;
use crate::cpu::kernels::{Kernel, PackConv};
use crate::cpu::layout::channels_last;

/// The packed form of the constants so far, so that weights that several nodes use stand once.
#[derive(Default)]
pub struct Packer(HashMap<(Tensor, Method, Conv, bool), Tensor>);

impl Packer {
    /// The weights as `method` reads them. Those that are not constant are packed in every run.
    pub fn pack(&mut self, b: &mut Builder, weights: &Tensor, shape: &ConvShape, method: Method) -> Result<Tensor> {
        let conv = shape.estimate();
        // Packing reads no size and no padding.
        let axes = conv.axes.map(|axis| Axis { input: 0, output: 0, pad: 0, ..axis });
        let key = (weights.clone(), method, Conv { batch: 0, axes, pooled: false, ..conv }, method.is_in_bf16(shape));
        if let Some(packed) = self.0.get(&key) {
            return Ok(packed.clone());
        }
        let len = method.packed_len(&conv);
        let Some(floats) = b.values.floats(weights) else {
            let kernel =
                PackConv { weights: b.dense(weights)?, shape: ConvShape { batch: Dim::ONE, ..shape.clone() }, method };
            return b.add(Kernel::from(kernel), F32, &[len.into()]);
        };
        let mut packed = fallible::zeros(len)?;
        method.pack(&conv, &floats, &mut packed).map_err(|fault| Error::limit(fault.to_string()))?;
        let packed = if method.is_in_bf16(shape) { narrowed(b, &packed)? } else { b.vector(packed) };
        b.name_after(&packed, weights);
        self.0.insert(key, packed.clone());
        Ok(packed)
    }
}

/// Packed floats as a constant of pairs of `bf16`.
pub fn narrowed(b: &mut Builder, panels: &[f32]) -> Result<Tensor> {
    let mut words = fallible::zeros(panels.len() / 2)?;
    bf16::narrow(panels, &mut words);
    Ok(b.vector(words))
}

impl Epilogue {
    /// The same with dense operands and a residual that lies channels-last, after copies if need be.
    pub fn for_conv(&self, b: &mut Builder) -> Result<Self> {
        let residual = self.residual.as_ref().map(|residual| residual.permuted(&channels_last(residual.rank())));
        Self { residual, ..self.clone() }.for_matmul(b)
    }
}
