//! Counting n-grams of integers or strings.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::ml::{elements, looked_up, needed};
use super::prelude::*;

operators! {
    "TfIdfVectorizer" => tf_idf_vectorizer,
}

/// An edge of the trie of n-grams: where it leads, and the column and the weight of the n-gram that ends there.
struct Edge {
    state: u32,
    column: i64,
    weight: f32,
}

fn tf_idf_vectorizer(op: &mut Lowering) -> Result<Tensor> {
    let (x, pool) = (op.ranked(0, 1..=2)?, needed(op, &["pool_strings", "pool_int64s"])?);
    let x = if x.ty.is_integer() { op.cast(&x, I64)? } else { x };
    let (is_weighted, once) =
        op.choice("mode", &[("TF", (false, false)), ("IDF", (true, true)), ("TFIDF", (true, false))])?;
    let columns: Vec<usize> = op.need("ngram_indexes")?;
    let weights = op.get::<Vec<f32>>("weights")?.filter(|weights| is_weighted && !weights.is_empty());
    let weights = weights.unwrap_or_else(|| vec![1.0; columns.len()]);
    ensure!(weights.len() == columns.len(), "it has {} weights for {} ngram_indexes", weights.len(), columns.len());

    let mut vocabulary = IndexSet::new();
    let words: Vec<u32> = elements(op, &pool)?.into_iter().map(|word| vocabulary.insert_full(word).0 as u32).collect();
    let edges = trie(op, &words, &columns, &weights)?;
    let numbers = op.vector((0..=vocabulary.len() as u32).collect());
    let vocabulary = op.numbers(pool.ty, vocabulary);
    let tokens = looked_up(op, &x, &vocabulary, &numbers)?;

    let trie = ir::Trie {
        edges: op.vector(edges.keys().copied().collect()),
        states: op.vector(edges.values().map(|edge| edge.state).collect()),
        columns: op.vector(edges.values().map(|edge| edge.column).collect()),
        weights: op.vector(edges.values().map(|edge| edge.weight).collect()),
    };
    let width = columns.iter().max().map_or(Dim::ZERO, |&last| Dim::from(last) + 1);
    let most_skipped = op.need::<usize>("max_skip_count")?.min(i32::MAX as usize);
    op.add(ir::CountNgrams { tokens, trie, most_skipped, once }, F32, &[&x.shape[..x.rank() - 1], &[width]].concat())
}

/// The n-grams of the wanted lengths. `words` has all of one word, then all of two, and so on.
fn trie(op: &mut Lowering, words: &[u32], columns: &[usize], weights: &[f32]) -> Result<BTreeMap<u64, Edge>> {
    let lengths = op.need::<usize>("min_gram_length")?..=op.need("max_gram_length")?;
    let mut starts: Vec<usize> = op.need("ngram_counts")?;
    starts.push(words.len());
    let (mut edges, mut outputs) = (BTreeMap::new(), columns.iter().zip(weights));
    for (bounds, length) in starts.windows(2).zip(1..) {
        let Some(grams) = words.get(bounds[0]..bounds[1]).filter(|grams| grams.len() % length == 0) else {
            bail!("ngram_counts has the {length}-grams at {}..{} of a pool of {}", bounds[0], bounds[1], words.len())
        };
        for gram in grams.chunks(length) {
            let Some((&column, &weight)) = outputs.next() else {
                bail!("the pool has more n-grams than the {} ngram_indexes", columns.len())
            };
            let mut state = 0;
            for (&word, reached) in gram.iter().zip(1..).filter(|_| lengths.contains(&length)) {
                let new = Edge { state: edges.len() as u32 + 1, column: -1, weight: 0.0 };
                let edge = edges.entry(u64::from(state) << 32 | u64::from(word)).or_insert(new);
                state = edge.state;
                if reached == length {
                    (edge.column, edge.weight) = (column as i64, weight);
                }
            }
        }
    }
    Ok(edges)
}
