//! Formats generated items as a person would, with comments and blank lines, which tokens cannot hold.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::quote;

/// Starts a doc comment that becomes a plain one.
const PLAIN: &str = "¶ ";
/// A syntax tree takes far more memory than its tokens, so only this many items have one at a time.
const ITEMS_AT_ONCE: usize = 64;

/// The attribute that formatting turns into a `//` comment.
pub fn comment(text: &str) -> String {
    let escape = |c: char| if matches!(c, '"' | '\'' | '\\') { c.to_string() } else { c.escape_debug().collect() };
    format!("#[doc = {:?}]", format!("{PLAIN}{}", text.chars().map(escape).collect::<String>()))
}

/// The source of `items`.
pub fn formatted(items: TokenStream) -> String {
    spaced(&unparsed(items))
}

/// The source of `items` as the inside of a block.
pub fn indented(items: impl IntoIterator<Item = TokenTree>) -> String {
    let (mut tokens, mut source) = (items.into_iter().peekable(), String::new());
    while tokens.peek().is_some() {
        let (mut some, mut count) = (Vec::new(), 0);
        while let Some(token) = tokens.next_if(|_| count < ITEMS_AT_ONCE) {
            let is_block = matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
            count += usize::from(is_semicolon(&token) || is_block && !tokens.peek().is_some_and(is_semicolon));
            some.push(token);
        }
        let module = unparsed(quote! { mod block { #(#some)* } });
        source += module
            .trim_end()
            .trim_start_matches("mod block {")
            .trim_start_matches('\n')
            .strip_suffix('}')
            .unwrap_or("");
    }
    spaced(&source)
}

fn is_semicolon(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Punct(mark) if mark.as_char() == ';')
}

fn unparsed(items: TokenStream) -> String {
    // Tokens that are not items are left for rustc to explain.
    syn::parse2(items.clone()).map_or_else(|_| items.to_string(), |file| prettyplease::unparse(&file))
}

/// `unparsed` with a blank line between items, and with plain comments.
fn spaced(unparsed: &str) -> String {
    let (mut source, mut ended_at) = (String::new(), None);
    for line in unparsed.lines() {
        let text = line.trim_start();
        let depth = line.len() - text.len();
        let starts_item = ["///", "#[", "pub ", "fn ", "impl", "struct ", "static ", "mod "]
            .iter()
            .any(|start| text.starts_with(start));
        if starts_item && ended_at == Some(depth) {
            source.push('\n');
        }
        ended_at = text.ends_with(['}', ';']).then_some(depth).filter(|_| !text.starts_with("//"));
        match text.strip_prefix("///").and_then(|doc| doc.strip_prefix(PLAIN)) {
            Some(plain) => source.extend([&line[..depth], "// ", plain]),
            None => source += line,
        }
        source.push('\n');
    }
    source
}
