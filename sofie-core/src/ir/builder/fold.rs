//! Computes nodes whose operands are all constant.

use super::Builder;
use crate::ir::evaluate::{outputs_of, work};
use crate::ir::{Node, Primitive, Tensor};

/// Any node may take this many steps to fold.
pub(crate) const FREE_WORK: f64 = (1 << 18) as f64;
/// It may take this many more for each element that it reads from a constant or writes.
pub(crate) const WORK_PER_ELEMENT: f64 = 512.0;

impl Builder {
    /// The steps that it takes to fold `node`, if it may be folded.
    pub(crate) fn work_to_fold(&self, node: &Node) -> Option<f64> {
        let operands = node.operands();
        let is_ready = !node.has_effect()
            && !node.is_random()
            && !matches!(node.primitive, Primitive::Target(_))
            && operands.iter().all(|x| self.values.is_constant(x))
            && node.outputs.iter().all(|y| y.fixed().is_some());
        // Indices and counts become part of the code, which must not depend on weights that are going to be replaced.
        let inlines_weights = || {
            !matches!(node.primitive, Primitive::Map(_))
                && operands.iter().any(|x| !self.values.may_inline(x))
                && node.outputs.iter().any(|y| self.values.may_inline(y))
        };
        if !is_ready || inlines_weights() {
            return None;
        }
        let stored = |x: &Tensor| x.count().estimate().min(self.values[x.value].len.estimate()) as f64;
        let elements: f64 = operands.into_iter().chain(&node.outputs).map(stored).sum();
        Some(work(node, &self.values, &self.strings)).filter(|&work| work <= FREE_WORK + WORK_PER_ELEMENT * elements)
    }

    /// Makes the outputs of `node` constants, if they can be computed now. A node that would fail is left to fail,
    /// and one that takes too long, or for whose results there is no memory, is left to run.
    pub fn fold(&mut self, node: &Node) -> bool {
        if self.work_to_fold(node).is_none() {
            return false;
        }
        let Ok(results) = outputs_of(node, &self.values, &mut self.strings) else { return false };
        let is_literal = node.operands().into_iter().all(|x| self.values.may_inline(x));
        let largest = node.operands().into_iter().max_by_key(|x| self.values[x.value].len.estimate());
        let name = largest.and_then(|x| self.values[x.value].name.clone());
        for (y, data) in node.outputs.iter().zip(results) {
            let value = &mut self.values[y.value];
            (value.data, value.is_literal) = (Some(data), is_literal);
            value.name = value.name.take().or(name.clone());
        }
        true
    }

    /// Makes `x` a constant if the node that writes it reads only constants. The result is whether it is one.
    pub fn make_constant(&mut self, x: &Tensor) -> bool {
        if let Some(node) = self.producer(x).filter(|_| !self.values.is_constant(x)).cloned() {
            self.fold(&node);
        }
        self.values.is_constant(x)
    }
}
