//! Reductions, softmax and normalisation.

use sofie_base::ElementType::{F64, I64, U64};

use super::Builder;
use crate::ir::code::{in_memory, out};
use crate::ir::{Category, Primitive, Reduction, Tensor, inverse};
use crate::{Dim, Result, code, ensure};

fn flags(x: &Tensor, axes: &[usize]) -> Vec<Dim> {
    (0..x.rank()).map(|axis| i64::from(axes.contains(&axis)).into()).collect()
}

impl Builder {
    /// Reduces `axes`, which stay as axes of size 1.
    pub fn reduce(&mut self, x: &Tensor, reduction: Reduction, axes: &[usize]) -> Result<Tensor> {
        self.reduce_where(x, reduction, &flags(x, axes))
    }

    /// Reduces each axis whose flag is not 0, which may be settled only at run time.
    pub fn reduce_where(&mut self, x: &Tensor, reduction: Reduction, flags: &[Dim]) -> Result<Tensor> {
        ensure!(x.ty.is_float() || x.ty.is_integer(), "only numbers can be reduced, but the input is {x}");
        let shape: Vec<Dim> = x.shape.iter().zip(flags).map(|(size, flag)| flag.select(1, size)).collect();
        if shape == x.shape {
            return Ok(x.clone());
        }
        let is_of_sizes = shape.iter().all(|size| size.is(1)) && x.ty == I64 && !self.values.is_constant(x);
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

    /// The mean over the axes that [`Builder::reduce_where`] reduces. That of integers is rounded towards zero.
    pub fn mean_where(&mut self, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
        let count: Dim = x.shape.iter().zip(flags).map(|(size, flag)| flag.select(size, 1)).product();
        let (ty, count) = match x.ty.is_integer() {
            true => (if x.ty.is_signed() { I64 } else { U64 }, count.max(1)),
            false => (x.ty.widened(), count),
        };
        let wide = self.cast(x, ty)?;
        let (sum, count) = (self.reduce_where(&wide, Reduction::Sum, flags)?, self.size(ty, count)?);
        self.map([&sum, &count], |[sum, count]| (sum / count).cast(x.ty))
    }

    /// The mean and the variance over `axes`, which stay as axes of size 1.
    pub fn moments(&mut self, x: &Tensor, axes: &[usize]) -> Result<[Tensor; 2]> {
        let mean = self.mean_where(x, &flags(x, axes))?;
        let squares = self.map([x, &mean], |[x, mean]| (x - mean) * (x - mean))?;
        Ok([mean, self.mean_where(&squares, &flags(x, axes))?])
    }

    /// Where along `axis`, which stays with size 1, the first or the `last` extreme is. An empty axis gives 0.
    pub fn arg_extreme(&mut self, x: &Tensor, axis: usize, largest: bool, last: bool) -> Result<Tensor> {
        let (wide, order) = (self.widen(x)?, x.likely_order());
        let (x, y) = (self.dense_in(&wide, &order)?, self.fresh_in(I64, &x.sliced(axis, 0, 1).shape, &order)?);
        let shape = x.permuted(&order).around(inverse(&order)[axis]);
        self.call(code!(
            "reference::reduction::arg_extreme({}, {}, {}, {}, {})",
            largest,
            last,
            shape,
            in_memory(&x),
            out(&y)
        ))?;
        Ok(y)
    }

    /// Softmax over `axis`, or its logarithm.
    pub fn softmax(&mut self, x: &Tensor, axis: usize, log: bool) -> Result<Tensor> {
        if x.ty == F64 {
            let peak = self.reduce(x, Reduction::Max, &[axis])?;
            let powers = self.map([x, &peak], |[x, peak]| (x - peak).exp())?;
            let sum = self.reduce(&powers, Reduction::Sum, &[axis])?;
            if log {
                let logarithm = self.map([&sum], |[sum]| sum.ln())?;
                return self.map([x, &peak, &logarithm], |[x, peak, logarithm]| x - peak - logarithm);
            }
            return self.map([&powers, &sum], |[power, sum]| power / sum);
        }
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
        if x.ty != F64 {
            return self.over_rows(Primitive::Norm { epsilon, centred }, x, operands);
        }
        let flags = flags(x, &[x.rank() - 1]);
        let mean = if centred { self.mean_where(x, &flags)? } else { self.scalar(F64, 0) };
        let deviations = self.map([x, &mean], |[x, mean]| x - mean)?;
        let squares = self.map([&deviations], |[x]| x * x)?;
        let variance = self.mean_where(&squares, &flags)?;
        let spread = self.map([&variance], |[variance]| (variance + epsilon).sqrt())?;
        self.map_all(&[vec![deviations, spread], operands].concat(), |all| {
            let scaled = all.get(2).map_or(all[0] / all[1], |&scale| all[0] / all[1] * scale);
            all.get(3).map_or(scaled, |&bias| scaled + bias)
        })
    }

    /// The result lies in memory as `x` does, because the kernels work along any axis.
    fn over_rows(&mut self, primitive: Primitive, x: &Tensor, mut operands: Vec<Tensor>) -> Result<Tensor> {
        ensure!(x.ty.is_float(), "the input must be floats, but is {x}");
        operands.insert(0, self.widen(x)?);
        let y = self.fresh_in(x.ty.widened(), &x.shape, &operands[0].likely_order())?;
        self.add_into(primitive, operands, vec![y.clone()]);
        self.cast(&y, x.ty)
    }
}
