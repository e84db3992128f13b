//! An element-wise expression on vectors, as a type that implements `kernels::Lanes`.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use sofie_base::ElementType::{self, Bool, F32, I8, U8};
use sofie_core::ir::expr::{Binary, Expr, Op, Scalar, Unary};

use super::scalar::{function_name, literal};
use super::tokens::{array, ident, number};
use crate::cpu::region::Quantization;

/// The type `name` for `expr`, which runs on vectors. Each input of `expr` is one operation, in their order.
pub fn definition(name: &Ident, expr: &Expr) -> TokenStream {
    let mut body = TokenStream::new();
    let is_needed = needed(expr);
    for at in (0..expr.root()).filter(|&at| is_needed[at] && !expr.op(at).operands().is_empty()) {
        let (variable, value) = (operand(expr, at), value(expr, at));
        body.extend(quote!(let #variable = #value;));
    }
    let result = value(expr, expr.root());
    body.extend(if expr.ty() == Bool { as_number(&result) } else { result });
    let types: Vec<ElementType> =
        expr.ops().iter().filter(|(op, _)| matches!(op, Op::Input(_))).map(|&(_, ty)| ty).collect();
    let has_bytes = types.iter().chain([&expr.ty()]).any(|&ty| ty != F32);
    let stored_types = has_bytes.then(|| {
        let (count, operands, result) = (number(types.len()), array(types.iter().copied().map(stored)), stored(expr.ty()));
        quote!(const OPERANDS: [kernels::region::Stored; #count] = #operands; const RESULT: kernels::region::Stored = #result;)
    });
    let (arity, inputs) = (number(expr.arity()), (0..expr.arity()).map(|input| format_ident!("x{input}")));
    quote! {
        struct #name;
        impl Lanes<#arity> for #name {
            #stored_types
            #[inline(always)]
            fn apply<S: Simd>(s: S, [#(#inputs),*]: [S::F32; #arity]) -> S::F32 { #body }
        }
    }
}

/// Which operations get a variable. Those inside a quantisation do not, unless something else reads them.
fn needed(expr: &Expr) -> Vec<bool> {
    let mut is_needed = vec![false; expr.ops().len()];
    is_needed[expr.root()] = true;
    for at in (0..=expr.root()).rev() {
        let operands = Quantization::at(expr, at).map_or_else(|| expr.op(at).operands(), |found| vec![found.x]);
        for operand in operands {
            is_needed[operand] |= is_needed[at];
        }
    }
    is_needed
}

/// The same result as that of the single operations, in about half the instructions.
fn quantized(expr: &Expr, &Quantization { x, zero_point, bounds }: &Quantization) -> TokenStream {
    let (x, [zero_point, low, high]) =
        (operand(expr, x), [zero_point, bounds[0], bounds[1]].map(|value| literal(Scalar::from(value), F32)));
    quote!(kernels::math::to_byte(s, #x, #zero_point, [#low, #high]))
}

/// How later operations name the result of the one at `at`. A `bool` is a mask, and a byte is a float.
fn operand(expr: &Expr, at: usize) -> TokenStream {
    let number = match expr.op(at) {
        Op::Input(input) => format_ident!("x{input}").into_token_stream(),
        Op::Const(value) => {
            let value = literal(value, F32);
            quote!(s.splat(#value))
        }
        _ => return format_ident!("v{at}").into_token_stream(),
    };
    if expr.ops()[at].1 == Bool { quote!(s.lt(s.zero(), #number)) } else { number }
}

fn stored(ty: ElementType) -> TokenStream {
    match ty {
        Bool | U8 => quote!(kernels::region::Stored::U8),
        I8 => quote!(kernels::region::Stored::I8),
        _ => quote!(kernels::region::Stored::F32),
    }
}

/// 1 where the mask is set, and else 0.
fn as_number(mask: &TokenStream) -> TokenStream {
    quote!(s.select(#mask, s.splat(1.0), s.zero()))
}

fn value(expr: &Expr, at: usize) -> TokenStream {
    if let Some(quantization) = Quantization::at(expr, at) {
        return quantized(expr, &quantization);
    }
    let (op, ty) = expr.ops()[at];
    let operands: Vec<TokenStream> = op.operands().into_iter().map(|at| operand(expr, at)).collect();
    match op {
        Op::Input(_) | Op::Const(_) => operand(expr, at),
        Op::Unary(..) if ty == Bool => quote!(s.mask_not(#(#operands)*)),
        Op::Unary(op, _) => {
            let function = function_name(op);
            if op < Unary::Exp {
                quote!(s.#function(#(#operands)*))
            } else {
                quote!(kernels::math::#function(s, #(#operands)*))
            }
        }
        Op::Binary(op, a, b) => binary(expr, op, [a, b]),
        Op::Select(..) => quote!(s.select(#(#operands),*)),
        Op::Cast(a) | Op::Saturate(a) => match (expr.ops()[a].1, ty) {
            (Bool, _) => as_number(&operands[0]),
            (F32, U8) => quote!(kernels::math::to_unsigned(s, #(#operands)*)),
            (F32, _) => quote!(kernels::math::to_signed(s, #(#operands)*)),
            _ => operands[0].clone(),
        },
    }
}

fn binary(expr: &Expr, op: Binary, [a, b]: [usize; 2]) -> TokenStream {
    let (x, y, method) = (operand(expr, a), operand(expr, b), method(op));
    let is_number = |at: usize| expr.constant(at).is_some_and(|value| !value.is_nan());
    if let (Binary::Div, Some(divisor)) = (op, expr.constant(b))
        && (1e-6..1e6).contains(&divisor.abs())
    {
        let divisor = literal(Scalar::from(divisor), F32);
        return quote!(kernels::math::div_by(s, #x, #divisor));
    }
    match op {
        // The vector instructions keep a NaN only in their second operand.
        Binary::Min | Binary::Max if is_number(b) => quote!(s.#method(#y, #x)),
        Binary::Min | Binary::Max if !is_number(a) => quote!(s.select(s.eq(#x, #x), s.#method(#x, #y), #x)),
        _ => quote!(s.#method(#x, #y)),
    }
}

fn method(op: Binary) -> Ident {
    match op {
        Binary::And => ident("mask_and"),
        Binary::Or => ident("mask_or"),
        Binary::Less => ident("lt"),
        Binary::AtMost => ident("le"),
        Binary::Equal => ident("eq"),
        _ => function_name(op),
    }
}
