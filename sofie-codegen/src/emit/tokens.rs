//! Literals and lists as tokens.

use std::fmt::Debug;

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote};

pub fn ident(name: &str) -> Ident {
    Ident::new(name, Span::call_site())
}

/// An integer that takes the type of its place.
pub fn number(value: impl TryInto<i128, Error: Debug>) -> Literal {
    Literal::i128_unsuffixed(value.try_into().expect("no integer of a model has 128 bits"))
}

/// The name of a variant without fields.
pub fn variant(value: impl Debug) -> Ident {
    ident(&format!("{value:?}"))
}

pub fn array(items: impl IntoIterator<Item = impl ToTokens>) -> TokenStream {
    let items = items.into_iter();
    quote!([#(#items),*])
}

pub fn option(item: Option<impl ToTokens>) -> TokenStream {
    item.map_or_else(|| quote!(None), |item| quote!(Some(#item)))
}

/// The fewest digits that give the number back.
pub fn float32(value: f32) -> TokenStream {
    float(value.into(), &format!("{:?}", value.abs()), "f32")
}

pub fn float64(value: f64) -> TokenStream {
    float(value, &format!("{:?}", value.abs()), "f64")
}

fn float(value: f64, digits: &str, ty: &str) -> TokenStream {
    let (name, sign) = (ident(ty), value.is_sign_negative().then(|| quote!(-)));
    match value {
        _ if value.is_nan() => quote!(#name::NAN),
        f64::INFINITY => quote!(#name::INFINITY),
        f64::NEG_INFINITY => quote!(#name::NEG_INFINITY),
        _ => {
            let literal = syn::LitFloat::new(&format!("{digits}_{ty}"), Span::call_site());
            quote!(#sign #literal)
        }
    }
}
