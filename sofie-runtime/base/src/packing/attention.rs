//! The blocks of the attention kernel, and the scratch memory that they take.

/// The most queries that are worked on together: three of the widest vectors.
pub const QUERIES: usize = 48;
/// Keys in a block, whose scores stay in the first-level cache beside the queries or the results.
pub const KEYS: usize = 72;
/// Rows by which the last tile of the results may overhang them.
pub const OVERHANG: usize = 8;

/// With more queries than this, a head's keys and values are first copied side by side. Rows that lie far apart, and
/// above all a power of two apart, compete for a few sets of the cache.
pub const MOST_IN_PLACE: usize = 3 * QUERIES;

/// Up to so many queries do not repay the rounding of the keys and values to `bf16`.
pub const MOST_UNROUNDED: usize = 32;

/// The most floats of scratch memory that attention takes on each thread, for `[queries, keys, depth, width]`.
#[inline]
pub const fn attention_scratch([queries, keys, depth, width]: [usize; 4], bf16: bool) -> usize {
    let is_copied = queries > if bf16 { MOST_UNROUNDED } else { MOST_IN_PLACE };
    let both = depth.saturating_add(width);
    let copies = if is_copied { both.saturating_mul(keys).div_ceil(QUERIES) } else { 0 };
    both.saturating_add(KEYS + OVERHANG).saturating_add(copies).saturating_mul(QUERIES)
}
