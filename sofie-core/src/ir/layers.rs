//! Small dense layers that follow each other, as one primitive.

use super::Tensor;
use crate::ir::expr::Expr;

/// Sends each row of a matrix through every layer. The node's inputs are the parts of that matrix, each followed by
/// its indices if it has them, and then the constant weights and bias of each layer.
#[derive(Clone, Debug, PartialEq)]
pub struct Layers {
    /// The parts lie side by side. For each, whether indices pick its rows.
    pub picked: Vec<bool>,
    pub layers: Vec<Layer>,
    /// Whether a softmax of each row follows the last layer.
    pub softmax: bool,
}

/// `activation(clamp(x × weights + bias))`
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    pub clamp: Option<[f32; 2]>,
    /// It has one input, and runs on vectors.
    pub activation: Option<Expr>,
}

impl Layers {
    /// Whether the last layer has no activation yet.
    pub fn is_open(&self) -> bool {
        !self.softmax && self.layers.last().is_some_and(|layer| layer.activation.is_none())
    }

    /// Each part among a node's inputs, with its indices.
    pub fn parts<'a>(&self, inputs: &'a [Tensor]) -> Vec<(&'a Tensor, Option<&'a Tensor>)> {
        let mut inputs = inputs.iter();
        let part = |&picked: &bool| Some((inputs.next()?, if picked { inputs.next() } else { None }));
        self.picked.iter().map_while(part).collect()
    }

    /// The weights and the bias of each layer among a node's inputs.
    pub fn constants<'a>(&self, inputs: &'a [Tensor]) -> &'a [[Tensor; 2]] {
        inputs[inputs.len() - 2 * self.layers.len()..].as_chunks().0
    }
}
