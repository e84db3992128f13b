//! Turns a model's names into identifiers.

use std::collections::HashMap;

use heck::ToSnakeCase;

/// Of a longer name the end is kept, which is where exporters say what a tensor is.
const LONGEST: usize = 64;

/// Hands out identifiers in snake case that differ from each other.
#[derive(Debug, Default)]
pub struct Namer {
    /// The last suffix that was tried for each identifier in use.
    taken: HashMap<String, usize>,
}

impl Namer {
    pub fn without(reserved: &[&str]) -> Self {
        Self { taken: reserved.iter().map(|&name| (name.to_owned(), 1)).collect() }
    }

    /// An identifier like `name`. `kind` goes before one that would be empty or start with a digit.
    pub fn name(&mut self, name: &str, kind: &str) -> String {
        let words = deunicode::deunicode_with_tofu(name, "_").to_snake_case();
        let mut base = words[words.len().saturating_sub(LONGEST)..].trim_start_matches('_').to_owned();
        if !base.starts_with(|first: char| first.is_ascii_alphabetic()) {
            base = format!("{kind}_{base}").trim_end_matches('_').into();
        }
        if base == "gen" || syn::parse_str::<syn::Ident>(&base).is_err() {
            base.push('_');
        }
        let mut unique = base.clone();
        while self.taken.contains_key(&unique) {
            let suffix = self.taken.entry(base.clone()).and_modify(|suffix| *suffix += 1).or_insert(2);
            unique = format!("{}_{suffix}", base.trim_end_matches('_'));
        }
        self.taken.insert(unique.clone(), 1);
        unique
    }

    /// Like [`Namer::name`], in capitals.
    pub fn constant(&mut self, name: &str, kind: &str) -> String {
        self.name(name, kind).to_ascii_uppercase()
    }
}

/// A model's text as a code span of a doc comment, where it can be neither markup nor a new line.
pub fn quoted(text: &str) -> String {
    format!("`{}`", text.escape_debug().collect::<String>().replace('`', "\\u{60}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_valid_and_distinct() {
        let mut namer = Namer::default();
        let given = ["input.1", "input_1", "type", "type", "", "7", "größe", "a\n*/b", "self", "inputIds", "input_1_2"];
        let expected = [
            "input_1",
            "input_1_2",
            "type_",
            "type_2",
            "x",
            "x_7",
            "grosse",
            "a_b",
            "self_",
            "input_ids",
            "input_1_2_2",
        ];
        assert_eq!(given.map(|name| namer.name(name, "x")), expected);
    }
}
