//! The long tail on strings.
//!
//! A reference works on a table that has only the texts of its operands, so a node costs nothing for the program's others.

use indexmap::IndexSet;
use sofie_base::ElementType::{F32, F64, I64};
use sofie_base::reference::strings::split::{self, Cut};
use sofie_base::reference::strings::{self, Strings, numbers, pattern};

use super::Evaluator;
use super::numbers::each;
use crate::Result;
use crate::ir::*;

/// The element that stands for `text` in a program with these strings.
pub(crate) fn handle_of(strings: &mut IndexSet<String>, text: &str) -> u32 {
    if text.is_empty() { 0 } else { strings.insert_full(text.into()).0 as u32 + 1 }
}

pub(crate) fn text_of(strings: &IndexSet<String>, handle: u32) -> &str {
    strings.get_index((handle as usize).wrapping_sub(1)).map_or("", String::as_str)
}

/// The tables of a [`Pattern`].
struct Automaton([Vec<u32>; 3]);

impl Automaton {
    fn pattern(&self) -> pattern::Pattern<'_> {
        let [columns, starts, table] = &self.0;
        pattern::Pattern { columns, starts, table }
    }
}

/// Cuts a text by any rule.
#[derive(Clone, Copy)]
struct Cutter<'a> {
    rule: &'a TokenRule,
    automata: &'a [Automaton],
    marked: bool,
}

impl Cut for Cutter<'_> {
    fn cut(self, text: &str, take: &mut dyn FnMut(&str)) {
        let patterns: Vec<_> = self.automata.iter().map(Automaton::pattern).collect();
        match self.rule {
            _ if self.marked => split::Marked(Self { marked: false, ..self }).cut(text, take),
            TokenRule::Delimited { delimiter, most_cuts } => {
                split::Delimited(delimiter, most_cuts.and_then(|most| most.try_into().ok())).cut(text, take);
            }
            TokenRule::Character => split::Characters.cut(text, take),
            TokenRule::Separated { shortest } => pattern::Separated(&patterns, *shortest).cut(text, take),
            TokenRule::Matching { shortest } => pattern::Matching(patterns[0], *shortest).cut(text, take),
        }
    }
}

impl Evaluator<'_> {
    /// The handles that the strings of `x` get in `table`.
    fn import(&self, table: &mut Strings, x: &Tensor) -> Result<Vec<u32>> {
        let handles = self.elements(x)?;
        Ok(each!(handles, |handle| table.intern(text_of(self.strings, handle))?))
    }

    /// A table of the strings of `x`, and their handles in it.
    fn table_of(&self, x: &Tensor) -> Result<(Strings, Vec<u32>)> {
        let mut table = Strings::default();
        let handles = self.import(&mut table, x)?;
        Ok((table, handles))
    }

    /// Writes the strings that have these handles in `table`.
    fn export(&mut self, y: &Tensor, table: &Strings, mut handles: Vec<u32>) -> Result<()> {
        handles.iter_mut().for_each(|handle| *handle = handle_of(self.strings, table.get(*handle)));
        self.write(y, handles)
    }

    /// Numbers in the order of the texts of `x`.
    pub(super) fn alphabetical_ranks(&self, x: &Tensor) -> Result<Vec<u64>> {
        let (handles, mut sorted) = (self.elements::<u32>(x)?, self.elements::<u32>(x)?);
        let text = |handle: u32| text_of(self.strings, handle);
        sorted.sort_unstable_by_key(|&handle| text(handle));
        Ok(each!(handles, |handle| sorted.partition_point(|&other| text(other) < text(handle)) as u64))
    }

    pub(super) fn join_strings(&mut self, JoinStrings { a, b }: &JoinStrings, y: &Tensor) -> Result<()> {
        let ((mut table, a), mut joined) = (self.table_of(a)?, self.zeros(y)?);
        let b = self.import(&mut table, b)?;
        strings::concat(&mut table, &a, &b, &mut joined)?;
        self.export(y, &table, joined)
    }

    pub(super) fn change_case(&mut self, ChangeCase { x, upper }: &ChangeCase, y: &Tensor) -> Result<()> {
        let ((mut table, x), mut changed) = (self.table_of(x)?, self.zeros(y)?);
        strings::recase(&mut table, &x, *upper, &mut changed)?;
        self.export(y, &table, changed)
    }

    pub(super) fn keep_strings(&mut self, KeepStrings { x, flags }: &KeepStrings, y: &Tensor) -> Result<()> {
        let mut kept = self.zeros(y)?;
        strings::keep(&self.elements(x)?, &self.elements(flags)?, &mut kept);
        self.write(y, kept)
    }

    pub(super) fn parse_numbers(&mut self, ParseNumbers { x }: &ParseNumbers, y: &Tensor) -> Result<()> {
        let (table, x) = self.table_of(x)?;
        macro_rules! parse {
            ($type:ty) => {{
                let mut parsed = self.zeros::<$type>(y)?;
                numbers::parse(&table, &x, &mut parsed)?;
                self.write(y, parsed)
            }};
        }
        match y.ty {
            F32 => parse!(f32),
            F64 => parse!(f64),
            I64 => parse!(i64),
            _ => parse!(u64),
        }
    }

    pub(super) fn print_numbers(&mut self, PrintNumbers { x }: &PrintNumbers, y: &Tensor) -> Result<()> {
        let (mut table, mut printed) = (Strings::default(), self.zeros(y)?);
        match x.ty {
            F32 => numbers::print(&mut table, &self.elements::<f32>(x)?, &mut printed)?,
            F64 => numbers::print(&mut table, &self.elements::<f64>(x)?, &mut printed)?,
            I64 => numbers::print(&mut table, &self.elements::<i64>(x)?, &mut printed)?,
            _ => numbers::print(&mut table, &self.elements::<u64>(x)?, &mut printed)?,
        }
        self.export(y, &table, printed)
    }

    fn automaton(&self, Pattern { columns, starts, table }: &Pattern) -> Result<Automaton> {
        Ok(Automaton([self.elements(columns)?, self.elements(starts)?, self.elements(table)?]))
    }

    fn automata(&self, tokenizer: &Tokenizer) -> Result<Vec<Automaton>> {
        tokenizer.patterns.iter().map(|pattern| self.automaton(pattern)).collect()
    }

    pub(super) fn full_match(&mut self, FullMatch { x, pattern }: &FullMatch, y: &Tensor) -> Result<()> {
        let ((table, x), mut flags) = (self.table_of(x)?, self.zeros(y)?);
        pattern::full_match(&table, self.automaton(pattern)?.pattern(), &x, &mut flags);
        self.write(y, flags)
    }

    pub(super) fn count_tokens(
        &mut self,
        CountTokens { x, tokenizer }: &CountTokens,
        outputs: &[Tensor],
    ) -> Result<()> {
        let cutter = Cutter { rule: &tokenizer.rule, automata: &self.automata(tokenizer)?, marked: tokenizer.marked };
        let ((table, x), mut counts, mut most) = (self.table_of(x)?, self.zeros(&outputs[0])?, vec![0]);
        split::count(&table, &x, cutter, &mut counts, &mut most);
        self.write(&outputs[0], counts)?;
        self.write(&outputs[1], most)
    }

    pub(super) fn tokenize(&mut self, Tokenize { x, tokenizer, padding }: &Tokenize, y: &Tensor) -> Result<()> {
        let cutter = Cutter { rule: &tokenizer.rule, automata: &self.automata(tokenizer)?, marked: tokenizer.marked };
        let ((mut table, x), mut tokens) = (self.table_of(x)?, self.zeros(y)?);
        split::pieces(&mut table, &x, cutter, padding, &mut tokens)?;
        self.export(y, &table, tokens)
    }
}
