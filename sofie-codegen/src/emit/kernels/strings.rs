//! The arguments of the kernels on strings.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_core::ir::{Pattern, TokenRule, Tokenizer};

use crate::emit::step::Body;
use crate::emit::tokens::{number, option};

impl Body<'_, '_> {
    pub(super) fn pattern(&mut self, Pattern { columns, starts, table }: &Pattern) -> TokenStream {
        let [columns, starts, table] = [columns, starts, table].map(|table| self.dense(table));
        quote!(reference::strings::pattern::Pattern { columns: #columns, starts: #starts, table: #table })
    }

    pub(super) fn tokenizer(&mut self, Tokenizer { rule, patterns, marked }: &Tokenizer) -> TokenStream {
        let patterns: Vec<TokenStream> = patterns.iter().map(|pattern| self.pattern(pattern)).collect();
        let rule = match rule {
            TokenRule::Delimited { delimiter, most_cuts } => {
                let most_cuts = option(most_cuts.map(number));
                quote!(reference::strings::split::Delimited(#delimiter, #most_cuts))
            }
            TokenRule::Character => quote!(reference::strings::split::Characters),
            TokenRule::Separated { shortest } => {
                let shortest = number(*shortest);
                quote!(reference::strings::pattern::Separated(&[#(#patterns),*], #shortest))
            }
            TokenRule::Matching { shortest } => {
                let shortest = number(*shortest);
                quote!(reference::strings::pattern::Matching(#(#patterns)*, #shortest))
            }
        };
        if *marked { quote!(reference::strings::split::Marked(#rule)) } else { rule }
    }
}
