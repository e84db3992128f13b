//! The kernels for matmuls of floats and of wide integers, and for embeddings that share their weights.

use sofie_base::ElementType::{Bf16, F32, F64, I32};
use sofie_base::packing::bf16;
use sofie_base::packing::gemm::{self, PANEL};
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Gather, Precision, Tensor};
use sofie_core::{Result, fallible};

use super::{Packing, Selector, no_memory, packed_floats, with_dense_operands};
use crate::cpu::conv::narrowed;
use crate::cpu::fused::{Epilogue, FusedMatMul};
use crate::cpu::kernels::{BatchedGemm, GatherColumns, Gemm, Kernel, PlainMatMul, TypedGemm};

impl Selector<'_> {
    pub(super) fn matmul(&mut self, b: &mut Builder, fused: &FusedMatMul, output: &Tensor) -> Result<()> {
        let FusedMatMul { matmul, epilogue } = fused;
        if matmul.a.quantization.is_some() {
            return self.int8_matmul(b, fused, output);
        }
        if matmul.precision == Precision::Int8 {
            return self.dynamic_int8_matmul(b, fused, output);
        }
        let has_pairs = matches!(matmul.b.values.fixed_shape().as_deref(), Some(&[k, n]) if bf16::suits(k, n));
        if has_pairs && (matmul.precision == Precision::Bf16 || matmul.b.values.ty == Bf16) {
            let packed = self.bf16_panels(b, &matmul.b.values).ok_or_else(no_memory)?;
            let (a, precision, epilogue) = (matmul.a.values.clone(), matmul.precision, epilogue.for_matmul(b)?);
            b.add_into(Kernel::from(Gemm { a, packed, precision, epilogue }), vec![output.clone()]);
            return Ok(());
        }
        if matmul.b.values.ty != matmul.accumulator {
            return self.weight_only_matmul(b, fused, output);
        }
        let (a, right) = (matmul.a.values.clone(), &matmul.b.values);
        let wastes_memory = self.options.compact && b.values.is_constant(right) && is_padded(right);
        // Few columns would leave lanes idle, so the transposed product has the constant on the right, in panels.
        let has_few_columns = output.ty == F32 && output.rank() == 2 && output.shape[1].is_at_most(PANEL / 2);
        if has_few_columns
            && !self.options.compact
            && !a.shape[0].is_at_most(PANEL)
            && let Some(packed) = self.panels(b, &a.transposed())
        {
            let kernel =
                Gemm { a: right.transposed(), packed, precision: Precision::Full, epilogue: Epilogue::default() };
            let y = b.add(Kernel::from(kernel), F32, &output.transposed().shape)?;
            let y = epilogue.apply(b, &y.transposed(), 1)?;
            b.assign(output, &y);
            return Ok(());
        }
        if output.ty == F32 && !wastes_memory {
            let epilogue = epilogue.for_matmul(b)?;
            let kernel: Kernel = match self.panels(b, right) {
                Some(packed) => Gemm { a, packed, precision: Precision::Full, epilogue }.into(),
                None => BatchedGemm { a, b: right.clone(), epilogue }.into(),
            };
            b.add_into(kernel, vec![output.clone()]);
            return Ok(());
        }
        let kernel: Kernel = match output.ty {
            F64 | I32 if b.values.is_constant(right) && right.rank() == 2 => TypedGemm { a, b: b.dense(right)? }.into(),
            F64 | I32 => TypedGemm { a, b: right.clone() }.into(),
            _ => PlainMatMul { a: b.dense(&a)?, b_transposed: b.dense(&right.transposed())? }.into(),
        };
        let y = b.add(kernel, output.ty, &output.shape)?;
        let y = epilogue.apply(b, &y, y.rank() - 1)?;
        b.assign(output, &y);
        Ok(())
    }

    /// Whether it names columns of a matrix that a matmul has in panels.
    pub(super) fn is_tied(&self, gather: &Gather) -> bool {
        gather.axis == 0 && gather.x.rank() == 2 && self.matrices.contains(&gather.x.transposed())
    }

    pub(super) fn tied_gather(&mut self, b: &mut Builder, gather: &Gather, output: &Tensor) -> Result<()> {
        let weights = gather.x.transposed();
        let packed = self.panels(b, &weights).ok_or_else(no_memory)?;
        let kernel = GatherColumns { packed, shape: weights.shape, indices: gather.indices.clone() };
        with_dense_operands(b, kernel, std::slice::from_ref(output))
    }

    /// A constant matrix of `f32` or `bf16`, in panels of `bf16`.
    fn bf16_panels(&mut self, b: &mut Builder, weights: &Tensor) -> Option<Tensor> {
        let &[k, n] = weights.fixed_shape()?.as_slice() else { return None };
        self.packed(b, Packing::Bf16, vec![weights.clone()], |b| {
            let mut panels = fallible::zeros(gemm::packed_len(k, n)).ok()?;
            if let Some((halves, layout)) = b.values.backing::<u16>(weights) {
                let mut floats = fallible::zeros(halves.len()).ok()?;
                floats
                    .iter_mut()
                    .zip(&*halves)
                    .for_each(|(float, &half)| *float = f32::from_bits(u32::from(half) << 16));
                gemm::pack(k, n, layout.over(&floats), &mut panels);
            } else {
                let (floats, layout) = b.values.backing::<f32>(weights)?;
                gemm::pack(k, n, layout.over(&floats), &mut panels);
            }
            narrowed(b, &panels).ok()
        })
    }

    /// A constant matrix in panels.
    pub(super) fn panels(&mut self, b: &mut Builder, weights: &Tensor) -> Option<Tensor> {
        let &[k, n] = weights.fixed_shape()?.as_slice() else { return None };
        if !self.options.optimize || !b.values.is_constant(weights) {
            return None;
        }
        self.packed(b, Packing::Panels, vec![weights.clone()], |b| {
            packed_floats(b, gemm::packed_len(k, n), |b, panels| {
                let (data, layout) = b.values.backing::<f32>(weights)?;
                gemm::pack(k, n, layout.over(&data), panels);
                Some(())
            })
        })
    }
}

/// Whether a matrix would be larger in panels.
fn is_padded(weights: &Tensor) -> bool {
    matches!(weights.fixed_shape().as_deref(), Some(&[k, n]) if gemm::packed_len(k, n) > k.saturating_mul(n))
}
