//! Regions: element-wise formulas, fused into as few passes over memory as can be, and cut into vector loops.

mod constants;
mod fuse;
mod integers;
mod quantization;
mod stages;
mod tables;

pub use constants::SharedFormulas;
pub use fuse::{fuse_maps, unroll_short_reductions};
pub use quantization::{Quantization, fold_byte_scales};
use sofie_base::packing::MOST_REGION_VALUES;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::{Expr, Op};
use sofie_core::ir::{Map, Program, Tensor};
use sofie_core::{Dim, Result, records};
pub use stages::{Stage, StageKind, runs_on_vectors};
pub use tables::{ByteTable, tabulate_bytes};

use super::kernels::{Kernel, Properties};
use crate::Options;

records! {
    /// A map as stages. Its inputs have any strides.
    pub struct Region {
        inputs: Vec<Tensor>,
        stages: Vec<Stage>,
    }
}

impl Properties for Region {
    fn label(&self) -> String {
        "map".into()
    }

    fn flops(&self, outputs: &[Tensor]) -> Dim {
        let operations = self.stages.iter().flat_map(|stage| stage.expr.ops());
        outputs[0].count() * operations.filter(|(op, _)| !op.operands().is_empty()).count()
    }

    /// The compiler keeps a loop of single elements off vectors if it reads the memory that it writes.
    fn in_place(&self) -> Vec<&Tensor> {
        let last = &self.stages[self.stages.len() - 1];
        let may_overwrite = |input: &usize| last.kind == StageKind::Lanes || !last.operands.contains(input);
        (0..self.inputs.len()).filter(may_overwrite).map(|input| &self.inputs[input]).collect()
    }
}

/// Makes a region of each map that is not a copy.
pub fn compile_regions(program: &mut Program, options: &Options) -> Result<()> {
    let shared = if options.optimize { SharedFormulas::of(program) } else { SharedFormulas::default() };
    program.rewrite(|b, node| {
        match node.get::<Map>().filter(|map| !map.expr.is_identity()) {
            Some(map) => {
                let floats = if options.optimize { integers::with_integers_as_floats(b, map)? } else { None };
                let map = floats.as_ref().unwrap_or(map);
                let map = shared.with_constants_as_inputs(b, map, &node.outputs[0].shape);
                add_region(b, map, &node.outputs[0])?;
            }
            None => b.push(node),
        }
        Ok(())
    })
}

/// A formula with more operations than a region has values becomes several.
fn add_region(b: &mut Builder, mut map: Map, output: &Tensor) -> Result<()> {
    while map.expr.ops().len() > MOST_REGION_VALUES {
        let is_operation = |&at: &usize| !map.expr.op(at).operands().is_empty();
        let size = |at: &usize| map.expr.part(*at, |_| false).0.ops().len();
        let candidates = (0..map.expr.root()).filter(is_operation).filter(|at| size(at) <= MOST_REGION_VALUES);
        let cut = candidates.max_by_key(size).expect("an operation has at most three operands");
        let between = b.fresh_in(map.expr.ops()[cut].1, &output.shape, &output.axis_order())?;
        let (first, rest) = split(&map, cut, &between);
        add_region(b, first, &between)?;
        map = rest;
    }
    map.inputs.truncate(map.expr.arity());
    let stages = stages::stages(&map.expr, map.inputs.len());
    b.add_into(Kernel::from(Region { inputs: map.inputs, stages }), vec![output.clone()]);
    Ok(())
}

/// The map that gives the result of the operation at `cut`, and the one that goes on from that result in `between`.
fn split(map: &Map, cut: usize, between: &Tensor) -> (Map, Map) {
    let with_inputs = |(expr, positions): (Expr, Vec<usize>)| {
        let input = |at: usize| if let Op::Input(input) = map.expr.op(at) { &map.inputs[input] } else { between };
        Map { expr, inputs: positions.into_iter().map(input).cloned().collect() }
    };
    (with_inputs(map.expr.part(cut, |_| false)), with_inputs(map.expr.part(map.expr.root(), |at| at == cut)))
}
