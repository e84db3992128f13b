//! A graph with features, as the graph networks of `sofie::gnn` take and give it.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::tensors::Layout;
use crate::{Error, Model, Tensor, Value, View};

/// A directed graph with a row of features for each node, for each edge, and for the whole.
///
/// ```
/// use sofie_runtime::{GnnData, Tensor};
///
/// let nodes = Tensor::new(vec![0.1, 0.2, 0.3], [3, 1])?;
/// let edges = Tensor::new(vec![1.0, 2.0, 3.0, 4.0], [2, 2])?;
/// let globals = Tensor::new(vec![9.8], [1, 1])?;
/// let graph = GnnData::new(nodes, edges, globals, vec![0, 1], vec![2, 2])?;
/// assert_eq!(graph.concat(&graph)?.edges().shape(), [2, 4]);
/// # Ok::<(), sofie_runtime::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct GnnData {
    nodes: Tensor<f32, 2>,
    edges: Tensor<f32, 2>,
    globals: Tensor<f32, 2>,
    /// The senders and the receivers, which graphs of one structure share.
    ends: Arc<[Vec<i64>; 2]>,
}

impl GnnData {
    /// A graph whose edge `i` goes from node `senders[i]` to node `receivers[i]`. `globals` has one row.
    pub fn new(
        nodes: Tensor<f32, 2>,
        edges: Tensor<f32, 2>,
        globals: Tensor<f32, 2>,
        senders: Vec<i64>,
        receivers: Vec<i64>,
    ) -> Result<Self, Error> {
        let counts = [edges.shape()[0], senders.len(), receivers.len()];
        if counts != [counts[0]; 3] {
            return Err(Error::argument("the graph has {} edges, {} senders and {} receivers", &counts));
        }
        if globals.shape()[0] != 1 {
            return Err(Error::argument("the global features have {} rows, but must have 1", &[globals.shape()[0]]));
        }
        for (edge, (&sender, &receiver)) in senders.iter().zip(&receivers).enumerate() {
            let facts = [edge as i64, sender, receiver, nodes.shape()[0] as i64];
            if [sender, receiver].iter().any(|node| !(0..facts[3]).contains(node)) {
                return Err(Error::signed("edge {} goes from node {} to node {}, but the graph has {} nodes", &facts));
            }
        }
        Ok(Self { nodes, edges, globals, ends: Arc::new([senders, receivers]) })
    }

    /// A graph of the same structure with other features.
    pub fn with_features(
        &self,
        nodes: Tensor<f32, 2>,
        edges: Tensor<f32, 2>,
        globals: Tensor<f32, 2>,
    ) -> Result<Self, Error> {
        let new = Self { nodes, edges, globals, ends: self.ends.clone() };
        self.check_rows(&new)?;
        Ok(new)
    }

    /// A row for each node.
    pub fn nodes(&self) -> View<'_, f32, 2> {
        self.nodes.view()
    }

    /// A row for each edge.
    pub fn edges(&self) -> View<'_, f32, 2> {
        self.edges.view()
    }

    /// One row for the whole graph.
    pub fn globals(&self) -> View<'_, f32, 2> {
        self.globals.view()
    }

    /// The node that each edge leaves.
    pub fn senders(&self) -> View<'_, i64, 1> {
        self.ends[0].as_slice().into()
    }

    /// The node that each edge enters.
    pub fn receivers(&self) -> View<'_, i64, 1> {
        self.ends[1].as_slice().into()
    }

    /// The features of this graph followed by those of `other`, which must have the same nodes and edges.
    pub fn concat(&self, other: &Self) -> Result<Self, Error> {
        self.check_rows(other)?;
        let differs = |&edge: &usize| (0..2).any(|end| self.ends[end][edge] != other.ends[end][edge]);
        if let Some(edge) = (0..self.edges.shape()[0]).find(differs) {
            return Err(Error::argument("the graphs differ: edge {} joins other nodes", &[edge]));
        }
        let both = |part: fn(&Self) -> View<f32, 2>| Tensor::concat(&[part(self), part(other)], 1, Layout::RowMajor);
        self.with_features(both(Self::nodes)?, both(Self::edges)?, both(Self::globals)?)
    }

    /// The graph that the session of a graph network makes of this one.
    pub fn apply(&self, network: &mut (impl Model + ?Sized)) -> Result<Self, Error> {
        let (features, ends) = ([self.nodes(), self.edges(), self.globals()], [self.senders(), self.receivers()]);
        let ([nodes, edges, globals], [senders, receivers]) = (&features, &ends);
        network.run_values(&[nodes.into(), edges.into(), globals.into(), senders.into(), receivers.into()])?;
        let output = |at: usize| {
            let features = if let Some(Value::Tensor(any)) = network.output(at) { any.typed() } else { None };
            let missing = || Error::argument("output {} of the model is not a matrix of f32", &[at]);
            features.map(|features: View<f32, 2>| features.to_tensor()).ok_or_else(missing)
        };
        self.with_features(output(0)?, output(1)?, output(2)?)
    }

    fn check_rows(&self, other: &Self) -> Result<(), Error> {
        let parts = [
            ("the graphs differ: they have {} and {} nodes", &self.nodes, &other.nodes),
            ("the graphs differ: they have {} and {} edges", &self.edges, &other.edges),
            ("the graphs differ: they have {} and {} rows of global features", &self.globals, &other.globals),
        ];
        let differing = parts.into_iter().find(|(_, own, other)| own.shape()[0] != other.shape()[0]);
        differing
            .map_or(Ok(()), |(message, own, other)| Err(Error::argument(message, &[own.shape()[0], other.shape()[0]])))
    }
}
