//! Lengths in whole cache lines.

/// Floats in a cache line.
pub const LINE: usize = 16;

/// `len` rounded up to whole cache lines.
#[inline]
pub fn whole_lines(len: usize) -> usize {
    len.div_ceil(LINE).saturating_mul(LINE)
}

/// At least `len` floats, in an odd number of cache lines: arrays that far apart do not compete for cache sets.
#[inline]
pub fn odd_lines(len: usize) -> usize {
    whole_lines(len) | LINE
}
