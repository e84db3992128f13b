//! Lays trees out as the runtime's `Forest`, in which every split is `key > threshold` and NaN fails it.

use std::collections::BTreeMap;

use sofie_base::reference::trees::{Aggregate, BLOCK_ROWS, LISTED};

use super::{Split, Test, TreeNode, Trees};
use crate::ops::prelude::*;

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

/// Scores the rows of `x`, which is of `f32` or `f64`.
pub fn call(op: &mut Lowering, trees: &Trees, x: &Tensor, targets: usize, aggregate: Aggregate) -> Result<Tensor> {
    let (order, subtrees) = surveyed(trees)?;
    let splits = || {
        order
            .iter()
            .filter_map(|&node| if let TreeNode::Split(split) = &trees.nodes[node] { Some(split) } else { None })
    };
    let needed = Dim::from(splits().map(|split| split.feature + 1).max().unwrap_or(0));
    op.require(
        needed.at_most(&x.shape[1]),
        "the trees read {} features, but the input has {}",
        &[&needed, &x.shape[1]],
    )?;

    // The roots come first. Then each split has a pair of places for its children, wherever it stands itself.
    let comparisons: Vec<Option<Comparison>> = trees.nodes.iter().map(|node| comparison(node, x.ty)).collect();
    let (mut places, mut first_children) = (trees.roots.clone(), vec![0; trees.nodes.len()]);
    let mut keys = BTreeMap::new();
    for (node, comparison) in order.iter().filter_map(|&node| Some((node, comparisons[node].as_ref()?))) {
        first_children[node] = places.len() as u32;
        places.extend(comparison.children);
        keys.insert(&comparison.key, 0);
    }
    keys.values_mut().zip(1..).for_each(|(number, next)| *number = next);

    let (mut links, mut values) = (Vec::new(), Vec::new());
    for (&node, place) in places.iter().zip(0u32..) {
        let (link, value) = match (&comparisons[node], &trees.nodes[node]) {
            (Some(comparison), _) => ([keys[&comparison.key], first_children[node]], comparison.threshold),
            (None, TreeNode::Leaf(votes)) if votes.len() == 1 => ([0, place], votes[0].1),
            (None, _) => ([0, place], aggregate.neutral().into()),
        };
        links.extend(link);
        values.push(value);
    }
    let described = |(&root, place): (&usize, u32)| [place, subtrees[root].depth, subtrees[root].target.unwrap_or(0)];
    let table: Vec<u32> = trees.roots.iter().zip(0..).flat_map(described).collect();
    let has_lists = trees.roots.iter().any(|&root| subtrees[root].target == Some(LISTED));

    let forest = code!(
        "reference::trees::Forest { keys: {}, trees: {}, links: {}, values: {}, votes: {}, aggregate: {} }",
        key_tables(op, keys.keys().copied(), x.ty),
        &op.vector(table),
        &op.vector(links),
        &op.numbers(x.ty, values),
        has_lists.then(|| vote_tables(op, trees, &places, x.ty, aggregate)),
        Code::verbatim(format!("reference::trees::Aggregate::{aggregate:?}")),
    );
    let y = op.fresh(x.ty, &[x.shape[0].clone(), targets.into()])?;
    op.call(code!("kernels::trees::score(cx, {}, {}, {}, {})?", forest, [&x.shape[1], &y.shape[1]], x, out(&y)))?
        .scratch(x.shape[0].min(BLOCK_ROWS) * ((keys.len() + 1) * x.ty.size()))
        .flops(&x.shape[0] * trees.roots.iter().map(|&root| subtrees[root].depth as usize + 1).sum::<usize>());
    Ok(y)
}

/// The nodes that can be reached, each tree's together and parents first, and what lies below every one of them.
fn surveyed(trees: &Trees) -> Result<(Vec<usize>, Vec<Subtree>)> {
    let (mut is_entered, mut is_done) = (vec![false; trees.nodes.len()], vec![false; trees.nodes.len()]);
    let (mut order, mut subtrees) = (Vec::new(), vec![Subtree { depth: 0, target: None }; trees.nodes.len()]);
    let mut stack: Vec<(usize, bool)> = trees.roots.iter().rev().map(|&root| (root, false)).collect();
    while let Some((node, is_leaving)) = stack.pop() {
        if is_leaving {
            is_done[node] = true;
            subtrees[node] = match &trees.nodes[node] {
                TreeNode::Leaf(votes) if votes.len() > 1 => Subtree { depth: 0, target: Some(LISTED) },
                TreeNode::Leaf(votes) => Subtree { depth: 0, target: votes.first().map(|vote| vote.0 as u32) },
                TreeNode::Split(split) => {
                    let [a, b] = split.children.map(|child| subtrees[child]);
                    let differ = a.target.zip(b.target).is_some_and(|(a, b)| a != b);
                    Subtree {
                        depth: a.depth.max(b.depth) + 1,
                        target: if differ { Some(LISTED) } else { a.target.or(b.target) },
                    }
                }
            };
        } else if !is_done[node] {
            ensure!(!is_entered[node], "the nodes of a tree form a cycle, through the one at position {node}");
            is_entered[node] = true;
            order.push(node);
            stack.push((node, true));
            stack.extend(trees.nodes[node].children().iter().map(|&child| (child, false)));
        }
    }
    Ok((order, subtrees))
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

fn key_tables<'a>(op: &mut Lowering, keys: impl Iterator<Item = &'a Key>, ty: ElementType) -> Code {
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
    let [plain, negated, sets] = [plain, negated, sets].map(|table| op.vector(table));
    let members = op.numbers(ty, members);
    code!("reference::trees::Keys { plain: {}, negated: {}, sets: {}, members: {} }", &plain, &negated, &sets, &members)
}

fn vote_tables(op: &mut Lowering, trees: &Trees, places: &[usize], ty: ElementType, aggregate: Aggregate) -> Code {
    let (mut ranges, mut counted) = (Vec::new(), Vec::<(usize, f64)>::new());
    for node in &trees.nodes {
        let start = counted.len() as u32;
        if let TreeNode::Leaf(votes) = node {
            counted.extend(votes.iter().filter(|(_, weight)| *weight != f64::from(aggregate.neutral())));
        }
        ranges.push([start, counted.len() as u32]);
    }
    let ranges = op.vector(places.iter().flat_map(|&node| ranges[node]).collect());
    let targets = op.vector(counted.iter().map(|vote| vote.0 as u32).collect());
    let weights = op.numbers(ty, counted.iter().map(|vote| vote.1));
    code!("reference::trees::Votes { ranges: {}, targets: {}, weights: {} }", &ranges, &targets, &weights)
}
