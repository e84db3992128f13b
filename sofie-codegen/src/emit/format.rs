//! Formats generated items as a person would.

use proc_macro2::TokenStream;
use quote::quote;

/// A comment on the statement after it. A model's text in it can be neither a new line nor a control character.
pub fn comment(text: &str) -> TokenStream {
    let escape = |c: char| if matches!(c, '"' | '\'' | '\\') { c.to_string() } else { c.escape_debug().collect() };
    let text: String = [" ".to_owned()].into_iter().chain(text.chars().map(escape)).collect();
    quote!(#[doc = #text])
}

/// The source of some runs of items, with `indent` before each line and a blank line between items.
///
/// A syntax tree takes far more memory than its tokens, so only one run has one at a time.
pub fn formatted<'a>(runs: impl IntoIterator<Item = &'a TokenStream>, indent: &str) -> String {
    let (mut source, mut ended_at) = (String::new(), None);
    for items in runs {
        // Tokens that are not items are left for rustc to explain.
        let pretty = syn::parse2(items.clone()).map_or_else(|_| items.to_string(), |file| prettyplease::unparse(&file));
        for line in pretty.lines() {
            let text = line.trim_start();
            let depth = line.len() - text.len();
            let starts_item = ["///", "#[", "pub ", "fn ", "impl", "struct ", "static ", "mod "];
            if ended_at == Some(depth) && starts_item.iter().any(|start| text.starts_with(start)) {
                source.push('\n');
            }
            ended_at = (text.ends_with(['}', ';']) && !text.starts_with("//")).then_some(depth);
            source.extend([indent, line, "\n"]);
        }
    }
    source
}
