//! Computes nodes whose operands are all constant.

use bytes::Bytes;
use sofie_base::ElementType::{self, F32, F64, I64};
use sofie_base::element::Number;
use sofie_base::reference::matmul::matmul;
use sofie_base::reference::reduction::reduce;

use super::Builder;
use crate::fallible::{into_bytes, room_for, zeros};
use crate::ir::expr::{Expr, Scalar};
use crate::ir::{Node, Primitive, Reduction, Tensor, Values};

impl Builder {
    /// Makes the output of `node` a constant, if it can be computed now. A node that would fail is left to fail,
    /// and one for whose result there is no memory is left to run.
    pub fn fold(&mut self, node: &Node) -> bool {
        let [y] = &node.outputs[..] else { return false };
        let is_ready = !node.has_effect() && node.operands().into_iter().all(|x| self.values.is_constant(x));
        let Some(data) = is_ready.then(|| evaluate(&self.values, node, y)).flatten() else { return false };
        self.values[y.value].data = Some(data);
        self.values[y.value].is_literal = node.operands().into_iter().all(|x| self.values.may_inline(x));
        if let Some(source) = node.operands().into_iter().max_by_key(|x| self.values[x.value].len.estimate()) {
            self.values[y.value].name = self.values[y.value].name.take().or(self.values[source.value].name.clone());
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

/// The bytes of `y` as they lie in memory.
fn evaluate(values: &Values, node: &Node, y: &Tensor) -> Option<Bytes> {
    let (order, count) = (y.memory_order()?, y.fixed()?.count());
    let in_order = || node.operands().into_iter().map(|x| x.permuted(&order)).collect::<Vec<_>>();
    let y = y.permuted(&order);
    Some(match &node.primitive {
        Primitive::Map(map) if map.expr.is_identity() => values.bytes(&in_order()[0])?,
        Primitive::Map(found) => map(values, &found.expr, &in_order(), count)?.into(),
        Primitive::Iota(_) => {
            let mut steps = room_for(count).ok()?;
            steps.extend(0..count as i64);
            into_bytes(steps)
        }
        Primitive::Concat(concat) => {
            let outer = y.around(order.iter().position(|other| *other == concat.axis)?)[0].to_usize()?;
            let parts: Vec<Bytes> = in_order().iter().map(|part| values.bytes(part)).collect::<Option<_>>()?;
            let rows = (0..outer).flat_map(|row| {
                parts.iter().map(move |part| &part[row * (part.len() / outer)..][..part.len() / outer])
            });
            let mut bytes = room_for(count * y.ty.size()).ok()?;
            rows.for_each(|row| bytes.extend_from_slice(row));
            bytes.into()
        }
        Primitive::Gather(found) => gather(values, &found.x, found.axis, &found.indices, count)?.into(),
        Primitive::Reduce(found) => match y.ty {
            F32 => reduced::<f32>(values, found.reduction, &in_order()[0], &y)?,
            F64 => reduced::<f64>(values, found.reduction, &in_order()[0], &y)?,
            I64 => reduced::<i64>(values, found.reduction, &in_order()[0], &y)?,
            ElementType::I32 => reduced::<i32>(values, found.reduction, &in_order()[0], &y)?,
            _ => return None,
        },
        Primitive::MatMul(matmul) if matmul.bias.is_none() => product(values, matmul.floats()?, count)?,
        _ => return None,
    })
}

fn map(values: &Values, expr: &Expr, inputs: &[Tensor], count: usize) -> Option<Vec<u8>> {
    let data: Vec<Bytes> = inputs.iter().map(|x| values.bytes(x)).collect::<Option<_>>()?;
    let (mut bytes, mut results) = (room_for(count * expr.ty().size()).ok()?, Vec::new());
    let mut elements = Vec::with_capacity(inputs.len());
    for at in 0..count {
        elements.clear();
        for (x, data) in inputs.iter().zip(&data) {
            elements.push(Scalar::read(x.ty, &data[at * x.ty.size()..][..x.ty.size()])?);
        }
        expr.evaluate(|input| elements[input], &mut results)?.write(expr.ty(), &mut bytes);
    }
    Some(bytes)
}

fn gather(values: &Values, x: &Tensor, axis: usize, indices: &Tensor, count: usize) -> Option<Vec<u8>> {
    let [outer, size, inner] = x.around(axis).map(|size| size.to_usize());
    let (outer, size, width) = (outer?, size?, inner? * x.ty.size());
    let (data, indices) = (values.bytes(x)?, values.elements::<i64>(indices)?);
    let mut bytes = room_for(count * x.ty.size()).ok()?;
    for row in 0..outer {
        for &index in indices.iter() {
            let index =
                usize::try_from(if index < 0 { index + size as i64 } else { index }).ok().filter(|&at| at < size)?;
            bytes.extend_from_slice(&data[(row * size + index) * width..][..width]);
        }
    }
    Some(bytes)
}

fn reduced<T: Number + bytemuck::Pod + Send>(
    values: &Values,
    reduction: Reduction,
    x: &Tensor,
    y: &Tensor,
) -> Option<Bytes> {
    let mut result = zeros(y.count().to_usize()?).ok()?;
    reduce(reduction, &values.elements::<T>(x)?, &x.fixed_shape()?, &y.fixed_shape()?, &mut result);
    Some(into_bytes(result))
}

/// On the portable instruction set, so that the weights are the same on every machine.
fn product(values: &Values, inputs: [&Tensor; 2], count: usize) -> Option<Bytes> {
    let ([m, k], n) = (inputs[0].fixed_shape()?.last_chunk().copied()?, *inputs[1].fixed_shape()?.last()?);
    let mut y = zeros(count).ok()?;
    matmul([m, k, n], &values.floats(inputs[0])?, &values.floats(&inputs[1].transposed())?, &mut y);
    Some(into_bytes(y))
}
