//! Numbers as people write them in tables.

use std::format;
use std::prelude::rust_2024::*;

use crate::exe::scalar::Scalar;

/// How a file marks its decimals.
#[derive(Clone, Copy, PartialEq)]
pub enum Decimal {
    /// The other mark then stands between thousands.
    Known(char),
    /// Nothing has shown it, so a number with the other mark is ambiguous.
    Assumed(char),
}

impl Decimal {
    /// The mark that the first number shows which can be read only one way, or else the `usual` one.
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>, usual: char) -> Self {
        let only_reading = |cell: &str| match ['.', ','].map(|mark| parse(cell, Self::Known(mark)).is_ok()) {
            [true, false] => Some('.'),
            [false, true] => Some(','),
            _ => None,
        };
        cells.filter_map(only_reading).next().map_or(Self::Assumed(usual), Self::Known)
    }
}

pub fn is_missing(cell: &str) -> bool {
    ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"].iter().any(|word| cell.trim().eq_ignore_ascii_case(word))
}

/// Whether it is a number with either mark.
pub fn is_number(cell: &str) -> bool {
    ['.', ','].into_iter().any(|mark| parse(cell, Decimal::Known(mark)).is_ok())
}

/// The number in a cell, or NaN if it is missing. The error says what the cell is.
pub fn parse(cell: &str, decimal: Decimal) -> Result<Scalar<'static>, String> {
    let (cell, Decimal::Known(mark) | Decimal::Assumed(mark)) = (cell.trim(), decimal);
    if let Ok(whole) = cell.parse() {
        return Ok(Scalar::Int(whole));
    } else if let Some(number) = cell.parse().ok().filter(|_| mark == '.' || !cell.contains('.')) {
        return Ok(Scalar::Float(number));
    } else if is_missing(cell) {
        return Ok(Scalar::Float(f64::NAN));
    } else if let Ok(truth) = cell.to_ascii_lowercase().parse() {
        return Ok(Scalar::Bool(truth));
    }
    let (other, signed) = (if mark == '.' { ',' } else { '.' }, cell.replace('−', "-"));
    let (whole, fraction) = signed.split_once(mark).unwrap_or((&signed, ""));
    let groups: Vec<&str> = whole.split([other, ' ', '\u{A0}', '\u{202F}', '\'']).collect();
    let first = groups[0].trim_start_matches(['-', '+']);
    let is_grouped =
        (1..=3).contains(&first.len()) && !first.starts_with('0') && groups[1..].iter().all(|group| group.len() == 3);
    let plain = if signed.contains(mark) { format!("{}.{fraction}", groups.concat()) } else { groups.concat() };
    match plain.parse().ok().filter(|_| groups.len() == 1 || is_grouped) {
        Some(_) if decimal == Decimal::Assumed(mark) && whole.contains(other) => Err(format!(
            "{cell:?} may have a decimal mark or one for thousands\n  help: say which with --decimal . or --decimal ,"
        )),
        Some(number) => Ok(Scalar::Float(number)),
        None if cell.replacen(other, ".", 1).parse::<f64>().is_ok() => Err(format!(
            "{cell:?} is no number, since the table's decimal mark is {mark:?}\n  help: --decimal sets that mark"
        )),
        None => Err(format!("{cell:?} is no number")),
    }
}
