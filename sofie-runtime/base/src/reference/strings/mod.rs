//! Operators on tensors of strings, whose elements are handles.

pub mod numbers;
#[cfg(feature = "regex")]
pub mod pattern;
pub mod split;
mod table;

pub use table::Strings;

use crate::Fault;

/// Each text of `a` followed by that of `b`.
pub fn concat(strings: &mut Strings, a: &[u32], b: &[u32], out: &mut [u32]) -> Result<(), Fault> {
    let mut both = alloc::string::String::new();
    for ((&a, &b), handle) in a.iter().zip(b).zip(out) {
        let parts = [strings.get(a), strings.get(b)];
        let length = parts[0].len() + parts[1].len();
        both.clear();
        both.try_reserve(length).map_err(|_| Fault::no_memory(length))?;
        both.extend(parts);
        *handle = strings.intern(&both)?;
    }
    Ok(())
}

/// Each text in upper case or in lower case.
pub fn recase(strings: &mut Strings, x: &[u32], upper: bool, out: &mut [u32]) -> Result<(), Fault> {
    let change = if upper { str::to_uppercase } else { str::to_lowercase };
    for (&x, handle) in x.iter().zip(out) {
        *handle = strings.intern(&change(strings.get(x)))?;
    }
    Ok(())
}

/// The texts whose flag is not 0, and then empty ones.
pub fn keep(x: &[u32], flags: &[i64], out: &mut [u32]) {
    let mut kept = x.iter().zip(flags).filter(|(_, flag)| **flag != 0).map(|(&handle, _)| handle);
    out.fill_with(|| kept.next().unwrap_or(0));
}
