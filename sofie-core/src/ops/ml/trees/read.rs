//! Reads trees from the parallel lists of attributes that ONNX stores them in.

use std::collections::{HashMap, HashSet};

use crate::ir::{Ensemble, Split, Test, TreeNode};
use crate::ops::ml::{elements, listed};
use crate::ops::prelude::*;

/// The kinds of node, in the order of their numbers in `TreeEnsemble`.
const MODES: [&str; 7] =
    ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER"];

/// The encoding of `TreeEnsembleClassifier` and `TreeEnsembleRegressor`, in which a node has the id of its tree and an
/// id of its own. The names of the lists of votes start with `prefix`.
pub fn by_id(op: &mut Lowering, prefix: &str) -> Result<Ensemble> {
    op.ignore(&["nodes_hitrates", "nodes_hitrates_as_tensor"]);
    let modes: &[String] = op.need("nodes_modes")?;
    let lists = ["nodes_treeids", "nodes_nodeids", "nodes_featureids", "nodes_falsenodeids", "nodes_truenodeids"];
    let [tree_ids, node_ids, features, failing, passing] = integers(op, lists, modes.len())?;
    let values = reals(op, &["nodes_values", "nodes_values_as_tensor"], Some(modes.len()))?;
    let tracks_nan = tracks_nan(op, modes.len())?;

    let mut positions = HashMap::new();
    for (at, (&tree, &node)) in tree_ids.iter().zip(&node_ids).enumerate() {
        ensure!(positions.insert((tree, node), at).is_none(), "tree {tree} has two nodes with the id {node}");
    }
    let position = |tree: i64, node: i64| {
        positions.get(&(tree, node)).copied().ok_or_else(|| Error::invalid(format!("tree {tree} has no node {node}")))
    };
    let (mut trees, mut rooted) = (Ensemble::default(), HashSet::new());
    for (at, mode) in modes.iter().enumerate() {
        let tree = tree_ids[at];
        trees.nodes.push(match MODES[..6].iter().position(|name| name == mode) {
            Some(mode) => {
                let children = [position(tree, failing[at])?, position(tree, passing[at])?];
                split(mode, features[at], vec![values[at]], children, tracks_nan[at])?
            }
            None if mode == "LEAF" => TreeNode::Leaf(Vec::new()),
            None => bail!("a node's mode is {mode:?}, but must be \"LEAF\" or one of {:?}", &MODES[..6]),
        });
    }
    // A tree's root is the first of its nodes that is no node's child.
    let children: HashSet<usize> = trees.nodes.iter().flat_map(TreeNode::children).copied().collect();
    trees.roots = (0..modes.len()).filter(|at| !children.contains(at) && rooted.insert(tree_ids[*at])).collect();
    if let Some(tree) = tree_ids.iter().find(|tree| !rooted.contains(tree)) {
        bail!("tree {tree} has no root: its nodes form a cycle");
    }

    let [weights, as_tensor, tree_ids, node_ids, targets] =
        ["weights", "weights_as_tensor", "treeids", "nodeids", "ids"].map(|name| format!("{prefix}_{name}"));
    let weights = reals(op, &[&weights, &as_tensor], None)?;
    let [tree_ids, node_ids, targets] = integers(op, [&tree_ids, &node_ids, &targets], weights.len())?;
    for (at, weight) in weights.into_iter().enumerate() {
        // Old exporters give votes to splits too, where they mean nothing.
        if let TreeNode::Leaf(votes) = &mut trees.nodes[position(tree_ids[at], node_ids[at])?] {
            votes.push((index(targets[at], usize::MAX, "target")?, weight));
        }
    }
    Ok(trees)
}

/// The encoding of `TreeEnsemble`, which has splits and leaves in lists of their own and names them by position.
pub fn by_position(op: &mut Lowering) -> Result<Ensemble> {
    op.ignore(&["nodes_hitrates"]);
    let values = reals(op, &["nodes_splits"], None)?;
    let (splits, weights) = (values.len(), reals(op, &["leaf_weights"], None)?);
    let lists = ["nodes_featureids", "nodes_falsenodeids", "nodes_truenodeids", "nodes_falseleafs", "nodes_trueleafs"];
    let [features, failing, passing, fails_to_leaf, passes_to_leaf] = integers(op, lists, splits)?;
    let (modes, tracks_nan) = (reals(op, &["nodes_modes"], Some(splits))?, tracks_nan(op, splits)?);
    let members = reals(op, &["membership_values"], None)?;
    let mut sets = members.split_inclusive(|member| member.is_nan());

    let child = |id: i64, is_leaf: i64| match is_leaf {
        0 => index(id, splits, "node"),
        _ => Ok(splits + index(id, weights.len(), "leaf")?),
    };
    let mut nodes = Vec::new();
    for at in 0..splits {
        let mode = index(modes[at] as i64, MODES.len(), "mode")?;
        let values = match MODES[mode] {
            "BRANCH_MEMBER" => {
                sets.next().ok_or_else(|| Error::invalid(format!("node {at} has no membership_values")))?
            }
            _ => &values[at..=at],
        };
        let children = [child(failing[at], fails_to_leaf[at])?, child(passing[at], passes_to_leaf[at])?];
        nodes.push(split(mode, features[at], values.to_vec(), children, tracks_nan[at])?);
    }
    let [targets] = integers(op, ["leaf_targetids"], weights.len())?;
    for (target, &weight) in targets.into_iter().zip(&weights) {
        nodes.push(TreeNode::Leaf(vec![(index(target, usize::MAX, "target")?, weight)]));
    }
    let roots: Vec<i64> = op.need("tree_roots")?;
    Ok(Ensemble { roots: roots.into_iter().map(|root| index(root, splits, "root")).collect::<Result<_>>()?, nodes })
}

/// A node of one of [`MODES`]. `values` is its threshold or its set.
fn split(mode: usize, feature: i64, values: Vec<f64>, mut children: [usize; 2], tracks_nan: bool) -> Result<TreeNode> {
    let mut passes_nan = tracks_nan;
    let test = match MODES[mode] {
        "BRANCH_LEQ" => Test::AtMost(values[0]),
        "BRANCH_LT" => Test::Below(values[0]),
        "BRANCH_GTE" => Test::AtLeast(values[0]),
        "BRANCH_GT" => Test::Above(values[0]),
        "BRANCH_NEQ" => {
            // NaN differs from everything, whatever the node says of missing values.
            (children, passes_nan) = ([children[1], children[0]], false);
            Test::Among(values)
        }
        _ => Test::Among(values),
    };
    Ok(TreeNode::Split(Split { feature: index(feature, usize::MAX, "feature")?, test, children, passes_nan }))
}

/// An index below `count` that also fits the runtime's tables.
fn index(number: i64, count: usize, what: &str) -> Result<usize> {
    let count = count.min(i32::MAX as usize);
    let index = usize::try_from(number).ok().filter(|&index| index < count);
    index.ok_or_else(|| Error::invalid(format!("{what} {number} is out of range: it must be in 0..{count}")))
}

fn tracks_nan(op: &mut Lowering, count: usize) -> Result<Vec<bool>> {
    const NAME: &str = "nodes_missing_value_tracks_true";
    if op.get::<Vec<i64>>(NAME)?.is_none_or(|flags| flags.is_empty()) {
        return Ok(vec![false; count]);
    }
    let [flags] = integers(op, [NAME], count)?;
    Ok(flags.into_iter().map(|flag| flag != 0).collect())
}

/// Lists that must have `count` integers each.
fn integers<const N: usize>(op: &mut Lowering, names: [&str; N], count: usize) -> Result<[Vec<i64>; N]> {
    let mut lists = [const { Vec::new() }; N];
    for (list, name) in lists.iter_mut().zip(names) {
        *list = op.get_or(name, Vec::new())?;
        ensure!(list.len() == count, "attribute {name:?} has {} numbers, but needs {count}", list.len());
    }
    Ok(lists)
}

/// The numbers in one of these attributes, which must be `count` if that is given.
fn reals(op: &mut Lowering, names: &[&str], count: Option<usize>) -> Result<Vec<f64>> {
    let list = listed(op, names)?;
    ensure!(list.as_ref().is_none_or(|list| Class::Number.has(list.ty)), "attribute {:?} must hold numbers", names[0]);
    let numbers = list.map_or(Ok(Vec::new()), |list| elements(op, &list))?;
    let (given, count) = (numbers.len(), count.unwrap_or(numbers.len()));
    ensure!(given == count, "attribute {:?} has {given} numbers, but needs {count}", names[0]);
    Ok(numbers.into_iter().map(Scalar::to_f64).collect())
}
