//! The nodes that treat each frame by itself. They run as they are, on the frames that all their operands have.

use super::{Operand, Signal, Streamer, refusal};
use crate::Result;
use crate::ir::fields::{Fields, Operation};
use crate::ir::{Band, IndexMode, Node, Primitive, Special, Tensor};

impl Streamer<'_> {
    pub(super) fn in_parallel(&mut self, mut node: Node, mut operands: Vec<Operand>) -> Result<()> {
        for (x, operand) in node.operands().into_iter().zip(&operands) {
            if let Some(reason) = operand.axis().and_then(|axis| combines_along(&node, x, axis)) {
                return Err(refusal(reason));
            }
        }
        let mut has_length = false;
        node.primitive.visit_sizes(&mut |size| has_length |= self.time.affects(size));
        if has_length {
            return Err(refusal("it uses the length of the whole signal"));
        }
        if !operands.iter().any(|operand| matches!(operand, Operand::Signal(_))) {
            let Some(first) = operands.iter_mut().find(|operand| operand.axis().is_some()) else {
                return Err(refusal(format!(
                    "a {} as long as the signal has no form for blocks",
                    node.primitive.name()
                )));
            };
            *first = Operand::Signal(self.signal(first.clone())?);
        }
        let mut signals =
            operands.iter().filter_map(|operand| if let Operand::Signal(x) = operand { Some(x) } else { None });
        let Some(Signal { merged, mut clock, .. }) = signals.next().cloned() else {
            unreachable!("one has just been made")
        };
        for signal in signals {
            if signal.merged != merged {
                return Err(refusal("its operands have their frames in different orders"));
            }
            clock = self.time.join(&clock, &signal.clock)?;
        }
        let size = &merged[0] * self.time.count(&clock)? * &merged[1];
        for (x, operand) in node.operands_mut().into_iter().zip(operands) {
            *x = match operand {
                Operand::Steady(x) => x,
                Operand::Repeated(x, axis) => x.sliced(axis, 0, &size),
                Operand::Signal(signal) => self.delayed(&signal, &clock)?,
            };
        }
        let (mut outputs, mut stored) = (Vec::new(), Vec::new());
        for old in &node.outputs {
            if old.fixed_shape().is_some() && old.is_empty() {
                outputs.push(old.clone());
                continue;
            }
            let axis = self.time_axis(old)?;
            let block = self.resized(old, axis, &size)?;
            outputs.push(block.clone());
            stored.push((old, Signal { block, axis, merged: merged.clone(), clock: clock.clone() }));
        }
        self.b.add_into(node.primitive, outputs);
        stored.into_iter().try_for_each(|(old, signal)| self.store(old, signal))
    }

    /// A new value that lies as `old` does, with this size along `axis`.
    pub(super) fn resized(&mut self, old: &Tensor, axis: usize, size: &crate::Dim) -> Result<Tensor> {
        let shape = self.simplified(old).sliced(axis, 0, size).shape;
        self.b.fresh_in(old.ty, &shape, &old.axis_order())
    }
}

/// How `node` combines the elements along an axis of its operand `x`, unless it treats them one by one.
fn combines_along(node: &Node, x: &Tensor, axis: usize) -> Option<&'static str> {
    const INDEXES: &str = "it picks frames by their indices";
    let (is, last) = (|operand: &Tensor| std::ptr::eq(x, operand), x.rank() - 1);
    let (combines, reason) = match &node.primitive {
        Primitive::Map(_) | Primitive::Concat(_) | Primitive::Pad(_) | Primitive::Cumulative(_) => (false, ""),
        Primitive::Resize(resize) => (!is(&resize.x), "its scales depend on time"),
        Primitive::Reduce(_) => (node.outputs[0].shape[axis] != x.shape[axis], "it reduces over time"),
        Primitive::ArgReduce(reduce) => (axis == reduce.axis, "it searches over time"),
        Primitive::TopK(_) => (axis == last, "it sorts over time"),
        Primitive::Softmax(_) | Primitive::Norm(_) => (axis == last, "it normalises over time"),
        Primitive::Dft(dft) => (axis == dft.axis || axis == last, "it transforms the whole signal"),
        Primitive::Gather(gather) => (is(&gather.x) && axis == gather.axis, INDEXES),
        Primitive::GatherIndexed(gather) => (is_indexed(&gather.index, x, axis, is(&gather.x)), INDEXES),
        Primitive::Scatter(scatter) => {
            let is_over_indices = matches!(scatter.index.mode, IndexMode::Slices { .. })
                && !is(&scatter.x)
                && axis < scatter.index.indices.rank() - 1;
            (
                is_over_indices
                    || is_indexed(
                        &scatter.index,
                        x,
                        axis,
                        !is(&scatter.updates) || matches!(scatter.index.mode, IndexMode::Elements { .. }),
                    ),
                INDEXES,
            )
        }
        Primitive::MatMul(matmul) => {
            let (mut is_left, mut is_right) = (false, false);
            matmul.a.visit(&mut |operand| is_left |= is(operand));
            matmul.b.visit(&mut |operand| is_right |= is(operand));
            (is_left && axis == last || is_right && axis + 1 == last, "it sums products over time")
        }
        Primitive::Conv(conv) => (
            !(is(&conv.x.values) || conv.x.zero().is_some_and(is)) || axis == 1,
            "its weights or its channels depend on time",
        ),
        Primitive::Pool(_) => (false, ""),
        Primitive::Attention(attention) => {
            let is_over_queries =
                axis + 1 == last && (is(&attention.queries) || attention.mask.as_ref().is_some_and(is));
            let is_apart = axis + 1 < last || is_over_queries && attention.band == Band::default();
            (!is_apart, "it attends to frames that are any distance away; export it with a cache, and use --state")
        }
        Primitive::Recurrent(layer) => (is(&layer.weights) || axis == last, "its weights depend on time"),
        Primitive::GridSample(sample) => {
            (axis > 0 && (is(&sample.image) || axis == last), "it samples frames at any place")
        }
        Primitive::Trees(_) => (axis == last, "its features are frames"),
        Primitive::Special(special) => match &**special {
            Special::IsNonZero(_)
            | Special::CheckRange(_)
            | Special::Lookup(_)
            | Special::Probit(_)
            | Special::OneHot(_) => (false, ""),
            Special::QuantizeDynamically(_) => (true, "its scale spans the whole signal"),
            _ => (true, "this operator has no form for blocks"),
        },
        _ => (true, "it reads frames as sizes"),
    };
    combines.then_some(reason)
}

/// Whether `index` chooses along this axis of `x`, which is the data if `is_data`.
fn is_indexed(index: &crate::ir::Index, x: &Tensor, axis: usize, is_data: bool) -> bool {
    let parts = index.indices.shape.last().and_then(|parts| parts.to_usize()).unwrap_or(x.rank());
    match index.mode {
        IndexMode::Elements { axis: indexed } => is_data && axis == indexed,
        IndexMode::Slices { batch } => is_data && (batch..batch + parts).contains(&axis),
    }
}
