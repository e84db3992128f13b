//! Formats generated items as a person would, with comments and blank lines, which tokens cannot hold.

use proc_macro2::TokenStream;

/// Starts a doc comment that becomes a plain one.
const PLAIN: &str = "¶ ";

/// The attribute that [`formatted`] turns into a `//` comment.
pub fn comment(text: &str) -> String {
    let escape = |c: char| if matches!(c, '"' | '\'' | '\\') { c.to_string() } else { c.escape_debug().collect() };
    format!("#[doc = {:?}]", format!("{PLAIN}{}", text.chars().map(escape).collect::<String>()))
}

/// The source of `items`, with each line indented by `indent`.
pub fn formatted(items: TokenStream, indent: &str) -> syn::Result<String> {
    let (mut source, mut ended_at) = (String::new(), None);
    for line in prettyplease::unparse(&syn::parse2(items)?).lines() {
        let text = line.trim_start();
        let depth = line.len() - text.len();
        let starts_item = ["///", "#[", "pub ", "fn ", "impl", "struct ", "static ", "mod "]
            .iter()
            .any(|start| text.starts_with(start));
        if starts_item && ended_at == Some(depth) {
            source.push('\n');
        }
        ended_at = text.ends_with(['}', ';']).then_some(depth).filter(|_| !text.starts_with("//"));
        source += indent;
        match text.strip_prefix("///").and_then(|doc| doc.strip_prefix(PLAIN)) {
            Some(plain) => source.extend([&line[..depth], "// ", plain]),
            None => source += line,
        }
        source.push('\n');
    }
    Ok(source)
}
