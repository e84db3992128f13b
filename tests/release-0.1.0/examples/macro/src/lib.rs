//! A macro that expands to a model's items.

use std::env;
use std::path::PathBuf;

use proc_macro::TokenStream;

/// Takes the path of an ONNX file, relative to the calling package.
#[proc_macro]
pub fn onnx(input: TokenStream) -> TokenStream {
    let literal = syn::parse_macro_input!(input as syn::LitStr);
    let path = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join(literal.value());
    let items = match sofie::Generator::from_path(&path).and_then(|generator| generator.to_tokens()) {
        Ok(items) => items,
        Err(error) => syn::Error::new(literal.span(), error).into_compile_error(),
    };
    // Including the file has cargo expand the macro again when the model changes.
    let path = path.to_string_lossy();
    quote::quote! { const _: &[u8] = include_bytes!(#path); #items }.into()
}
