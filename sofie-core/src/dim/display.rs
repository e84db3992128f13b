//! Formulas as text, cut off where they nest deeply.

use std::fmt::{self, Write};

use super::{Dim, Formula};

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        write_dim(&mut text, self, 3)?;
        f.pad(&text)
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn write_dim(text: &mut String, dim: &Dim, depth: usize) -> fmt::Result {
    const LONGEST: usize = 120;
    if dim.has_overflowed() {
        return text.write_str("overflow");
    }
    let terms = dim.all_terms();
    if terms.is_empty() {
        return text.write_str("0");
    }
    for (i, term) in terms.iter().enumerate() {
        if text.len() > LONGEST {
            return text.write_str("…");
        }
        text.push_str([["", "-"], [" + ", " - "]][i.min(1)][usize::from(term.coefficient < 0)]);
        let magnitude = term.coefficient.unsigned_abs();
        let shows_number = magnitude != 1 || term.factors.is_empty();
        if shows_number {
            write!(text, "{magnitude}")?;
        }
        for (j, factor) in term.factors.iter().enumerate() {
            text.push_str(if shows_number || j > 0 { "*" } else { "" });
            write_formula(text, factor.formula(), depth)?;
        }
    }
    Ok(())
}

fn write_formula(text: &mut String, formula: &Formula, depth: usize) -> fmt::Result {
    let name = match formula {
        Formula::Param { name, .. } | Formula::Bounded { name, .. } => return text.write_str(name),
        _ if depth == 0 => return text.write_str("…"),
        Formula::Quotient(_) => "div",
        Formula::Min(_) => "min",
        Formula::Max(_) => "max",
        Formula::Broadcast(_) => "broadcast",
        Formula::Less(_) => "less",
        Formula::Select(_) => "select",
        Formula::Group(_) => "",
    };
    write!(text, "{name}(")?;
    for (i, operand) in formula.operands().iter().enumerate() {
        text.push_str(if i > 0 { ", " } else { "" });
        write_dim(text, operand, depth - 1)?;
    }
    text.write_str(")")
}
