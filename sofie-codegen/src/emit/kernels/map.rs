//! The steps that visit each element once: copies, tables and regions.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_base::ElementType::F32;
use sofie_core::Dim;
use sofie_core::ir::expr::Op;
use sofie_core::ir::{Tensor, merge_axes};

use crate::cpu::region::{ByteTable, Region, Stage, StageKind};
use crate::emit::step::Body;
use crate::emit::tokens::{array, number, option, variant};

/// From about this many elements on, a copy may use threads.
const LARGE_COPY: i64 = 1 << 16;
/// From about this many elements on, a loop of single elements repays being compiled for each instruction set.
const LARGE_MAP: i64 = 2048;

/// The inputs and the output, with as few axes as can be, in the order of the output's memory.
fn simplified(inputs: &[Tensor], y: &Tensor) -> (Vec<Tensor>, Tensor) {
    let order = y.axis_order();
    let in_order = |x: &Tensor| Tensor { shape: y.shape.clone(), ..x.clone() }.permuted(&order);
    let mut all: Vec<Tensor> = [y].into_iter().chain(inputs).map(in_order).collect();
    merge_axes(&mut all);
    let y = all.remove(0);
    (all, y)
}

/// The axis to take the rows of a tile from, if the last two axes would make tiles too small to repay their setup.
fn longer_rows(shape: &[Dim]) -> Option<usize> {
    let [outer @ .., rows, width] = shape else { return None };
    let is_small = rows.is_at_most(3) && width.is_at_least(8) && width.is_at_most(64);
    outer.iter().rposition(|size| size.estimate() >= 8).filter(|_| is_small)
}

impl Body<'_, '_> {
    pub fn copy(&mut self, x: &Tensor, y: &Tensor) -> TokenStream {
        let (inputs, y) = simplified(std::slice::from_ref(x), y);
        let x = &inputs[0];
        if y.is_empty() {
            return TokenStream::new();
        }
        if x.is_dense() && y.is_dense() && y.offset.is(0) && y.count().estimate() < LARGE_COPY {
            let x = self.dense(x);
            return quote!(y0[..#x.len()].copy_from_slice(#x););
        }
        let (shape, x) = (self.sizes(&y.shape), self.strided(x));
        let (offset, strides) = (self.offset(y.value, &y.offset), self.strides(&y.strides));
        quote!(kernels::copy(cx.cpu, &#shape, #x, y0, #offset, &#strides);)
    }

    pub(super) fn byte_table(&mut self, ByteTable { x, table }: &ByteTable) -> TokenStream {
        let (x, table) = (self.dense(x), self.dense(table));
        quote!(kernels::int8::translate(cx.cpu, #x, #table, y0))
    }

    pub(super) fn region(&mut self, Region { inputs, stages }: &Region, y: &Tensor) -> TokenStream {
        let (mut inputs, mut y) = simplified(inputs, y);
        let row_axis = longer_rows(&y.shape);
        for x in inputs.iter_mut().chain([&mut y]) {
            *x = row_axis.map_or(x.clone(), |axis| x.swapped(axis, x.rank() - 2));
        }
        let is_large = y.count().estimate() >= LARGE_MAP;
        let stages = array(stages.iter().map(|stage| self.region_stage(stage, is_large)));
        let shape = self.sizes(&y.shape);
        let operands = array(inputs.iter().map(|x| {
            let strided = (!self.is_reused(x)).then(|| self.strided(x));
            option(strided.map(|x| quote!(Operand::new(#x))))
        }));
        match row_axis.map(number) {
            Some(axis) => {
                quote!(kernels::region::run_along(cx.cpu, const { &#stages }, (&#shape, #axis), &#operands, y0)?)
            }
            None => quote!(kernels::region::run(cx.cpu, const { &#stages }, &#shape, &#operands, y0)?),
        }
    }

    fn region_stage(&mut self, Stage { kind, expr, operands }: &Stage, is_large: bool) -> TokenStream {
        expr.ops().iter().for_each(|&(_, ty)| self.emitter.uses_type(ty));
        let (arity, operands) = (number(operands.len()), array(operands.iter().copied().map(number)));
        let constructor = if is_large { quote!(scalars) } else { quote!(few_scalars) };
        match (kind, expr.op(expr.root())) {
            (StageKind::Library, Op::Unary(function, _)) => {
                let function = variant(function);
                quote!(Stage::#constructor::<kernels::math::double::#function>(&#operands))
            }
            (StageKind::Library, _) if expr.ty() == F32 => quote!(Stage::f16_to_f32(&#operands)),
            (StageKind::Library, _) => quote!(Stage::f32_to_f16(&#operands)),
            (StageKind::Lanes, _) => {
                let formula = self.emitter.formula(*kind, expr);
                quote!(Stage::lanes::<#formula, #arity>(&#operands))
            }
            (StageKind::Scalars, _) => {
                let formula = self.emitter.formula(*kind, expr);
                quote!(Stage::#constructor::<#formula>(&#operands))
            }
        }
    }
}
