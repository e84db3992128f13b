//! Element-wise nodes, which include casts and copies.

use sofie_base::ElementType;

use super::Builder;
use crate::ir::expr::{Binary, Elem, Expr, Op, Writer};
use crate::ir::{Map, Node, Tensor};
use crate::{Dim, Result};

fn first<'a, const N: usize>(elements: &[Elem<'a>]) -> [Elem<'a>; N] {
    std::array::from_fn(|i| elements[i])
}

impl Builder {
    /// Applies `write` to each element of `inputs`, which broadcast against each other.
    pub fn map<const N: usize>(
        &mut self,
        inputs: [&Tensor; N],
        write: impl for<'a> FnOnce([Elem<'a>; N]) -> Elem<'a>,
    ) -> Result<Tensor> {
        self.map_with(&inputs.map(Tensor::clone), Box::new(|elements| write(first(elements))))
    }

    /// [`Builder::map`] for any number of inputs but none.
    pub fn map_all(
        &mut self,
        inputs: &[Tensor],
        write: impl for<'a> FnOnce(&[Elem<'a>]) -> Elem<'a>,
    ) -> Result<Tensor> {
        self.map_with(inputs, Box::new(write))
    }

    fn map_with(&mut self, inputs: &[Tensor], write: Writer<'_>) -> Result<Tensor> {
        let expr = Expr::written_by(&inputs.iter().map(|x| x.ty).collect::<Vec<_>>(), write)?;
        self.map_expr(&expr, inputs)
    }

    /// [`Builder::map_all`] for an expression that is already written.
    pub fn map_expr(&mut self, expr: &Expr, inputs: &[Tensor]) -> Result<Tensor> {
        let shape = self.broadcast_shapes(&inputs.iter().map(|x| &x.shape[..]).collect::<Vec<_>>())?;
        let (expr, inputs) = self.simplify_map(expr, &inputs.iter().map(|x| x.broadcast(&shape)).collect::<Vec<_>>());
        match expr.op(expr.root()) {
            Op::Input(input) => return Ok(inputs[input].clone()),
            Op::Const(value) => return Ok(self.filled(expr.ty(), &shape, value)),
            _ => {}
        }
        if let Some(dims) = self.map_sizes(&expr, &inputs) {
            return self.sizes_as(expr.ty(), &shape, dims);
        }
        // What every input repeats is computed once and repeated.
        let repeats = |axis: usize| inputs.iter().all(|x| x.strides[axis].is(0));
        let least: Vec<Dim> =
            (0..shape.len()).map(|axis| if repeats(axis) { Dim::ONE } else { shape[axis].clone() }).collect();
        let inputs = inputs.iter().map(|x| Tensor { shape: least.clone(), ..x.clone() }).collect();
        Ok(self.add_map(expr, inputs, &least)?.broadcast(&shape))
    }

    fn map_sizes(&self, expr: &Expr, inputs: &[Tensor]) -> Option<Vec<Dim>> {
        let known: Vec<_> = inputs.iter().map(|x| self.partly_known(x)).collect::<Option<_>>()?;
        (0..known.first()?.len()).map(|at| expr.evaluate_sizes(|input| known[input][at].clone())).collect()
    }

    /// The same map with uniform constants inside the expression, and with no input that is unused or given twice.
    pub fn simplify_map(&self, expr: &Expr, inputs: &[Tensor]) -> (Expr, Vec<Tensor>) {
        let inlined = expr.substituted(|input, ty| {
            Expr::leaf(self.values.literal(&inputs[input]).map_or(Op::Input(input), Op::Const), ty)
        });
        let mut used = indexmap::IndexMap::new();
        let expr = inlined.substituted(|input, ty| {
            let x = &inputs[input];
            // The stride of an axis of size 1 does not count.
            let strides = x.strides.iter().zip(&x.shape).map(|(stride, size)| (!size.is(1)).then_some(stride));
            let entry = used.entry((x.value, x.ty, &x.offset, &x.shape, strides.collect::<Vec<_>>()));
            let position = entry.index();
            entry.or_insert(x);
            Expr::leaf(Op::Input(position), ty)
        });
        (expr, used.into_values().cloned().collect())
    }

    /// Adds a `Map` of inputs that have this shape.
    pub fn add_map(&mut self, expr: Expr, inputs: Vec<Tensor>, shape: &[Dim]) -> Result<Tensor> {
        let y = self.fresh_in(expr.ty(), shape, &self.order_of_largest(&inputs, shape.len()))?;
        self.add_into(Map { expr, inputs }, vec![y.clone()]);
        Ok(y)
    }

    /// The order of the axes of the largest of `inputs`, which have this rank. Of equals, one that is no constant wins.
    pub fn order_of_largest(&self, inputs: &[Tensor], rank: usize) -> Vec<usize> {
        let weight = |x: &&Tensor| (x.unbroadcast().count().estimate(), self.values[x.value].data.is_none());
        inputs.iter().rev().max_by_key(weight).map_or_else(|| (0..rank).collect(), Tensor::likely_order)
    }

    /// The minimum or the maximum of two tensors, whose derivative at ties goes to `x` by this share.
    pub fn extreme(&mut self, operation: Binary, [x, other]: [&Tensor; 2], share: f32) -> Result<Tensor> {
        let y = self.map([x, other], |[x, other]| x.binary(operation, other))?;
        if y.value != x.value && y.value != other.value {
            self.values[y.value].share_at_ties = Some(share);
        }
        Ok(y)
    }

    pub fn cast(&mut self, x: &Tensor, ty: ElementType) -> Result<Tensor> {
        if x.ty == ty { Ok(x.clone()) } else { self.map([x], |[x]| x.cast(ty)) }
    }

    /// `x` in the type that it is computed in.
    pub fn widen(&mut self, x: &Tensor) -> Result<Tensor> {
        self.cast(x, crate::ir::Category::widened(x.ty))
    }

    /// `x` in row-major order without gaps, copied if need be.
    pub fn dense(&mut self, x: &Tensor) -> Result<Tensor> {
        self.dense_in(x, &(0..x.rank()).collect::<Vec<_>>())
    }

    /// `x`, copied if need be, such that it is dense when permuted by `order`.
    pub fn dense_in(&mut self, x: &Tensor, order: &[usize]) -> Result<Tensor> {
        if x.permuted(order).is_dense() {
            return Ok(x.clone());
        }
        let y = self.fresh_in(x.ty, &x.shape, order)?;
        if x.count().estimate() <= self.values[x.value].len.estimate()
            && let Some(data) = self.values.bytes(&x.permuted(order))
        {
            self.values[y.value].data = Some(data);
            self.name_after(&y, x);
            return Ok(y);
        }
        self.copy_into(x, &y);
        if let Some(known) = self.partly_known(&x.permuted(order)) {
            self.remember(&y, known);
        }
        Ok(y)
    }

    /// A copy in row-major order that is a value of its own, and is not folded as it is built.
    pub fn opaque_copy(&mut self, x: &Tensor) -> Result<Tensor> {
        let (y, copy) = (self.fresh(x.ty, &x.shape)?, Map { expr: Expr::identity(x.ty), inputs: vec![x.clone()] });
        self.push(Node { primitive: copy.into(), outputs: vec![y.clone()], origins: self.origins.clone() });
        Ok(y)
    }

    /// Adds a node that writes the elements of `x` to `y`.
    pub fn copy_into(&mut self, x: &Tensor, y: &Tensor) {
        self.add_into(Map { expr: Expr::identity(x.ty), inputs: vec![x.clone()] }, vec![y.clone()]);
    }
}
