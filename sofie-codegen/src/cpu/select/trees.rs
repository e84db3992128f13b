//! Lays decision trees out as the tables of a [`Forest`].

use std::collections::BTreeMap;

use sofie_base::ElementType::{self, F64};
use sofie_base::reference::trees::LISTED;
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::Scalar;
use sofie_core::ir::{Aggregate, Ensemble, Split, Tensor, Test, TreeNode, Trees};

use super::with_dense_operands;
use crate::cpu::kernels::{Forest, ForestKeys, ForestVotes};

/// What a split compares with its threshold. The order of the kinds is that of the runtime's keys.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Plain(usize),
    Negated(usize),
    /// A feature, and the bits of the members in ascending order, NaN last.
    Among(usize, Vec<u64>),
}

/// A split in the runtime's terms.
struct Comparison {
    key: Key,
    threshold: f64,
    children: [usize; 2],
}

/// What lies below a node.
#[derive(Clone, Copy)]
struct Subtree {
    depth: u32,
    /// The one target of all its leaves, or `LISTED`. `None` if they have no votes.
    target: Option<u32>,
}

pub(super) fn forest(
    b: &mut Builder,
    Trees { x, ensemble: trees, aggregate }: &Trees,
    outputs: &[Tensor],
) -> Result<()> {
    let order = trees.reachable()?;
    let subtrees = subtrees(trees, &order);

    // The roots come first. Then each split has a pair of slots for its children, wherever it stands itself.
    let comparisons: Vec<Option<Comparison>> = trees.nodes.iter().map(|node| comparison(node, x.ty)).collect();
    let (mut slots, mut first_children) = (trees.roots.clone(), vec![0; trees.nodes.len()]);
    let mut keys = BTreeMap::new();
    for (node, comparison) in order.iter().filter_map(|&node| Some((node, comparisons[node].as_ref()?))) {
        first_children[node] = slots.len() as u32;
        slots.extend(comparison.children);
        keys.insert(&comparison.key, 0);
    }
    keys.values_mut().zip(1..).for_each(|(number, next)| *number = next);

    let (mut links, mut values) = (Vec::new(), Vec::new());
    for (&node, slot) in slots.iter().zip(0u32..) {
        let (link, value) = match (&comparisons[node], &trees.nodes[node]) {
            (Some(comparison), _) => ([keys[&comparison.key], first_children[node]], comparison.threshold),
            (None, TreeNode::Leaf(votes)) if votes.len() == 1 => ([0, slot], votes[0].1),
            (None, _) => ([0, slot], aggregate.neutral().into()),
        };
        links.extend(link);
        values.push(value);
    }
    let described = |(&root, slot): (&usize, u32)| [slot, subtrees[root].depth, subtrees[root].target.unwrap_or(0)];
    let table: Vec<u32> = trees.roots.iter().zip(0..).flat_map(described).collect();
    let has_lists = trees.roots.iter().any(|&root| subtrees[root].target == Some(LISTED));

    let forest = Forest {
        x: x.clone(),
        keys: key_tables(b, keys.keys().copied(), x.ty),
        trees: b.vector(table),
        links: b.vector(links),
        values: b.numbers(x.ty, values),
        votes: has_lists.then(|| vote_tables(b, trees, &slots, x.ty, *aggregate)),
        aggregate: *aggregate,
        visits: trees.roots.iter().map(|&root| subtrees[root].depth as usize + 1).sum(),
    };
    with_dense_operands(b, forest, outputs)
}

/// What lies below each node. `order` has parents before their children.
fn subtrees(trees: &Ensemble, order: &[usize]) -> Vec<Subtree> {
    let mut subtrees = vec![Subtree { depth: 0, target: None }; trees.nodes.len()];
    for &node in order.iter().rev() {
        subtrees[node] = match &trees.nodes[node] {
            TreeNode::Leaf(votes) if votes.len() > 1 => Subtree { depth: 0, target: Some(LISTED) },
            TreeNode::Leaf(votes) => Subtree { depth: 0, target: votes.first().map(|vote| vote.0 as u32) },
            TreeNode::Split(split) => {
                let [a, b] = split.children.map(|child| subtrees[child]);
                let differ = a.target.zip(b.target).is_some_and(|(a, b)| a != b);
                let target = if differ { Some(LISTED) } else { a.target.or(b.target) };
                Subtree { depth: a.depth.max(b.depth) + 1, target }
            }
        };
    }
    subtrees
}

/// The comparison that sends every feature of the type `ty` where the node does. `None` for a leaf.
fn comparison(node: &TreeNode, ty: ElementType) -> Option<Comparison> {
    let &TreeNode::Split(Split { feature, ref test, children: [fails, passes], passes_nan }) = node else {
        return None;
    };
    // The test parts the numbers into those up to a bound, which go to `low`, and those that go to `high`.
    let (bound, low, high) = match *test {
        Test::AtMost(value) => (at_most(value, ty), passes, fails),
        Test::Below(value) => (below(value, ty), passes, fails),
        Test::Above(value) if !value.is_nan() => (at_most(value, ty), fails, passes),
        Test::AtLeast(value) if !value.is_nan() => (below(value, ty), fails, passes),
        Test::Above(_) | Test::AtLeast(_) => (None, passes, fails),
        Test::Among(ref members) => {
            let key = among(feature, members, passes_nan, ty);
            return Some(Comparison { key, threshold: 0.5, children: [fails, passes] });
        }
    };
    let for_nan = if passes_nan { passes } else { fails };
    Some(match bound.filter(|&bound| bound < f64::INFINITY) {
        Some(bound) if for_nan == low => {
            Comparison { key: Key::Plain(feature), threshold: bound, children: [low, high] }
        }
        Some(bound) => {
            let threshold = below(-bound, ty).unwrap_or(f64::NEG_INFINITY);
            Comparison { key: Key::Negated(feature), threshold, children: [high, low] }
        }
        // All numbers go one way, so what is left to ask is whether the feature is NaN.
        None => {
            let children = [if bound.is_some() { low } else { high }, for_nan];
            Comparison { key: among(feature, &[], true, ty), threshold: 0.5, children }
        }
    })
}

/// The largest number of the type `ty` that is at most `value`.
fn at_most(value: f64, ty: ElementType) -> Option<f64> {
    let nearest = Scalar::from(value).cast(ty).to_f64();
    if nearest > value { below(nearest, ty) } else { Some(nearest).filter(|nearest| !nearest.is_nan()) }
}

/// The largest number of the type `ty` that is less than `value`.
fn below(value: f64, ty: ElementType) -> Option<f64> {
    let nearest = Scalar::from(value).cast(ty).to_f64();
    let previous = if ty == F64 { nearest.next_down() } else { (nearest as f32).next_down().into() };
    [nearest, previous].into_iter().find(|&number| number < value)
}

/// Members that no number of the type `ty` equals are left out.
fn among(feature: usize, members: &[f64], has_nan: bool, ty: ElementType) -> Key {
    let mut members: Vec<f64> = members.iter().copied().filter(|&x| Scalar::from(x).cast(ty).to_f64() == x).collect();
    members.sort_by(f64::total_cmp);
    members.extend(has_nan.then_some(f64::NAN));
    Key::Among(feature, members.into_iter().map(f64::to_bits).collect())
}

fn key_tables<'a>(b: &mut Builder, keys: impl Iterator<Item = &'a Key>, ty: ElementType) -> ForestKeys {
    let (mut plain, mut negated, mut sets, mut members) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for key in keys {
        match key {
            Key::Plain(feature) => plain.push(*feature as u32),
            Key::Negated(feature) => negated.push(*feature as u32),
            Key::Among(feature, set) => {
                sets.extend([*feature, members.len(), members.len() + set.len()].map(|number| number as u32));
                members.extend(set.iter().copied().map(f64::from_bits));
            }
        }
    }
    let [plain, negated, sets] = [plain, negated, sets].map(|table| b.vector(table));
    ForestKeys { plain, negated, sets, members: b.numbers(ty, members) }
}

fn vote_tables(
    b: &mut Builder,
    trees: &Ensemble,
    slots: &[usize],
    ty: ElementType,
    aggregate: Aggregate,
) -> ForestVotes {
    let (mut ranges, mut counted) = (Vec::new(), Vec::<(usize, f64)>::new());
    for node in &trees.nodes {
        let start = counted.len() as u32;
        if let TreeNode::Leaf(votes) = node {
            counted.extend(votes.iter().filter(|(_, weight)| *weight != f64::from(aggregate.neutral())));
        }
        ranges.push([start, counted.len() as u32]);
    }
    let ranges = b.vector(slots.iter().flat_map(|&node| ranges[node]).collect());
    let targets = b.vector(counted.iter().map(|vote| vote.0 as u32).collect());
    let weights = b.numbers(ty, counted.iter().map(|vote| vote.1));
    ForestVotes { ranges, targets, weights }
}
