//! The call of a custom operator's function.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use sofie_core::ir::{Custom, Tensor};
use sofie_core::{Attribute, Result, bail};

use super::step::Body;
use super::tokens::{array, float32, number};

impl Body<'_, '_> {
    pub fn custom(
        &mut self,
        Custom { function, inputs, attributes }: &Custom,
        outputs: &[Tensor],
    ) -> Result<TokenStream> {
        let function = path(function)?;
        let inputs = inputs.iter().map(|x| {
            let Some(x) = x else { return quote!(()) };
            let (shape, x) = (self.sizes(&x.shape), self.dense(x));
            quote!(runtime::engine::custom::input(#x, #shape))
        });
        let outputs = (0..outputs.len()).map(|output| format_ident!("y{output}"));
        let attributes = array(attributes.iter().map(|(name, value)| attribute(name, value)));
        Ok(quote! {
            runtime::engine::custom::finish(#function(
                #(#inputs,)* #(runtime::engine::custom::output(#outputs),)* runtime::Attributes(const { &#attributes })
            ))?
        })
    }
}

/// The path in a form that no name of the generated code can shadow.
fn path(function: &str) -> Result<TokenStream> {
    let is_plain =
        |path: &syn::Path| path.segments.len() > 1 && path.segments.iter().all(|part| part.arguments.is_none());
    let Some(path) = syn::parse_str::<syn::Path>(function).ok().filter(is_plain) else {
        bail!("{function:?} is not the full path of a function, such as crate::operators::warp")
    };
    let (first, rest) = (&path.segments[0].ident, path.segments.iter().skip(1));
    // The call stands in a private module, one below the generated one.
    Ok(match first.to_string().as_str() {
        "crate" => quote!(crate #(::#rest)*),
        "self" => quote!(super #(::#rest)*),
        "super" => quote!(super::super #(::#rest)*),
        _ => quote!(::#first #(::#rest)*),
    })
}

fn attribute(name: &str, value: &Attribute) -> TokenStream {
    let (variant, value) = match value {
        Attribute::Int(value) => (quote!(Int), quote::ToTokens::into_token_stream(number(*value))),
        Attribute::Float(value) => (quote!(Float), float32(*value)),
        Attribute::String(text) => (quote!(String), quote!(#text)),
        Attribute::Ints(values) => (quote!(Ints), slice(array(values.iter().copied().map(number)))),
        Attribute::Floats(values) => (quote!(Floats), slice(array(values.iter().copied().map(float32)))),
        Attribute::Strings(texts) => (quote!(Strings), slice(array(texts))),
        _ => unreachable!("lowering refuses all other attributes"),
    };
    quote!((#name, runtime::engine::custom::Attribute::#variant(#value)))
}

fn slice(array: TokenStream) -> TokenStream {
    quote!(&#array)
}
