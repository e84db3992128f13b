//! Element types, literals and expressions on single elements as Rust.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use sofie_base::ElementType::{
    self, Bf16, Bool, Complex64, Complex128, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32,
};
use sofie_core::ir::Category;
use sofie_core::ir::expr::{Binary, Expr, Op, Scalar, Unary};

use super::tokens::{float32, float64, ident, variant};

/// The type of an element for the user. `runtime` is the path of the runtime.
pub fn public_type(ty: ElementType, runtime: &TokenStream) -> TokenStream {
    let (name, variant) = (ident(ty.name()), variant(ty));
    match ty {
        ElementType::String => quote!(String),
        Complex64 => quote!(#runtime::Complex<f32>),
        Complex128 => quote!(#runtime::Complex<f64>),
        F16 | Bf16 => quote!(#runtime::#name),
        _ if ty.widened() != ty => quote!(#runtime::#variant),
        _ => quote!(#name),
    }
}

/// The type of an element in a step.
pub fn stored_type(ty: ElementType) -> TokenStream {
    match ty {
        Bool => quote!(u8),
        ElementType::String => quote!(u32),
        _ => public_type(ty, &quote!(runtime)),
    }
}

/// An expression of the stored type of `ty`.
pub fn literal(value: Scalar, ty: ElementType) -> TokenStream {
    match ty {
        F32 => float32(value.to_f64() as f32),
        F64 => float64(value.to_f64()),
        Complex64 | Complex128 => {
            let re = literal(value, if ty == Complex64 { F32 } else { F64 });
            quote!(runtime::Complex { re: #re, im: 0.0 })
        }
        _ if ty.widened() != ty => converted(literal(value, ty.widened()), ty.widened(), ty, false),
        _ => {
            let (sign, digits) = ((value.to_i128() < 0).then(|| quote!(-)), value.to_i128().unsigned_abs());
            let digits = syn::LitInt::new(&format!("{digits}_{}", stored_type(ty)), Span::call_site());
            quote!(#sign #digits)
        }
    }
}

/// `x`, which is of the type `from`, as the type `to`. A type without arithmetic goes through the one it is computed in.
fn converted(x: TokenStream, from: ElementType, to: ElementType, saturate: bool) -> TokenStream {
    let name = stored_type(to);
    match (from, to) {
        _ if from == to => x,
        _ if from.widened() != from => {
            let wide = if from.is_float() { quote!(#x.to_f32()) } else { quote!(#x.get()) };
            converted(wide, from.widened(), to, saturate)
        }
        (_, Bool) => {
            let zero = literal(0.into(), from);
            quote!(#x != #zero)
        }
        (Bool, _) => converted(quote!(u8::from(#x)), U8, to, saturate),
        (F32, F16 | Bf16) => quote!(#name::from_f32(#x)),
        (_, F16 | Bf16) => quote!(#name::from_f64(#x as f64)),
        _ if to.is_float() && to.widened() != to => quote!(#name::from_f64(#x as f64, #saturate)),
        _ if to.widened() != to => {
            let wide = converted(x, from, to.widened(), saturate);
            quote!(#name::wrapping(#wide))
        }
        (F32 | F64, I32 | I64) => {
            let function = format_ident!("{}_to_{}", from.name(), to.name());
            quote!(runtime::simd::#function(#x))
        }
        (F32 | F64, I8 | U8 | I16 | U16 | U32) => {
            let wide = converted(x, from, if to == U32 { I64 } else { I32 }, saturate);
            quote!(#wide as #name)
        }
        _ => quote!(#x as #name),
    }
}

/// The type `name` that applies `expr` to single elements. Each input of `expr` is one operation, in their order.
pub fn definition(name: &Ident, expr: &Expr) -> TokenStream {
    let (mut types, mut pattern) = (quote!(()), quote!(()));
    for &(op, ty) in expr.ops().iter().rev() {
        if let Op::Input(input) = op {
            let (ty, input) = (stored_type(ty), format_ident!("x{input}"));
            (types, pattern) = (quote!((#ty, #types)), quote!((#input, #pattern)));
        }
    }
    let (result, body) = (stored_type(expr.ty()), body(expr));
    quote! {
        struct #name;
        impl Scalars for #name {
            type Operands = #types;
            type Result = #result;
            #[inline(always)]
            fn apply(#pattern: Self::Operands) -> Result<#result, Fault> { #body }
        }
    }
}

fn body(expr: &Expr) -> TokenStream {
    let name = |at: usize| match expr.ops()[at] {
        (Op::Const(value), Bool) => (value.to_i128() != 0).into_token_stream(),
        (Op::Const(value), ty) => literal(value, ty),
        _ => format_ident!("v{at}").into_token_stream(),
    };
    let type_of = |at: usize| expr.ops()[at].1;
    let mut statements = TokenStream::new();
    for (at, &(op, ty)) in expr.ops().iter().enumerate() {
        let value = match op {
            Op::Const(_) => continue,
            Op::Input(input) => {
                let stored = format_ident!("x{input}");
                if ty == Bool { quote!(#stored != 0) } else { quote!(#stored) }
            }
            Op::Unary(op, a) => unary(op, ty, name(a)),
            Op::Binary(op, a, b) => binary(op, type_of(a), name(a), name(b)),
            Op::Select(test, a, b) => {
                let [test, a, b] = [test, a, b].map(name);
                quote!(if #test { #a } else { #b })
            }
            Op::Cast(a) => converted(name(a), type_of(a), ty, false),
            Op::Saturate(a) => converted(name(a), type_of(a), ty, true),
        };
        let variable = name(at);
        statements.extend(quote!(let #variable = #value;));
    }
    let result = name(expr.root());
    if expr.ty() == Bool { quote!(#statements Ok(u8::from(#result))) } else { quote!(#statements Ok(#result)) }
}

/// The runtime names its functions after the operations.
pub fn function_name(op: impl std::fmt::Debug) -> Ident {
    ident(&format!("{op:?}").to_ascii_lowercase())
}

fn unary(op: Unary, ty: ElementType, a: TokenStream) -> TokenStream {
    let function = function_name(op);
    match op {
        Unary::Not => quote!(!#a),
        Unary::Neg if ty.is_float() => quote!(-#a),
        Unary::Abs if ty.is_float() => quote!(#a.abs()),
        Unary::Neg => quote!(Number::negated(#a)),
        Unary::Abs => quote!(Number::magnitude(#a)),
        Unary::Floor | Unary::Ceil | Unary::Round | Unary::Erf | Unary::Asinh | Unary::Acosh | Unary::Atanh => {
            quote!(Real::#function(#a))
        }
        _ => in_double(&function, ty, &[a]),
    }
}

/// The call of one of the runtime's functions of `f64` that compile to vectors.
fn in_double(function: &Ident, ty: ElementType, operands: &[TokenStream]) -> TokenStream {
    match ty {
        F64 => quote!(kernels::math::double::#function(#(#operands),*)),
        _ => quote!(kernels::math::double::#function(#(f64::from(#operands)),*) as f32),
    }
}

/// `ty` is the type of the operands.
fn binary(op: Binary, ty: ElementType, a: TokenStream, b: TokenStream) -> TokenStream {
    match (op, ty.is_float()) {
        (Binary::Add, true) => quote!(#a + #b),
        (Binary::Sub, true) => quote!(#a - #b),
        (Binary::Mul, true) => quote!(#a * #b),
        (Binary::Div, true) => quote!(#a / #b),
        (Binary::Rem, true) => quote!(Real::remainder(#a, #b)),
        (Binary::Mod, true) => quote!(Real::modulo(#a, #b)),
        (Binary::Pow, true) => in_double(&ident(if ty == F64 { "power" } else { "single_power" }), ty, &[a, b]),
        (Binary::Add, false) => quote!(Number::plus(#a, #b)),
        (Binary::Sub, false) => quote!(Number::minus(#a, #b)),
        (Binary::Mul, false) => quote!(Number::times(#a, #b)),
        (Binary::Div, false) => quote!(Integer::quotient(#a, #b)?),
        (Binary::Rem, false) => quote!(Integer::remainder(#a, #b)?),
        (Binary::Mod, false) => quote!(Integer::modulo(#a, #b)?),
        (Binary::Pow, false) => quote!(Integer::power(#a, #b)),
        (Binary::Atan2, _) => in_double(&ident("atan2"), ty, &[a, b]),
        (Binary::Min, _) => quote!(Number::lesser(#a, #b)),
        (Binary::Max, _) => quote!(Number::greater(#a, #b)),
        (Binary::And, _) => quote!(#a & #b),
        (Binary::Or, _) => quote!(#a | #b),
        (Binary::Xor, _) => quote!(#a ^ #b),
        (Binary::Shl, _) => quote!(Integer::shifted_left(#a, #b)),
        (Binary::Shr, _) => quote!(Integer::shifted_right(#a, #b)),
        (Binary::Less, _) => quote!(#a < #b),
        (Binary::AtMost, _) => quote!(#a <= #b),
        (Binary::Equal, _) => quote!(#a == #b),
    }
}
