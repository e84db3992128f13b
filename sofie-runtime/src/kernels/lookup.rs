//! Encoders and n-grams, through [hash tables](sofie_base::packing::hashed) of their keys.

use sofie_base::packing::hashed::probes;
use sofie_base::reference::ngrams::{self, Trie};
use sofie_base::reference::sort::Key;

/// Where `x` is among `keys`, or their number if it is none of them.
#[inline(always)]
fn position<T: Key>(slots: &[u32], keys: &[T], x: T) -> usize {
    let mut positions = probes(x.key(), slots.len()).map(|slot| slots[slot] as usize);
    positions.find(|&at| keys.get(at).is_none_or(|key| key.key() == x.key())).unwrap_or(keys.len())
}

/// [`find`](sofie_base::reference::lookup::find)
pub fn find<T: Key, V: Copy>(slots: &[u32], x: &[T], keys: &[T], values: &[V], out: &mut [V]) {
    for (value, &x) in out.iter_mut().zip(x) {
        *value = values[position(slots, keys, x)];
    }
}

/// [`ngrams::count`]
pub fn count_ngrams(
    slots: &[u32],
    trie: Trie,
    tokens: &[u32],
    sizes: [usize; 2],
    skips: usize,
    once: bool,
    out: &mut [f32],
) {
    let find = |edge: u64| Some(position(slots, trie.edges, edge)).filter(|&at| at < trie.edges.len());
    ngrams::count_by(find, trie, tokens, sizes, skips, once, out);
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use sofie_base::packing::hashed::{pack, slots_len};

    #[test]
    fn hashed_keys_are_found_where_a_search_finds_them() {
        for count in [0, 1, 2, 700] {
            let mut keys: Vec<f32> = (0..count).map(|at| (at * at) as f32 / 4.0).collect();
            keys.extend((count == 700).then_some(f32::NAN));
            let x: Vec<f32> = (0..3000).map(|at| at as f32 / 4.0).chain([-0.0, -f32::NAN, -1.0]).collect();
            let (values, mut slots) = (Vec::from_iter(0..=keys.len()), vec![0; slots_len(keys.len())]);
            let (mut found, mut expected) = (vec![0; x.len()], vec![0; x.len()]);
            pack(&keys, &mut slots);
            super::find(&slots, &x, &keys, &values, &mut found);
            sofie_base::reference::lookup::find(&x, &keys, &values, &mut expected);
            assert_eq!(found, expected);
        }
    }
}
