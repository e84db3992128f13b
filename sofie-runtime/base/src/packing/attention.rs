//! The blocks of the attention kernel, and the scratch memory that they take.

use super::cache::LINE;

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

/// The fewest keys, and the least depth and width, that AMX is used for.
pub const LEAST_FOR_TILES: usize = 16;

/// The rows and the words in each, when a matrix is in pairs of `bf16` for AMX. Those are whole steps, in an odd number
/// of cache lines.
#[inline]
pub const fn padded_pairs(rows: usize, columns: usize) -> [usize; 2] {
    [rows.div_ceil(2 * LINE).saturating_mul(2 * LINE), (columns.div_ceil(2 * LINE) | 1) * LINE]
}

/// The most floats of scratch memory that attention takes on each thread, for `[queries, keys, depth, width]`.
#[inline]
pub const fn attention_scratch([queries, keys, depth, width]: [usize; 4], bf16: bool) -> usize {
    let is_copied = queries > if bf16 { MOST_UNROUNDED } else { MOST_IN_PLACE };
    let both = depth.saturating_add(width);
    let ([key_rows, key_words], [value_rows, value_words]) = (padded_pairs(keys, depth), padded_pairs(width, keys));
    let padded = key_rows.saturating_mul(key_words).saturating_add(value_rows.saturating_mul(value_words));
    let copies = both.saturating_mul(keys).saturating_add(if bf16 { padded.saturating_add(LINE) } else { 0 });
    let copies = if is_copied { copies.div_ceil(QUERIES) } else { 0 };
    both.saturating_add(KEYS + OVERHANG).saturating_add(copies).saturating_mul(QUERIES)
}
