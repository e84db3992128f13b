//! Compiles a regular expression to the tables of the runtime's `Pattern`, so that a program carries no regex engine.

use indexmap::IndexSet;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

use crate::ops::prelude::*;

/// The most memory that an automaton may take, and that building it may.
const MOST_BYTES: usize = 4 << 20;

/// The automaton of an expression in the syntax of RE2.
pub fn compiled(op: &mut Lowering, pattern: &str) -> Result<ir::Pattern> {
    let [columns, starts, table] = tables(pattern)?.map(|table| op.vector(table));
    Ok(ir::Pattern { columns, starts, table })
}

fn tables(pattern: &str) -> Result<[Vec<u32>; 3]> {
    let parsed = syntax::parse_with(&translated(pattern), &syntax::Config::new().octal(true)).map_err(|error| {
        let error = error.to_string();
        let cause = error.rsplit("error: ").next().unwrap_or_default();
        Error::invalid(format!("the pattern {pattern:?} is not a regular expression: {cause}"))
    })?;
    let too_large = |_| {
        Error::limit(format!("the automaton of the pattern {pattern:?} is too large: the limit is {MOST_BYTES} bytes"))
            .with_help("lower the counts of its repetitions, or match it in several steps")
    };
    let nfa = thompson::Config::new().nfa_size_limit(Some(MOST_BYTES)).which_captures(thompson::WhichCaptures::None);
    let nfa = thompson::Compiler::new().configure(nfa).build_from_hir(&parsed).map_err(drop).map_err(too_large)?;
    let dfa = dense::Config::new().match_kind(MatchKind::All).start_kind(StartKind::Anchored).accelerate(false);
    let dfa = dfa.dfa_size_limit(Some(MOST_BYTES)).determinize_size_limit(Some(MOST_BYTES));
    let dfa = dense::Builder::new().configure(dfa).build_from_nfa(&nfa).map_err(drop).map_err(too_large)?;

    let classes = dfa.byte_classes();
    let width = classes.alphabet_len() + 1;
    let columns = (0..=u8::MAX).map(|byte| u32::from(classes.get(byte)) + 1).chain([width as u32 - 1]).collect();
    // The dead state has the id 0 in both automata.
    let mut states = IndexSet::from([Default::default()]);
    let mut starts = Vec::new();
    for before in (0..=u8::MAX).map(Some).chain([None]) {
        let state = dfa.start_state(&start::Config::new().anchored(Anchored::Yes).look_behind(before));
        starts.push((states.insert_full(state.map_err(drop).map_err(too_large)?).0 * width) as u32);
    }
    let mut table = Vec::new();
    while let Some(&state) = states.get_index(table.len() / width) {
        table.push(dfa.is_match_state(state).into());
        for unit in classes.representatives(..) {
            let next = unit.as_u8().map_or_else(|| dfa.next_eoi_state(state), |byte| dfa.next_state(state, byte));
            table.push((states.insert_full(next).0 * width) as u32);
        }
    }
    Ok([columns, starts, table])
}

/// The pattern in the syntax of the `regex` crates. In RE2's, the classes of Perl are of ASCII only, classes do not
/// nest or have operators, and `\Q…\E` quotes.
fn translated(pattern: &str) -> String {
    let literal = |c: char| format!("\\x{{{:x}}}", u32::from(c));
    // Inside a class, the length of the result where that class's members start.
    let (mut result, mut rest, mut class) = (String::new(), pattern.chars(), None);
    while let Some(c) = rest.next() {
        let named = rest.as_str().strip_prefix(':').and_then(|name| name.split_once(":]"));
        match (c, class) {
            ('\\', _) => match rest.next() {
                Some('d') => result += "[0-9]",
                Some('D') => result += "[^0-9]",
                Some('s') => result += r"[\t\n\f\r ]",
                Some('S') => result += r"[^\t\n\f\r ]",
                Some('w') => result += "[0-9A-Za-z_]",
                Some('W') => result += "[^0-9A-Za-z_]",
                Some(c @ ('b' | 'B')) => result += &format!(r"(?-u:\{c})"),
                Some('Q') => {
                    let (quoted, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
                    result.extend(quoted.chars().map(literal));
                    rest = after.chars();
                }
                Some(c) if !c.is_alphanumeric() => result += &literal(c),
                other => result.extend(['\\'].into_iter().chain(other)),
            },
            ('[', None) => {
                let after = rest.as_str().strip_prefix('^');
                result += if after.is_some() { "[^" } else { "[" };
                (rest, class) = (after.map_or(rest, str::chars), Some(result.len()));
            }
            ('[', Some(_)) if named.is_some() => {
                let (name, after) = named.unwrap_or_default();
                result += &format!("[:{name}:]");
                rest = after.chars();
            }
            (']', Some(start)) if result.len() > start => {
                result.push(']');
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => result += &literal(c),
            ('-', Some(start)) if result.len() == start || result.ends_with('-') => result += &literal(c),
            _ => result.push(c),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use sofie_base::reference::strings::pattern::Pattern;

    use super::tables;
    use crate::ErrorKind;

    #[test]
    fn patterns_mean_what_they_do_in_re2() {
        for (pattern, text, matches) in [
            ("a|ab", "ab", true),
            ("a*?", "aaa", true),
            ("", "", true),
            ("a", "ab", false),
            (r"\w+", "héllo", false),
            (r"\pL+", "héllo", true),
            (r"[\d.]+\s\S", "3.14 é", true),
            (r"\d", "٣", false),
            (r"a\b.b$", "a b", true),
            (r"a\bb", "ab", false),
            ("[a&&b[]+", "a&[b", true),
            ("[]a]+", "]a", true),
            ("[^]a]", "]", false),
            ("[[:upper:]x]+", "AxB", true),
            ("[+--]", ",", true),
            (r"\Qa.b\E\<", "a.b<", true),
            (r"\Qa.b", "axb", false),
            ("(?i)straße", "STRAßE", true),
            (".", "\n", false),
        ] {
            let [columns, starts, table] = &tables(pattern).unwrap();
            let end = Pattern { columns, starts, table }.longest(text, 0);
            assert_eq!(end == Some(text.len()), matches, "{pattern} on {text:?}");
        }
    }

    #[test]
    fn bad_patterns_are_refused() {
        assert!(tables("(a").unwrap_err().to_string().ends_with("unclosed group"));
        assert_eq!(tables("(a{1000}){1000}").unwrap_err().kind(), ErrorKind::Limit);
    }
}
