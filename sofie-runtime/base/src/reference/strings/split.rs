//! Cutting texts into pieces, in two steps: counting them settles the shape that then holds them.

use super::Strings;
use crate::Fault;

/// A way to cut a text.
pub trait Cut: Copy {
    /// Hands each piece of `text` to `take`, from left to right.
    fn cut(self, text: &str, take: &mut dyn FnMut(&str));
}

/// Cuts at a delimiter, at most so many times. The empty delimiter stands for any run of white space.
#[derive(Clone, Copy, Debug)]
pub struct Delimited<'a>(pub &'a str, pub Option<usize>);

impl Cut for Delimited<'_> {
    fn cut(self, text: &str, take: &mut dyn FnMut(&str)) {
        let mut cuts = self.1.unwrap_or(usize::MAX);
        if !self.0.is_empty() {
            return text.splitn(cuts.saturating_add(1), self.0).for_each(take);
        }
        let mut rest = text.trim();
        while let Some((piece, after)) = rest.split_once(char::is_whitespace).filter(|_| cuts > 0) {
            take(piece);
            (rest, cuts) = (after.trim_start(), cuts - 1);
        }
        if !rest.is_empty() {
            take(rest);
        }
    }
}

/// Makes a piece of each character.
#[derive(Clone, Copy, Debug)]
pub struct Characters;

impl Cut for Characters {
    fn cut(self, text: &str, take: &mut dyn FnMut(&str)) {
        text.split_inclusive(|_| true).for_each(take);
    }
}

/// Puts the control characters for the start and the end of a text around its pieces.
#[derive(Clone, Copy, Debug)]
pub struct Marked<C>(pub C);

impl<C: Cut> Cut for Marked<C> {
    fn cut(self, text: &str, take: &mut dyn FnMut(&str)) {
        take("\u{2}");
        self.0.cut(text, take);
        take("\u{3}");
    }
}

/// The number of pieces of each text, and the largest of those.
pub fn count(strings: &Strings, x: &[u32], cut: impl Cut, counts: &mut [i64], most: &mut [i64]) {
    counts.fill(0);
    x.iter().zip(&mut *counts).for_each(|(&handle, count)| cut.cut(strings.get(handle), &mut |_| *count += 1));
    most.fill(counts.iter().copied().max().unwrap_or(0));
}

/// A row of `out` for each text: its pieces, and then `padding`.
pub fn pieces(strings: &mut Strings, x: &[u32], cut: impl Cut, padding: &str, out: &mut [u32]) -> Result<(), Fault> {
    out.fill(strings.intern(padding)?);
    let (width, mut outcome) = (out.len() / x.len().max(1), Ok(()));
    for (&handle, row) in x.iter().zip(out.chunks_exact_mut(width.max(1))) {
        let mut places = row.iter_mut();
        // The pool grows while the text is cut.
        let text = crate::element::text(strings.get(handle))?;
        cut.cut(&text, &mut |piece| match (strings.intern(piece), places.next()) {
            (Ok(handle), Some(place)) => *place = handle,
            (Err(fault), _) => outcome = Err(fault),
            (Ok(_), None) => {}
        });
    }
    outcome
}
