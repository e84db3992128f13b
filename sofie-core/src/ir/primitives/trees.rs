//! Ensembles of decision trees.

use std::sync::Arc;

pub use sofie_base::reference::trees::Aggregate;

use crate::ir::fields::Fields;
use crate::ir::{Printer, Tensor};
use crate::{Result, attributes, ensure, records};

records! {
    /// Scores each row of `x`, which is of `f32` or `f64`. The output has a column for each target.
    pub struct Trees {
        x: Tensor,
        ensemble: Arc<Ensemble>,
        aggregate: Aggregate,
    }
}

attributes!(Aggregate);

/// Trees as the model has them. They may share nodes.
#[derive(Debug, Default, PartialEq)]
pub struct Ensemble {
    pub roots: Vec<usize>,
    pub nodes: Vec<TreeNode>,
}

#[derive(Debug, PartialEq)]
pub enum TreeNode {
    Split(Split),
    /// Pairs of a target and a weight.
    Leaf(Vec<(usize, f64)>),
}

#[derive(Debug, PartialEq)]
pub struct Split {
    pub feature: usize,
    pub test: Test,
    /// The nodes for a feature that fails the test, and for one that passes it.
    pub children: [usize; 2],
    pub passes_nan: bool,
}

#[derive(Debug, PartialEq)]
pub enum Test {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    Above(f64),
    Among(Vec<f64>),
}

impl TreeNode {
    pub fn split(&self) -> Option<&Split> {
        if let Self::Split(split) = self { Some(split) } else { None }
    }

    pub fn children(&self) -> &[usize] {
        self.split().map_or(&[], |split| &split.children)
    }
}

impl Ensemble {
    /// The nodes that can be reached, each tree's together and parents first. A cycle is an error.
    pub fn reachable(&self) -> Result<Vec<usize>> {
        let (mut is_entered, mut is_done) = (vec![false; self.nodes.len()], vec![false; self.nodes.len()]);
        let mut children_first = Vec::new();
        let mut stack: Vec<(usize, bool)> = self.roots.iter().map(|&root| (root, false)).collect();
        while let Some((node, is_leaving)) = stack.pop() {
            if is_leaving {
                is_done[node] = true;
                children_first.push(node);
            } else if !is_done[node] {
                ensure!(!is_entered[node], "the nodes of a tree form a cycle, through the one at position {node}");
                is_entered[node] = true;
                stack.push((node, true));
                stack.extend(self.nodes[node].children().iter().map(|&child| (child, false)));
            }
        }
        children_first.reverse();
        Ok(children_first)
    }

    /// The target and the weight of every vote of every leaf.
    pub fn votes(&self) -> impl Iterator<Item = (usize, f64)> {
        self.nodes.iter().flat_map(|node| if let TreeNode::Leaf(votes) = node { &votes[..] } else { &[] }).copied()
    }

    /// How many targets it takes to hold every vote.
    pub fn targets(&self) -> usize {
        self.votes().map(|(target, _)| target + 1).max().unwrap_or(1)
    }
}

impl Fields for Arc<Ensemble> {
    fn print(&self, printer: &mut Printer) {
        printer.record(&[("trees", &self.roots.len()), ("nodes", &self.nodes.len())]);
    }
}
