//! Puts operators in an order in which each comes after those that it reads.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use super::label;
use crate::{Attribute, Graph, Operator, Result, bail};

/// The operators of a graph or a function, sorted.
pub(super) struct SortedNodes<'m> {
    pub nodes: Vec<&'m Operator>,
    pub is_main_graph: bool,
    /// The position of the last node that reads each name.
    last_read: HashMap<&'m str, usize>,
    outputs: HashSet<&'m str>,
}

impl<'m> SortedNodes<'m> {
    /// Keeps the order of the file where that is possible.
    pub fn new(operators: &'m [Operator], outputs: &[&'m str]) -> Result<Self> {
        let mut writers = HashMap::new();
        for (at, node) in operators.iter().enumerate() {
            for name in node.outputs.iter().filter(|name| !name.is_empty()) {
                if let Some(first) = writers.insert(name.as_str(), at) {
                    bail!("{name:?} is written twice: by {} and by {}", label(&operators[first]), label(node));
                }
            }
        }
        let reads: Vec<Vec<&str>> = operators.iter().map(reads).collect();
        let sources = |at: usize| reads[at].iter().filter_map(|name| writers.get(name).copied());
        let mut readers = vec![Vec::new(); operators.len()];
        (0..operators.len()).for_each(|at| sources(at).for_each(|source| readers[source].push(at)));
        let mut waiting: Vec<usize> = (0..operators.len()).map(|at| sources(at).count()).collect();
        let mut ready: BinaryHeap<_> = (0..operators.len()).filter(|&at| waiting[at] == 0).map(Reverse).collect();
        let (mut nodes, mut last_read) = (Vec::new(), HashMap::new());
        while let Some(Reverse(at)) = ready.pop() {
            last_read.extend(reads[at].iter().map(|&name| (name, nodes.len())));
            nodes.push(&operators[at]);
            for &reader in &readers[at] {
                waiting[reader] -= 1;
                if waiting[reader] == 0 {
                    ready.push(Reverse(reader));
                }
            }
        }
        if let Some(stuck) = waiting.iter().position(|&count| count > 0) {
            let (mut seen, mut at) = (HashSet::new(), stuck);
            while seen.insert(at) {
                at = sources(at).find(|&source| waiting[source] > 0).unwrap_or(at);
            }
            let next = sources(at).find(|&source| waiting[source] > 0).unwrap_or(at);
            bail!(
                "the graph has a cycle: {} needs {}, which needs its output",
                label(&operators[at]),
                label(&operators[next])
            );
        }
        Ok(Self { nodes, is_main_graph: false, last_read, outputs: outputs.iter().copied().collect() })
    }

    /// Only the nodes that `output` needs, if the names in `given` need none.
    pub fn leading_to(operators: &'m [Operator], output: &'m str, given: &[&str]) -> Result<Self> {
        let (mut sorted, mut needed) = (Self::new(operators, &[output])?, HashSet::from([output]));
        let mut nodes = Vec::new();
        for &node in sorted.nodes.iter().rev() {
            if node.outputs.iter().any(|name| needed.contains(name.as_str()) && !given.contains(&name.as_str())) {
                needed.extend(reads(node));
                nodes.push(node);
            }
        }
        nodes.reverse();
        sorted.last_read = nodes
            .iter()
            .enumerate()
            .flat_map(|(at, node)| reads(node).into_iter().map(move |name| (name, at)))
            .collect();
        Ok(Self { nodes, ..sorted })
    }

    /// Whether the node at `position` or a later one reads the name.
    pub fn is_read_from(&self, name: &str, position: usize) -> bool {
        self.last_read.get(name).is_some_and(|&last| last >= position)
    }

    /// Whether the name is still needed when the node at `position` is next.
    pub fn is_live(&self, name: &str, position: usize) -> bool {
        self.is_read_from(name, position) || self.outputs.contains(name)
    }
}

/// The operators in an order in which they can run.
pub fn in_order(operators: &[Operator]) -> Result<Vec<&Operator>> {
    Ok(SortedNodes::new(operators, &[])?.nodes)
}

pub(super) fn subgraphs(node: &Operator) -> impl Iterator<Item = &Graph> {
    node.attributes
        .values()
        .filter_map(|attribute| if let Attribute::Graph(graph) = attribute { Some(graph) } else { None })
}

/// The names that a node reads, with those that its subgraphs take from outside.
pub(crate) fn reads(node: &Operator) -> Vec<&str> {
    let mut names: Vec<&str> = node.inputs.iter().map(String::as_str).collect();
    for graph in subgraphs(node) {
        let written = graph.operators.iter().flat_map(|inner| &inner.outputs);
        let named = graph.inputs.iter().map(|input| &input.name).chain(written).map(String::as_str);
        let own: HashSet<&str> = named.chain(graph.initializers.iter().map(|tensor| tensor.name())).collect();
        let read =
            graph.operators.iter().flat_map(reads).chain(graph.outputs.iter().map(|output| output.name.as_str()));
        names.extend(read.filter(|name| !own.contains(name)));
    }
    names
}
