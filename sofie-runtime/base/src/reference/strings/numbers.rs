//! Casts between numbers and their texts.

use alloc::string::ToString;

use super::Strings;
use crate::Fault;

/// A number that casts to and from text go through.
pub trait Printable: Copy + ToString {
    fn read(text: &str) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty: $read:expr;)*) => {$(
        impl Printable for $type {
            fn read(text: &str) -> Option<Self> {
                $read(text)
            }
        }
    )*};
}

numbers! {
    f32: |text: &str| text.parse().ok();
    f64: |text: &str| text.parse().ok();
    i64: |text| whole(text)?.try_into().ok();
    u64: |text| whole(text)?.try_into().ok();
}

/// An integer, or else a float without its fraction.
fn whole(text: &str) -> Option<i128> {
    text.parse().ok().or_else(|| Some(text.parse::<f64>().ok().filter(|float| float.is_finite())? as i128))
}

/// Reads each text as a number.
pub fn parse<T: Printable>(strings: &Strings, x: &[u32], out: &mut [T]) -> Result<(), Fault> {
    for ((&handle, number), at) in x.iter().zip(out).zip(0..) {
        *number = T::read(strings.get(handle).trim())
            .ok_or_else(|| Fault::new("the text at position {} is not a number of the type it is cast to", &[at]))?;
    }
    Ok(())
}

/// Writes each number with the fewest digits that tell it from its neighbours, and without an exponent.
pub fn print<T: Printable>(strings: &mut Strings, x: &[T], out: &mut [u32]) -> Result<(), Fault> {
    for (number, handle) in x.iter().zip(out) {
        *handle = strings.intern(&number.to_string().replace("inf", "INF"))?;
    }
    Ok(())
}
