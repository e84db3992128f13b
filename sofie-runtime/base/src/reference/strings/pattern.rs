//! Regular expressions, which the generator has compiled to deterministic automata.

use core::ops::Range;

use super::Strings;
use super::split::Cut;

/// An automaton over bytes. A state is where its row starts in `table`, and state 0 never matches.
///
/// A row starts with whether a match ends *before* the byte that led to it, which lets the automaton look one byte
/// ahead. The next state for each class of bytes follows.
#[derive(Clone, Copy, Debug)]
pub struct Pattern<'a> {
    /// The column of `table` for each byte, and then for the end of the text.
    pub columns: &'a [u32],
    /// The state to start in after each byte, and then at the start of the text.
    pub starts: &'a [u32],
    pub table: &'a [u32],
}

/// In place of a byte: either end of the text.
const EDGE: usize = 256;

impl Pattern<'_> {
    /// The end of the longest match that starts at `start`.
    pub fn longest(self, text: &str, start: usize) -> Option<usize> {
        let byte = |at: usize| text.as_bytes().get(at).map_or(EDGE, |&byte| byte.into());
        let (mut state, mut end) = (self.starts[byte(start.wrapping_sub(1))], None);
        for at in start..=text.len() {
            state = self.table[(state + self.columns[byte(at)]) as usize];
            if state == 0 {
                break;
            }
            end = if self.table[state as usize] == 0 { end } else { Some(at) };
        }
        end
    }

    /// The matches of at least `least` characters, each the leftmost and longest after the one before.
    fn matches(self, text: &str, least: usize) -> impl Iterator<Item = Range<usize>> {
        let mut free = 0;
        text.char_indices().filter_map(move |(start, _)| {
            if start < free {
                return None;
            }
            let end = self.longest(text, start)?;
            if !has_at_least(text.get(start..end)?, least) {
                return None;
            }
            free = end;
            Some(start..end)
        })
    }
}

fn has_at_least(text: &str, characters: usize) -> bool {
    text.chars().nth(characters.saturating_sub(1)).is_some()
}

/// Whether the whole of each text matches.
pub fn full_match(strings: &Strings, pattern: Pattern, x: &[u32], out: &mut [u8]) {
    for (text, matches) in x.iter().map(|&handle| strings.get(handle)).zip(out) {
        *matches = (pattern.longest(text, 0) == Some(text.len())).into();
    }
}

/// The pieces are the matches that have at least so many characters.
#[derive(Clone, Copy, Debug)]
pub struct Matching<'a>(pub Pattern<'a>, pub usize);

impl Cut for Matching<'_> {
    fn cut(self, text: &str, take: &mut dyn FnMut(&str)) {
        self.0.matches(text, self.1).for_each(|found| take(&text[found]));
    }
}

/// Cuts at the matches of each pattern in turn, and keeps the pieces that have at least so many characters.
#[derive(Clone, Copy, Debug)]
pub struct Separated<'a>(pub &'a [Pattern<'a>], pub usize);

impl Cut for Separated<'_> {
    fn cut(self, text: &str, take: &mut dyn FnMut(&str)) {
        let mut pieces = alloc::vec![text];
        for pattern in self.0 {
            for whole in core::mem::take(&mut pieces) {
                let mut start = 0;
                for separator in pattern.matches(whole, 1) {
                    pieces.push(&whole[start..separator.start]);
                    start = separator.end;
                }
                pieces.push(&whole[start..]);
            }
        }
        pieces.into_iter().filter(|piece| has_at_least(piece, self.1)).for_each(take);
    }
}
