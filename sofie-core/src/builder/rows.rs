//! Reductions, softmax and normalisation.

use super::Builder;
use crate::program::{Category, Primitive, Reduction, Tensor};
use crate::{Dim, Result, ensure};

impl Builder {
    /// Reduces `axes`, which stay as axes of size 1.
    pub fn reduce(&mut self, x: &Tensor, reduction: Reduction, axes: &[usize]) -> Result<Tensor> {
        let flags: Vec<Dim> = (0..x.rank()).map(|axis| i64::from(axes.contains(&axis)).into()).collect();
        self.reduce_where(x, reduction, &flags)
    }

    /// Reduces each axis whose flag is not 0, which may be settled only at run time.
    pub fn reduce_where(&mut self, x: &Tensor, reduction: Reduction, flags: &[Dim]) -> Result<Tensor> {
        ensure!(x.ty.is_float() || x.ty.is_integer(), "only numbers can be reduced, but the input is {x}");
        let shape: Vec<Dim> = x.shape.iter().zip(flags).map(|(size, flag)| flag.select(1, size)).collect();
        if shape == x.shape {
            return Ok(x.clone());
        }
        let is_of_sizes = shape.iter().all(|size| size.is(1))
            && x.ty == sofie_runtime::ElementType::I64
            && !self.values.is_constant(x);
        let of_sizes = if is_of_sizes { self.known(x) } else { None }.and_then(|dims| {
            dims.into_iter().reduce(|a, b| match reduction {
                Reduction::Sum => a + b,
                Reduction::Product => a * b,
                Reduction::Min => a.min(b),
                Reduction::Max => a.max(b),
            })
        });
        if let Some(dim) = of_sizes.filter(|dim| !dim.has_overflowed()) {
            return self.sizes_as(x.ty, &shape, vec![dim]);
        }
        let wide = self.widen(x)?;
        let y = self.fresh_in(wide.ty, &shape, &wide.likely_order())?;
        self.add_into(Primitive::Reduce(reduction), vec![wide], vec![y.clone()]);
        self.cast(&y, x.ty)
    }

    /// Softmax over `axis`, or its logarithm.
    pub fn softmax(&mut self, x: &Tensor, axis: usize, log: bool) -> Result<Tensor> {
        let y = self.over_rows(Primitive::Softmax { log }, &x.moved(axis, x.rank() - 1), vec![])?;
        Ok(y.moved(x.rank() - 1, axis))
    }

    /// Normalises the last axis, as [`Primitive::Norm`] does. `scale` and `bias` have that one axis.
    pub fn norm(
        &mut self,
        x: &Tensor,
        epsilon: f32,
        centred: bool,
        scale: Option<&Tensor>,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let width = &x.shape[x.rank() - 1..];
        let one = bias.map(|_| self.filled(x.ty, width, 1));
        let mut operands = Vec::new();
        for (operand, what) in [(scale.or(one.as_ref()), "the scale"), (bias, "the bias")] {
            if let Some(operand) = operand {
                let operand = self.expect_shape(operand, width, what)?;
                operands.push(self.cast(&operand, x.ty.widened())?);
            }
        }
        self.over_rows(Primitive::Norm { epsilon, centred }, x, operands)
    }

    fn over_rows(&mut self, primitive: Primitive, x: &Tensor, mut operands: Vec<Tensor>) -> Result<Tensor> {
        ensure!(x.ty.is_float(), "the input must be floats, but is {x}");
        operands.insert(0, self.widen(x)?);
        let y = self.add(primitive, operands, x.ty.widened(), &x.shape)?;
        self.cast(&y, x.ty)
    }
}
