//! The kernels for layers in int8 that find the scales of their input at run time.

use sofie_base::ElementType::{F32, I8, I32, U8};
use sofie_base::packing::dynamic_int8::{block_len, pack, packed_len};
use sofie_base::packing::int8::GROUP;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Conv, Operand, Tensor};
use sofie_core::{Dim, Result, fallible};

use super::conv::pack_int8;
use super::{Packing, Selector, no_memory};
use crate::cpu::conv::ConvShape;
use crate::cpu::fused::{Epilogue, FusedConv, FusedMatMul};
use crate::cpu::kernels::{
    ConvStage, DynamicInt8Conv, DynamicInt8Gemm, Kernel, PlainInt8MatMul, QuantizeRows, QuantizedRows,
};
use crate::cpu::layout::channels_last;

impl Selector<'_> {
    pub(super) fn dynamic_int8_matmul(&mut self, b: &mut Builder, fused: &FusedMatMul, output: &Tensor) -> Result<()> {
        let (a, weights) = (&fused.matmul.a.values, &fused.matmul.b.values);
        let [k, n] = [0, 1].map(|axis| weights.shape[axis].to_usize().unwrap_or(0));
        // Padding and totals would add more than an eighth to the weights.
        if self.options.compact && packed_len(k, n) * GROUP > k * n + k * n / 8 {
            let [b_transposed, scales] = b.quantized_weights(&weights.transposed())?;
            let kernel = PlainInt8MatMul { a: b.dense(a)?, b_transposed, scales };
            let y = b.add(Kernel::from(kernel), F32, &output.shape)?;
            let y = fused.epilogue.apply(b, &y, 1)?;
            b.assign(output, &y);
            return Ok(());
        }
        let packed = self.packed(b, Packing::DynamicInt8, vec![weights.clone()], |b| {
            let mut packed = fallible::zeros(packed_len(k, n)).ok()?;
            pack(k, n, &b.values.floats(&weights.transposed())?, &mut packed).ok()?;
            Some(b.vector(packed))
        });
        // On a microcontroller it is the arithmetic that takes the time, and a second row would double that.
        let refined = !self.options.compact && !a.shape[0].is_at_least(2);
        let (a, epilogue) = (self.quantized_rows(b, a, block_len(k).into(), refined)?, fused.epilogue.for_matmul(b)?);
        let kernel = DynamicInt8Gemm { a, depth: k.into(), packed: packed.ok_or_else(no_memory)?, epilogue };
        b.add_into(Kernel::from(kernel), vec![output.clone()]);
        Ok(())
    }

    pub(super) fn dynamic_int8_conv(
        &mut self,
        b: &mut Builder,
        FusedConv { conv, epilogue, .. }: &FusedConv,
        shape: ConvShape,
        output: &Tensor,
    ) -> Result<()> {
        let (order, last) = (channels_last(output.rank()), output.rank() - 1);
        let [bytes, scales] = b.quantized_weights(&conv.weights.values.permuted(&order))?;
        let bytes = bytes.moved(last, 1);
        let weights = Operand::with_zero(bytes.clone(), b.filled(I8, &bytes.shape, 0));
        let packed = pack_int8::<i8>(b, &Conv { weights, ..conv.clone() }, &shape).ok_or_else(no_memory)?;
        let images = b.flatten(&conv.x.values.permuted(&order), 1..last + 1)?;
        let x = self.quantized_rows(b, &images, images.shape[1].max(1), false)?;
        let epilogue = Epilogue { scales: Some(scales), ..epilogue.for_conv(b)? };
        Kernel::from(DynamicInt8Conv { x, stage: ConvStage { packed, shape, epilogue } }).write_in(b, output, &order)
    }

    fn quantized_rows(&mut self, b: &mut Builder, x: &Tensor, block: Dim, refined: bool) -> Result<QuantizedRows> {
        let key = (x.clone(), block.clone(), refined);
        // What another block has computed is out of reach.
        if let Some(rows) = self.quantized.get(&key).filter(|rows| b.producer(&rows.bytes).is_some()) {
            return Ok(rows.clone());
        }
        let (rows, len) = (if refined { x.shape[0].max(2) } else { x.shape[0].clone() }, &x.shape[1]);
        let each = [if block == len.max(1) { Dim::ONE } else { len.div_ceil(&block) }, rows.clone()];
        let bytes = b.fresh(U8, &[rows.clone(), len.div_ceil(GROUP) * GROUP])?;
        let (zeros, scales) = (b.fresh(I32, &each)?, b.fresh(F32, &each)?);
        let kernel = QuantizeRows { x: b.dense(x)?, block, refined };
        b.add_into(Kernel::from(kernel), vec![bytes.clone(), zeros.clone(), scales.clone()]);
        let rows = QuantizedRows { bytes, zeros, scales, refined };
        self.quantized.insert(key, rows.clone());
        Ok(rows)
    }
}
