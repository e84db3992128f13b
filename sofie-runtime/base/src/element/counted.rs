//! Counts in messages, whose nouns are written in the plural and become singular after a 1.

use core::fmt;

/// What messages count, in the plural. A word that is not listed, such as the verb of "axis 1 needs", is left alone.
const NOUNS: &str = "\
    arguments arrays axes bits blocks boxes buffers bytes cases categories channels classes coefficients columns copies \
    edges elements entries experts features findings groups heads indices inputs intercepts keys labels layers lengths \
    names nodes numbers operands outputs pads pairs parts pixels points positions queries receivers repeats rows \
    samples scales scores senders sequences sizes states steps strings taps targets tensors threads tokens trees values \
    vectors weights";
/// What may stand between a count and its noun.
const ADJECTIVES: [&str; 4] = ["carried ", "later ", "new ", "support "];
/// The verbs that may follow the noun, each in the plural and in the singular.
const VERBS: [(&str, &str); 4] = [(" are ", " is "), (" come ", " comes "), (" do ", " does "), (" need ", " needs ")];

/// Displays a count and the text after it: `Counted(1, " axes are given")` is "1 axis is given".
#[derive(Clone, Copy, Debug)]
pub struct Counted<'a, N>(pub N, pub &'a str);

impl<N: fmt::Display + PartialEq + From<u8>> fmt::Display for Counted<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(count, text) = self;
        match text.strip_prefix(' ').filter(|_| *count == N::from(1)).and_then(singular) {
            Some(pieces) => ["1 "].into_iter().chain(pieces).try_for_each(|piece| f.write_str(piece)),
            None => write!(f, "{count}{text}"),
        }
    }
}

/// The pieces of `text` in the singular, if it starts with one of the nouns.
fn singular(text: &str) -> Option<[&str; 5]> {
    let adjective = ADJECTIVES.into_iter().find(|adjective| text.starts_with(adjective)).unwrap_or_default();
    let text = text.strip_prefix(adjective)?;
    let (noun, rest) = text.split_at(text.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(text.len()));
    let (stem, ending) = match NOUNS.split(' ').find(|&known| known == noun)? {
        "axes" => ("axis", ""),
        "indices" => ("index", ""),
        "boxes" | "classes" => (noun.strip_suffix("es")?, ""),
        _ => noun.strip_suffix("ies").map_or((noun.strip_suffix('s')?, ""), |stem| (stem, "y")),
    };
    let verb = VERBS.into_iter().find_map(|(plural, singular)| Some((singular, rest.strip_prefix(plural)?)));
    let (verb, rest) = verb.unwrap_or(("", rest));
    Some([adjective, stem, ending, verb, rest])
}

#[cfg(test)]
mod tests {
    use std::string::ToString;

    use super::Counted;
    use crate::Fault;

    #[test]
    fn only_a_noun_after_1_becomes_singular() {
        for (count, text, expected) in [
            (1, " axes are given", "1 axis is given"),
            (2, " axes are given", "2 axes are given"),
            (0, " inputs", "0 inputs"),
            (-1, " inputs", "-1 inputs"),
            (1, " new steps, but", "1 new step, but"),
            (1, " queries", "1 query"),
            (1, " classes", "1 class"),
            (1, " needs rows", "1 needs rows"),
            (1, " vectors_per_class", "1 vectors_per_class"),
        ] {
            assert_eq!(Counted(count, text).to_string(), expected);
        }
        assert_eq!(Fault::new("{} indices do not fit {} axes", &[1, 1]).to_string(), "1 index does not fit 1 axis");
    }
}
