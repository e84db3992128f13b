//! What one step of a graph network computes.

use crate::RModel;

/// How many rows of features become one. No rows give zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    /// Their sum.
    Sum,
    /// Their mean.
    Mean,
    /// The largest of each feature.
    Max,
}

/// The three functions that update the edges, the nodes and the global features of a graph.
///
/// A function is an [`Mlp`](super::Mlp), or any model that takes rows of `f32` to as many rows. It has one input, which
/// gets its arguments side by side, or one input for each argument.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub(super) edge: RModel,
    pub(super) node: RModel,
    pub(super) global: RModel,
    /// Of the edges into a node, of all edges, and of all nodes. A block without them passes no messages.
    pub(super) aggregates: Option<[Aggregate; 3]>,
}

impl Block {
    /// A block that passes messages. In this order:
    ///
    /// - `e′ = edge(e, receiver, sender, u)`
    /// - `v′ = node(aggregate of incoming e′, v, u)`
    /// - `u′ = global(aggregate of e′, aggregate of v′, u)`
    pub fn full(edge: impl Into<RModel>, node: impl Into<RModel>, global: impl Into<RModel>, all: Aggregate) -> Self {
        Self::full_with(edge, node, global, [all; 3])
    }

    /// [`Block::full`] with its own aggregate for the edges into a node, for all edges, and for all nodes.
    pub fn full_with(
        edge: impl Into<RModel>,
        node: impl Into<RModel>,
        global: impl Into<RModel>,
        aggregates: [Aggregate; 3],
    ) -> Self {
        Self { aggregates: Some(aggregates), ..Self::independent(edge, node, global) }
    }

    /// A block that updates the three apart: `e′ = edge(e)`, `v′ = node(v)` and `u′ = global(u)`.
    pub fn independent(edge: impl Into<RModel>, node: impl Into<RModel>, global: impl Into<RModel>) -> Self {
        Self { edge: edge.into(), node: node.into(), global: global.into(), aggregates: None }
    }
}
