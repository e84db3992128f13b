//! Counting the n-grams of a vocabulary in rows of tokens.

/// A trie of n-grams. State 0 is its root.
#[derive(Clone, Copy, Debug)]
pub struct Trie<'a> {
    /// Each is a state in the high half and a token in the low one. They ascend.
    pub edges: &'a [u64],
    /// The state that each edge leads to.
    pub states: &'a [u32],
    /// For each edge: the output column of the n-gram that it ends, or a negative number.
    pub columns: &'a [i64],
    /// For each edge: what its n-gram counts for.
    pub weights: &'a [f32],
}

/// Adds up the weights of the n-grams in each row of `tokens`, whose parts may be up to `skips` tokens apart.
/// With `once`, an n-gram counts once however often it occurs.
pub fn count(trie: Trie, tokens: &[u32], sizes: [usize; 2], skips: usize, once: bool, out: &mut [f32]) {
    count_by(|edge| trie.edges.binary_search(&edge).ok(), trie, tokens, sizes, skips, once, out);
}

/// [`count`] with another way to find the position of an edge.
pub fn count_by(
    find: impl Fn(u64) -> Option<usize>,
    trie: Trie,
    tokens: &[u32],
    [length, width]: [usize; 2],
    skips: usize,
    once: bool,
    out: &mut [f32],
) {
    out.fill(0.0);
    for (row, out) in tokens.chunks_exact(length.max(1)).zip(out.chunks_exact_mut(width.max(1))) {
        for (start, skip) in (0..length).flat_map(|start| (0..=skips.min(length - start)).map(move |s| (start, s))) {
            let mut state = 0;
            for &token in row[start..].iter().step_by(skip + 1) {
                let Some(edge) = find(u64::from(state) << 32 | u64::from(token)) else { break };
                // A single token is the same n-gram at every skip.
                if let Ok(column) = usize::try_from(trie.columns[edge])
                    && (skip == 0 || state != 0)
                {
                    out[column] = trie.weights[edge] + if once { 0.0 } else { out[column] };
                }
                state = trie.states[edge];
            }
        }
    }
}
