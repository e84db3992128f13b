//! The hash by which code knows the weights files that are made for it.
//!
//! A number of the model may end up in the code instead of the weights: a size, a bound, a scale. So the hash takes in
//! all of the code, and leaves out only the names of nodes and inner tensors, which differ from export to export.

use std::collections::HashMap;
use std::hash::Hasher;

use fnv::FnvHasher;
use proc_macro2::{Ident, TokenStream, TokenTree};
use sofie_base::packing::Place;

/// `strings` are the constant strings, and `places` has the name of each constant that stands for a place in `code`.
pub fn of<'a>(code: &[TokenStream], strings: &[&String], places: impl Iterator<Item = (&'a Ident, Place)>) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(format!("{} {strings:?}", super::VERSION).as_bytes());
    let places = places.map(|(name, place)| (name.to_string(), format!("{place:?}"))).collect();
    code.iter().for_each(|items| write(&mut hasher, items.clone(), &places));
    hasher.finish()
}

fn write(hasher: &mut FnvHasher, code: TokenStream, places: &HashMap<String, String>) {
    let mut tokens = code.into_iter();
    while let Some(token) = tokens.next() {
        match token {
            // Comments are attributes here.
            TokenTree::Punct(mark) if mark.as_char() == '#' => drop(tokens.next()),
            TokenTree::Group(group) => {
                hasher.write(b"(");
                write(hasher, group.stream(), places);
                hasher.write(b")");
            }
            _ => {
                let text = token.to_string();
                hasher.write(places.get(text.as_str()).unwrap_or(&text).as_bytes());
                hasher.write(b" ");
            }
        }
    }
}
