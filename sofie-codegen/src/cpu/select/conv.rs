//! The kernels for convolutions and pools.

use sofie_base::ElementType::{F32, I8};
use sofie_base::packing::conv::int8;
use sofie_base::packing::int8::Byte;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Conv, Pool, Precision, Tensor};
use sofie_core::{Dim, Result, fallible};

use super::quantized::zero_along;
use super::{Selector, no_memory};
use crate::cpu::conv::{ConvShape, Method, SlidingAxis};
use crate::cpu::fused::{Epilogue, FusedConv};
use crate::cpu::kernels::{ConvStage, FastConv, Int8Conv, Kernel, OverlapAdd, PlainConv};
use crate::cpu::layout::{channels_last, pools_planes};

impl Selector<'_> {
    pub(super) fn conv(&mut self, b: &mut Builder, fused: &FusedConv, output: &Tensor) -> Result<()> {
        let (x, weights, order) = (&fused.conv.x.values, &fused.conv.weights.values, channels_last(output.rank()));
        let Some(shape) = ConvShape::of(fused, output) else { return plain(b, fused, output) };
        if fused.conv.precision == Precision::Int8 {
            return self.dynamic_int8_conv(b, fused, shape, output);
        }
        if fused.conv.x.quantization.is_some() {
            let pack = if weights.ty == I8 { pack_int8::<i8> } else { pack_int8::<u8> };
            let packed = pack(b, &fused.conv, &shape).ok_or_else(no_memory)?;
            let stage = ConvStage { packed, shape, epilogue: fused.epilogue.for_conv(b)? };
            let kernel = Int8Conv { x: b.dense_in(x, &order)?, zero: zero_along(&fused.conv.x, &[]), stage };
            return Kernel::from(kernel).write_in(b, output, &order);
        }
        if output.ty == F32 && shape.transposed && (shape.channels, shape.filters) == (1, 1) {
            let weights = Some(b.dense(&weights.moved(0, weights.rank() - 1))?);
            let kernel = OverlapAdd { x: b.dense_in(x, &order)?, weights, shape };
            return write_then(b, kernel.into(), &fused.epilogue, output);
        }
        let method = match output.ty {
            F32 => fused.method.or_else(|| self.methods.choose(&shape, b.values.is_constant(weights))),
            _ => None,
        };
        let Some(method) = method else { return plain(b, fused, output) };
        let packed = self.conv_weights.pack(b, weights, &shape, method)?;
        let mut stage = ConvStage { packed, shape, epilogue: fused.epilogue.for_conv(b)? };
        let rest =
            Epilogue { activation: stage.epilogue.activation.take_if(|_| !method.activates()), ..Epilogue::default() };
        let channels_first = matches!(method, Method::Paired { .. }) && x.is_dense() && !x.permuted(&order).is_dense();
        let x = if channels_first { x.clone() } else { b.dense_in(x, &order)? };
        write_then(b, FastConv { x, stage, method, channels_first }.into(), &rest, output)
    }
}

pub(super) fn pack_int8<T: Byte>(b: &mut Builder, conv: &Conv, shape: &ConvShape) -> Option<Tensor> {
    let (weights, shape) = (&conv.weights.values, shape.estimate());
    let elements = b.values.elements::<T>(&weights.permuted(&channels_last(weights.rank())))?;
    let mut packed = fallible::zeros(int8::packed_len(&shape)).ok()?;
    int8::pack(&shape, &elements, &b.values.elements::<T>(&zero_along(&conv.weights, &[0]))?, &mut packed).ok()?;
    let packed = b.vector(packed);
    b.name_after(&packed, weights);
    Some(packed)
}

fn plain(b: &mut Builder, FusedConv { conv, epilogue, .. }: &FusedConv, output: &Tensor) -> Result<()> {
    let (x, weights, geometry, order) =
        (&conv.x.values, &conv.weights.values, &conv.geometry, channels_last(output.rank()));
    let grouped = weights.unflattened(0, &[geometry.groups.into(), weights.shape[0].div_floor(geometry.groups)]);
    let (grouped, [under, positions]) =
        if geometry.transposed { (grouped.swapped(1, 2), [output, x]) } else { (grouped, [x, output]) };
    let kernel = PlainConv {
        x: b.dense_in(x, &order)?,
        weights: b.dense(&grouped.permuted(&(3..grouped.rank()).chain(0..3).collect::<Vec<_>>()))?,
        axes: SlidingAxis::all(&geometry.windows, &under.shape[2..], &positions.shape[2..]),
        transposed: geometry.transposed,
    };
    write_then(b, kernel.into(), epilogue, output)
}

/// Adds a kernel that writes channels-last, and a map for as much of an epilogue as it cannot apply itself.
fn write_then(b: &mut Builder, kernel: Kernel, epilogue: &Epilogue, output: &Tensor) -> Result<()> {
    let y = b.fresh_in(output.ty, &output.shape, &channels_last(output.rank()))?;
    b.add_into(kernel, vec![y.clone()]);
    let y = epilogue.apply(b, &y, 1)?;
    b.assign(output, &y);
    Ok(())
}

pub(super) fn pool(b: &mut Builder, pool: Pool, output: &Tensor) -> Result<()> {
    if pools_planes(&pool) {
        let planes = |x: &Tensor| [&[&x.shape[0] * &x.shape[1], Dim::ONE], &x.shape[2..]].concat();
        let x = b.reshape(&pool.x, &planes(&pool.x))?;
        let y = b.add(Kernel::from(Pool { x, ..pool }), F32, &planes(output))?;
        let y = b.reshape(&y, &output.shape)?;
        b.assign(output, &y);
        return Ok(());
    }
    let order = channels_last(output.rank());
    Kernel::from(Pool { x: b.dense_in(&pool.x, &order)?, ..pool }).write_in(b, output, &order)
}
