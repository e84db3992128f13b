//! The long tail on strings. An element of a tensor of strings is a handle, and that of the empty string is 0.

use crate::ir::Tensor;
use crate::{attributes, records};

records! {
    /// Each string of `a` followed by that of `b`.
    pub struct JoinStrings {
        a: Tensor,
        b: Tensor,
    }

    /// Each string in upper or in lower case.
    pub struct ChangeCase {
        x: Tensor,
        upper: bool,
    }

    /// The strings whose flag, an `i64`, is not 0. Empty strings fill the rest of the output.
    pub struct KeepStrings {
        x: Tensor,
        flags: Tensor,
    }

    /// The number that each string spells.
    pub struct ParseNumbers {
        x: Tensor,
    }

    /// The text of each number.
    pub struct PrintNumbers {
        x: Tensor,
    }

    /// Whether each string matches the pattern from its start to its end.
    pub struct FullMatch {
        x: Tensor,
        pattern: Pattern,
    }

    /// How many tokens each string has, and the largest of those counts.
    pub struct CountTokens {
        x: Tensor,
        tokenizer: Tokenizer,
    }

    /// The tokens of each string along a new last axis.
    pub struct Tokenize {
        x: Tensor,
        tokenizer: Tokenizer,
        /// What follows the last token of a string.
        padding: String,
    }

    /// How a string is cut into tokens.
    pub struct Tokenizer {
        rule: TokenRule,
        /// Those that the rule speaks of.
        patterns: Vec<Pattern>,
        /// Whether a mark of the start comes before the tokens, and one of the end after them.
        marked: bool,
    }

    /// A regular expression as the constant tables of its automaton.
    pub struct Pattern {
        columns: Tensor,
        starts: Tensor,
        table: Tensor,
    }
}

/// What a token is. One with fewer characters than `shortest` is dropped.
#[derive(Clone, Debug, PartialEq)]
pub enum TokenRule {
    /// What lies between delimiters, or between runs of white space if the delimiter is empty.
    Delimited {
        delimiter: String,
        most_cuts: Option<i64>,
    },
    Character,
    /// What lies between the matches of the patterns.
    Separated {
        shortest: usize,
    },
    /// A match of the one pattern.
    Matching {
        shortest: usize,
    },
}

attributes!(TokenRule);
