//! Ensembles of decision trees, walked without branches.
//!
//! A row of features is first turned into a row of *keys*, such that every kind of split is the one test
//! `key > threshold`. Several walks then advance in lockstep, which hides the latency of their loads. Trees add to a
//! score in the model's order, so a row's result does not depend on its batch.

use bytemuck::Pod;

use super::lookup::{index_of, is_nan};

/// The walks that advance together.
const WALKS: usize = 8;
/// The most rows that pass through one tree while it is in the cache.
pub const BLOCK_ROWS: usize = 64;
/// In place of a tree's target: its leaves have lists of votes.
pub const LISTED: u32 = u32::MAX;

/// The type of thresholds and scores.
pub trait Score: Pod + PartialOrd + core::ops::Add<Output = Self> + core::ops::Neg<Output = Self> + From<f32> {}

impl Score for f32 {}
impl Score for f64 {}

/// How the votes for one target make its score. A score without votes is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
}

impl Aggregate {
    /// The weight that changes no score.
    pub fn neutral(self) -> f32 {
        if self == Self::Sum { 0.0 } else { f32::NAN }
    }

    #[inline(always)]
    fn add<T: Score>(self, score: &mut T, weight: T) {
        match self {
            Self::Sum => *score = *score + weight,
            Self::Min if weight < *score || is_nan(*score) => *score = weight,
            Self::Max if weight > *score || is_nan(*score) => *score = weight,
            Self::Min | Self::Max => {}
        }
    }
}

/// How a row's keys follow from its features. Key 0 is NaN, which passes no test; the three kinds follow in order.
#[derive(Clone, Copy, Debug)]
pub struct Keys<'a, T> {
    /// Features that are keys as they are.
    pub plain: &'a [u32],
    /// Features that are keys once negated, which sends NaN the other way.
    pub negated: &'a [u32],
    /// Triples of a feature and a range of `members`. The key is 1 for a member, and else 0.
    pub sets: &'a [u32],
    /// The sets, each as [`index_of`] takes it.
    pub members: &'a [T],
}

impl<T: Score> Keys<'_, T> {
    fn count(&self) -> usize {
        1 + self.plain.len() + self.negated.len() + self.sets.len() / 3
    }

    fn write(&self, row: &[T], keys: &mut [T]) {
        keys[0] = f32::NAN.into();
        let (plain, rest) = keys[1..].split_at_mut(self.plain.len());
        let (negated, sets) = rest.split_at_mut(self.negated.len());
        plain.iter_mut().zip(self.plain).for_each(|(key, &feature)| *key = row[feature as usize]);
        negated.iter_mut().zip(self.negated).for_each(|(key, &feature)| *key = -row[feature as usize]);
        for (key, &[feature, start, end]) in sets.iter_mut().zip(self.sets.as_chunks().0) {
            let found = index_of(&self.members[start as usize..end as usize], row[feature as usize]);
            *key = f32::from(found.is_some()).into();
        }
    }
}

/// The votes of the leaves of [`LISTED`] trees.
#[derive(Clone, Copy, Debug)]
pub struct Votes<'a, T> {
    /// A range of `targets` and `weights` for each node.
    pub ranges: &'a [u32],
    pub targets: &'a [u32],
    pub weights: &'a [T],
}

/// Trees as the generator lays them out.
#[derive(Clone, Copy, Debug)]
pub struct Forest<'a, T> {
    pub keys: Keys<'a, T>,
    /// For each tree: its root, its depth, and the target of all its leaves or [`LISTED`].
    pub trees: &'a [u32],
    /// For each node: its key, and its first child, which the child for `key > threshold` follows. A leaf has key 0
    /// and is its own first child.
    pub links: &'a [u32],
    /// For each node: its threshold or, for a leaf, its weight.
    pub values: &'a [T],
    pub votes: Option<Votes<'a, T>>,
    pub aggregate: Aggregate,
}

/// The elements of scratch memory that [`score`] takes for this many rows.
pub fn score_scratch<T: Score>(forest: &Forest<T>, rows: usize) -> usize {
    forest.keys.count().saturating_mul(BLOCK_ROWS.min(rows))
}

/// Scores each row of `x`, which is `[rows, features]`, into `scores`, which is `[rows, targets]`.
pub fn score<T: Score>(
    forest: Forest<T>,
    [features, targets]: [usize; 2],
    x: &[T],
    scores: &mut [T],
    scratch: &mut [T],
) {
    if scores.is_empty() {
        return;
    }
    let width = forest.keys.count();
    for (block, scores) in scores.chunks_mut(BLOCK_ROWS * targets).enumerate() {
        let keys = &mut scratch[..scores.len() / targets * width];
        for (row, keys) in keys.chunks_exact_mut(width).enumerate() {
            forest.keys.write(&x[(block * BLOCK_ROWS + row) * features..][..features], keys);
        }
        scores.fill(forest.aggregate.neutral().into());
        let together = scores.len() / targets / WALKS * WALKS;
        let (keys, lone_keys) = keys.split_at(together * width);
        let (grouped, lone) = scores.split_at_mut(together * targets);
        if together > 0 {
            forest.by_rows([width, targets], keys, grouped);
        }
        lone_keys.chunks_exact(width).zip(lone.chunks_exact_mut(targets)).for_each(|(k, s)| forest.by_trees(k, s));
        if forest.aggregate != Aggregate::Sum {
            scores.iter_mut().filter(|score| is_nan(**score)).for_each(|score| *score = T::zeroed());
        }
    }
}

impl<T: Score> Forest<'_, T> {
    /// Takes several rows at a time through each tree.
    fn by_rows(&self, [width, targets]: [usize; 2], keys: &[T], scores: &mut [T]) {
        for &[root, depth, target] in self.trees.as_chunks().0 {
            for (keys, scores) in keys.chunks_exact(WALKS * width).zip(scores.chunks_exact_mut(WALKS * targets)) {
                let leaves = self
                    .descend([root as usize; WALKS], depth, |walk, key| keys[(walk * width + key).min(keys.len() - 1)]);
                for (leaf, scores) in leaves.into_iter().zip(scores.chunks_exact_mut(targets)) {
                    self.vote(leaf, target, scores);
                }
            }
        }
    }

    /// Takes one row through several trees at a time.
    fn by_trees(&self, keys: &[T], scores: &mut [T]) {
        let (groups, rest) = self.trees.as_chunks::<3>().0.as_chunks::<WALKS>();
        if let ([score], None, Aggregate::Sum) = (&mut *scores, self.votes, self.aggregate) {
            // A lone sum stays in a register.
            let add = |sum: T, trees| self.leaves(trees, keys).iter().fold(sum, |sum, &leaf| sum + self.values[leaf]);
            *score = groups.iter().fold(*score, add);
        } else {
            groups.iter().for_each(|trees| self.vote_all(trees, self.leaves(trees, keys), scores));
        }
        if let Some(first) = rest.first() {
            let trees = core::array::from_fn(|walk| *rest.get(walk).unwrap_or(first));
            self.vote_all(rest, self.leaves(&trees, keys), scores);
        }
    }

    #[inline(always)]
    fn leaves(&self, trees: &[[u32; 3]; WALKS], keys: &[T]) -> [usize; WALKS] {
        let depth = trees.iter().fold(0, |deepest, tree| deepest.max(tree[1]));
        let keys = &keys[..=keys.len() - 1];
        self.descend(trees.map(|tree| tree[0] as usize), depth, |_, key| keys[key.min(keys.len() - 1)])
    }

    #[inline(always)]
    fn vote_all(&self, trees: &[[u32; 3]], leaves: [usize; WALKS], scores: &mut [T]) {
        leaves.into_iter().zip(trees).for_each(|(leaf, &[_, _, target])| self.vote(leaf, target, scores));
    }

    #[inline(always)]
    fn descend(&self, mut nodes: [usize; WALKS], depth: u32, key: impl Fn(usize, usize) -> T) -> [usize; WALKS] {
        let links = self.links.as_chunks::<2>().0;
        // The generator's tables are in range, so the clamp changes no index. It is cheaper than a bounds check.
        let last = links.len() - 1;
        let (links, values) = (&links[..=last], &self.values[..=last]);
        for level in 0..depth {
            // Deep trees are seldom full, so their walks tend to end early.
            if level >= 8 && level % 2 == 0 && nodes.iter().all(|&node| links[node][0] == 0) {
                break;
            }
            for (walk, node) in nodes.iter_mut().enumerate() {
                let at = last.min(*node);
                *node = links[at][1] as usize + usize::from(key(walk, links[at][0] as usize) > values[at]);
            }
        }
        nodes
    }

    #[inline(always)]
    fn vote(&self, leaf: usize, target: u32, scores: &mut [T]) {
        match self.votes {
            Some(votes) if target == LISTED => {
                let range = votes.ranges[2 * leaf] as usize..votes.ranges[2 * leaf + 1] as usize;
                for (&target, &weight) in votes.targets[range.clone()].iter().zip(&votes.weights[range]) {
                    self.aggregate.add(&mut scores[target as usize], weight);
                }
            }
            _ => self.aggregate.add(&mut scores[target as usize], self.values[leaf]),
        }
    }
}
