//! Reductions, softmax and normalisation.

use sofie_base::ElementType::{I64, U64};

use super::Builder;
use crate::ir::{ArgReduce, Category, Norm, Reduce, Reduction, Softmax, Tensor};
use crate::{Dim, Result, ensure};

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
        let y = self.add_like(Reduce { x: wide.clone(), reduction }, wide.ty, &shape, &wide)?;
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

    /// The mean over `axes`, which stay as axes of size 1.
    pub fn mean(&mut self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        self.mean_where(x, &flags(x, axes))
    }

    /// The mean and the variance over `axes`, which stay as axes of size 1.
    pub fn moments(&mut self, x: &Tensor, axes: &[usize]) -> Result<[Tensor; 2]> {
        let mean = self.mean(x, axes)?;
        let squares = self.map([x, &mean], |[x, mean]| (x - mean) * (x - mean))?;
        Ok([mean, self.mean(&squares, axes)?])
    }

    /// Where along `axis`, which stays with size 1, the first or the `last` extreme is. An empty axis gives 0.
    pub fn arg_extreme(&mut self, x: &Tensor, axis: usize, largest: bool, last: bool) -> Result<Tensor> {
        let x = self.widen(x)?;
        self.add_like(ArgReduce { x: x.clone(), axis, largest, last }, I64, &x.sliced(axis, 0, 1).shape, &x)
    }

    /// Softmax over `axis`, or its logarithm.
    pub fn softmax(&mut self, x: &Tensor, axis: usize, log: bool) -> Result<Tensor> {
        ensure!(x.ty.is_float(), "the input must be floats, but is {x}");
        let last = x.rank() - 1;
        let wide = self.widen(x)?.moved(axis, last);
        let y = self.add_like(Softmax { x: wide.clone(), log }, wide.ty, &wide.shape, &wide)?;
        self.cast(&y.moved(last, axis), x.ty)
    }

    /// Normalises the last axis, as [`Norm`] does. `scale` and `bias` have that one axis.
    pub fn norm(
        &mut self,
        x: &Tensor,
        epsilon: f32,
        centred: bool,
        scale: Option<&Tensor>,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        ensure!(x.ty.is_float(), "the input must be floats, but is {x}");
        let (wide, width) = (self.widen(x)?, &x.shape[x.rank() - 1..]);
        let ones = bias.map(|_| self.filled(x.ty, width, 1));
        let mut operand = |operand: Option<&Tensor>, what: &str| -> Result<Option<Tensor>> {
            let Some(operand) = operand else { return Ok(None) };
            let operand = self.expect_shape(operand, width, what)?;
            self.cast(&operand, wide.ty).map(Some)
        };
        let (scale, bias) = (operand(scale.or(ones.as_ref()), "the scale")?, operand(bias, "the bias")?);
        let y = self.add_like(Norm { x: wide.clone(), scale, bias, epsilon, centred }, wide.ty, &x.shape, &wide)?;
        self.cast(&y, x.ty)
    }
}
