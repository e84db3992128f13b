//! A hash table of positions in a list of distinct keys. Each slot has a position, or the number of keys if it is empty.

use crate::reference::sort::Key;

/// The slots for this many keys. With three in four empty, most searches end at their first slot.
#[inline]
pub fn slots_len(keys: usize) -> usize {
    keys.saturating_mul(4).max(2).checked_next_power_of_two().unwrap_or(usize::MAX)
}

/// The slots in the order in which they are searched for `key`. Their number is a power of two.
#[inline(always)]
pub fn probes(key: u64, slots: usize) -> impl Iterator<Item = usize> {
    // Multiplying by the golden ratio spreads runs of keys evenly. The fold lets the high half reach more bits.
    let hash = (key ^ key >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let first = (hash >> (u64::BITS - slots.trailing_zeros())) as usize;
    (0..slots).map(move |distance| (first + distance) & (slots - 1))
}

/// Fills the [`slots_len`] slots for `keys`, which are fewer than 2^32.
pub fn pack<T: Key>(keys: &[T], slots: &mut [u32]) {
    let empty = keys.len() as u32;
    slots.fill(empty);
    for (position, key) in (0..).zip(keys) {
        let free = probes(key.key(), slots.len()).find(|&slot| slots[slot] == empty);
        slots[free.expect("there are more slots than keys")] = position;
    }
}
