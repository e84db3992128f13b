//! Lets the layers that gain by it compute in `bf16` or in int8.
//!
//! A layer only gets a mark, and its kernel does the rounding. The exception is a calibrated convolution, which becomes
//! one of bytes with fixed scales, as a quantiser would write it.

mod calibration;
mod fixed_scales;
mod samples;

use std::collections::{HashMap, HashSet};

pub use calibration::Calibration;
pub use samples::Samples;
use sofie_base::ElementType::{Bf16, F32};

use self::fixed_scales::FixedScales;
use crate::ir::builder::Builder;
use crate::ir::{Gather, Node, Precision, Primitive, Program, Tensor, ValueId, Values};
use crate::{Error, Result};

/// The layers to lower, by their outputs. With a layer come its ranges, if they are known.
type Layers = HashMap<ValueId, Option<Ranges>>;

/// The lowest and the highest values that the samples have given a layer.
#[derive(Clone, Copy, Default)]
struct Ranges {
    input: [f32; 2],
    output: [f32; 2],
}

/// `gains` tells the layers and the gathers from tables for which the precision is worth having.
pub fn lower_precision(
    program: &mut Program,
    precision: Precision,
    samples: &[Samples],
    gains: &dyn Fn(&Values, &Node) -> bool,
) -> Result<()> {
    if !samples.is_empty() && precision != Precision::Int8 {
        return Err(Error::invalid("only int8 is calibrated").with_help("add --precision int8"));
    }
    if precision == Precision::Full {
        return Ok(());
    }
    let mut layers = Layers::new();
    program.body.visit_nodes(&mut |node| {
        if gains(&program.values, node) {
            layers.insert(node.outputs[0].value, None);
        }
    });
    match samples.is_empty() {
        true => lower(program, precision, &layers),
        false => calibration::calibrate(program, layers, samples),
    }
}

fn lower(program: &mut Program, precision: Precision, layers: &Layers) -> Result<()> {
    let (mut fixed, mut tables) = (FixedScales::default(), Tables::of(program, layers));
    program.rewrite(|b, mut node| {
        let layer = node.outputs.first().and_then(|output| layers.get(&output.value));
        let mut replacement = None;
        match (&mut node.primitive, layer) {
            (Primitive::Conv(conv), Some(&Some(ranges))) => {
                replacement = Some(fixed.conv(b, conv, ranges, &node.outputs[0])?)
            }
            (Primitive::Conv(conv), Some(_)) => conv.precision = precision,
            (Primitive::MatMul(matmul), Some(_)) => matmul.precision = precision,
            (Primitive::Attention(attention), Some(_)) => attention.precision = precision,
            (Primitive::Gather(gather), Some(_)) => replacement = tables.gather(b, gather, precision)?,
            (Primitive::Map(map), _) => fixed.share_bytes(b, map)?,
            _ => {}
        }
        match replacement {
            Some(y) => b.assign(&node.outputs[0], &y),
            None => b.push(node),
        }
        Ok(())
    })
}

/// Embedding tables at the lower precision.
struct Tables {
    /// The constants that stay as they are for another reader, so that a copy would only add to the weights.
    kept: HashSet<ValueId>,
    /// The values of each table, and for int8 the scale of each row.
    narrowed: HashMap<Tensor, Vec<Tensor>>,
}

impl Tables {
    fn of(program: &Program, layers: &Layers) -> Self {
        let mut kept = HashSet::new();
        program.body.visit_nodes(&mut |node| {
            if !node.outputs.first().is_some_and(|output| layers.contains_key(&output.value)) {
                kept.extend(node.operands().into_iter().map(|x| x.value));
            }
        });
        Self { kept, narrowed: HashMap::new() }
    }

    fn gather(
        &mut self,
        b: &mut Builder,
        Gather { x, indices, .. }: &Gather,
        precision: Precision,
    ) -> Result<Option<Tensor>> {
        if self.kept.contains(&x.value) {
            return Ok(None);
        }
        if !self.narrowed.contains_key(x) {
            let parts = match precision {
                Precision::Int8 => b.quantized_weights(x).map(|[bytes, scales]| vec![bytes, scales.unsqueezed(1)])?,
                _ => vec![b.dense(x).and_then(|rows| b.cast(&rows, Bf16))?],
            };
            if !b.make_constant(&parts[0]) {
                return Ok(None);
            }
            self.narrowed.insert(x.clone(), parts);
        }
        let rows: Vec<Tensor> =
            self.narrowed[x].iter().map(|part| b.gather(part, 0, indices)).collect::<Result<_>>()?;
        b.map_all(&rows, |all| all.get(1).map_or(all[0].cast(F32), |&scale| all[0].cast(F32) * scale)).map(Some)
    }
}
