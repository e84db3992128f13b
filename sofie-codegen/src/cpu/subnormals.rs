//! Replaces the subnormal weights of a layer by zeros.
//!
//! Weight decay leaves them in the channels that training has switched off, and some processors take a hundred times
//! as long to multiply by one.

use sofie_base::ElementType::F32;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Program, Tensor};
use sofie_core::{Result, fallible};

use super::fused::{FusedConv, FusedMatMul};
use crate::{Options, Storage};

/// How many elements of a constant are looked at to find out whether it has enough subnormals to matter.
const SAMPLES: usize = 2048;
/// Beside a weight of this magnitude, a subnormal one is far below the rounding error.
const ORDINARY: f32 = 1e-18;

pub fn flush_subnormal_weights(program: &mut Program, options: &Options) -> Result<()> {
    // What is generated for a file of weights must not depend on their values.
    if options.weights == Storage::File {
        return Ok(());
    }
    program.rewrite(|b, mut node| {
        if let Some(FusedMatMul { matmul, epilogue }) = node.get_mut() {
            let operands = [&mut matmul.a.values, &mut matmul.b.values];
            operands.into_iter().chain(&mut epilogue.bias).try_for_each(|x| flush(b, x))?;
        } else if let Some(FusedConv { conv, epilogue, .. }) = node.get_mut() {
            [&mut conv.weights.values].into_iter().chain(&mut epilogue.bias).try_for_each(|x| flush(b, x))?;
        }
        b.push(node);
        Ok(())
    })
}

fn flush(b: &mut Builder, x: &mut Tensor) -> Result<()> {
    // A constant that other nodes read too would be stored twice.
    if x.ty != F32 || b.reads(x) > 0 {
        return Ok(());
    }
    let Some((floats, _)) = b.values.backing::<f32>(x) else { return Ok(()) };
    let samples = || floats.iter().step_by((floats.len() / SAMPLES) | 1);
    if !samples().any(|float| float.is_subnormal()) || !samples().any(|float| float.abs() >= ORDINARY) {
        return Ok(());
    }
    let mut flushed = fallible::zeros(floats.len())?;
    for (to, &float) in flushed.iter_mut().zip(floats.iter()) {
        *to = if float.is_subnormal() { 0.0 } else { float };
    }
    let flushed = b.vector(flushed);
    b.name_after(&flushed, x);
    x.value = flushed.value;
    Ok(())
}
