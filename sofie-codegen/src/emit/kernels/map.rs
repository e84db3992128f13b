//! The steps that visit each element once: copies and maps.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_core::ir::{Map, Tensor, merge_axes};

use crate::cpu::runs_on_vectors;
use crate::emit::scalar;
use crate::emit::step::Body;
use crate::emit::tokens::{array, number, option};

/// From about this many elements on, a copy may use threads.
const LARGE_COPY: i64 = 1 << 16;
/// From about this many elements on, a map repays being compiled for each instruction set.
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

    pub(super) fn map(&mut self, Map { expr, inputs }: &Map, y: &Tensor) -> TokenStream {
        let (inputs, y) = simplified(&inputs[..expr.arity()], y);
        let shape = self.sizes(&y.shape);
        let operands: Vec<_> = inputs.iter().map(|x| (!self.is_reused(x)).then(|| self.strided(x))).collect();
        if runs_on_vectors(expr) {
            let (lanes, arity) = (self.emitter.lanes(expr), number(inputs.len()));
            let operands = array(operands.into_iter().map(option));
            return quote!(kernels::map::<#lanes, #arity>(cx.cpu, &#shape, #operands, y0));
        }
        expr.ops().iter().for_each(|&(_, ty)| self.emitter.uses_type(ty));
        let (mut rows, mut elements) = (TokenStream::new(), Vec::new());
        for (input, operand) in inputs.iter().zip(operands) {
            let Some(x) = operand else {
                elements.push(quote!(*y));
                continue;
            };
            let (row, element) = match input.strides.last().map_or(Some(0), |stride| stride.fixed()) {
                Some(0) => (quote!(row.first(#x)), quote!(#x)),
                Some(1) => (quote!(row.all(#x)), quote!(#x[i])),
                _ => (quote!(row.each(#x)), quote!(#x(i))),
            };
            rows.extend(quote!(let #x = #row;));
            elements.push(element);
        }
        let [statements, result] = scalar::statements(expr, &elements);
        let fill =
            quote!(|row, y| { #rows for (i, y) in y.iter_mut().enumerate() { #statements *y = #result; } Ok(()) });
        match y.count().estimate() {
            ..LARGE_MAP => quote!(reference::map::rows(&#shape, y0, #fill)?),
            _ => quote!(kernels::map_rows(cx.cpu, &#shape, y0, #[inline(always)] #fill)?),
        }
    }
}
