//! Small integer tensors as sizes, and sizes as tensors.

use sofie_base::ElementType::{self, Bool, I64};

use super::Builder;
use crate::ir::{Bind, Category, Sizes, Tensor};
use crate::{Dim, Error, Result, ensure};

/// The most elements that are followed one by one.
pub(super) const MOST_KNOWN: usize = 80;
/// The most elements that are read as sizes at run time.
const MOST_BOUND: usize = 4096;

impl Builder {
    /// What is known of each element of a small tensor of integers or `bool`.
    pub(super) fn partly_known(&self, x: &Tensor) -> Option<Vec<Option<Dim>>> {
        let layout = x.fixed().filter(|layout| layout.count() <= MOST_KNOWN && (x.ty.is_integer() || x.ty == Bool))?;
        let known = self.known.get(&x.value).filter(|_| self.values[x.value].ty == x.ty);
        Some(match self.constant_ints(x) {
            Some(ints) => ints.into_iter().map(|int| Some(int.into())).collect(),
            None => layout.positions().map(|at| known?.get(at)?.clone()).collect(),
        })
    }

    /// Records what is known of the elements of `y`, which is whole and in row-major order.
    pub(super) fn remember(&mut self, y: &Tensor, elements: Vec<Option<Dim>>) {
        match elements.iter().map(|element| element.as_ref()?.fixed()).collect::<Option<Vec<i64>>>() {
            Some(numbers) => {
                let constant = self.numbers(y.ty, numbers);
                self.values[y.value].data = self.values[constant.value].data.take();
            }
            None if elements.iter().any(Option::is_some) => drop(self.known.insert(y.value, elements)),
            None => {}
        }
    }

    /// The elements of a constant of integers or `bool`.
    pub fn constant_ints(&self, x: &Tensor) -> Option<Vec<i64>> {
        let scalars = self.values.scalars(Some(x).filter(|x| x.ty.is_integer() || x.ty == Bool)?)?;
        scalars.into_iter().map(|scalar| scalar.to_i128().try_into().ok()).collect()
    }

    /// The elements of a tensor of integers or `bool`, if they are constants or follow from shapes.
    pub fn known(&self, x: &Tensor) -> Option<Vec<Dim>> {
        match self.partly_known(x) {
            Some(elements) => elements.into_iter().collect(),
            None => Some(self.constant_ints(x)?.into_iter().map(Dim::from).collect()),
        }
    }

    /// The elements of a tensor of integers or `bool` as sizes. Those that are not known are read at run time.
    pub fn ints(&mut self, x: &Tensor) -> Result<Vec<Dim>> {
        self.bind(x, x.ty != Bool)
    }

    /// The one element of `x`, as [`Builder::ints`] has it.
    pub fn int(&mut self, x: &Tensor) -> Result<Dim> {
        let x = self.single(x)?;
        Ok(self.ints(&x)?.remove(0))
    }

    /// Like [`Builder::int`], for a number that a node has counted and that is never negative.
    pub fn count(&mut self, x: &Tensor) -> Result<Dim> {
        let x = self.single(x)?;
        Ok(self.bind(&x, false)?.remove(0))
    }

    /// `x` without its axes. It must have one element.
    pub fn single(&mut self, x: &Tensor) -> Result<Tensor> {
        self.require(x.count().equals(1), "a single number is needed, but the tensor has {} elements", &[&x.count()])?;
        Ok(x.permuted(&[]))
    }

    pub(crate) fn bind(&mut self, x: &Tensor, signed: bool) -> Result<Vec<Dim>> {
        ensure!(x.ty.is_integer() || x.ty == Bool, "integers are needed, but the tensor is {x}");
        if let Some(known) = self.known(x).or_else(|| self.open_blocks().find_map(|block| block.bound.get(x).cloned()))
        {
            return Ok(known);
        }
        let count = x.count().to_usize().filter(|&count| count <= MOST_BOUND).ok_or_else(|| {
            Error::unsupported(format!("the length of {x} settles a rank or a number of results, so it must be known"))
                .with_help("fix the sizes that it depends on with --dim NAME=VALUE")
        })?;
        let mut dims: Vec<Dim> = (0..count).map(|_| self.new_param("n", signed)).collect();
        let wide = self.cast(x, I64)?;
        let wide = self.dense(&wide)?;
        self.add_into(Bind { parameters: dims.clone(), x: wide }, vec![]);
        for (dim, known) in dims.iter_mut().zip(self.partly_known(x).unwrap_or_default()) {
            *dim = known.unwrap_or(dim.clone());
        }
        self.block.bound.insert(x.clone(), dims.clone());
        Ok(dims)
    }

    /// A tensor of `i64` with one axis that holds `dims`.
    pub fn sizes(&mut self, dims: &[Dim]) -> Result<Tensor> {
        let y = self.fresh(I64, &[dims.len().into()])?;
        self.remember(&y, dims.iter().cloned().map(Some).collect());
        if !self.values.is_constant(&y) {
            self.add_into(Sizes { sizes: dims.to_vec() }, vec![y.clone()]);
        }
        Ok(y)
    }

    /// A tensor without axes that holds `dim`.
    pub fn size(&mut self, ty: ElementType, dim: impl Into<Dim>) -> Result<Tensor> {
        let y = self.sizes(&[dim.into()])?;
        self.cast(&y.indexed(0, 0), ty)
    }

    /// A tensor of this type and shape that holds `dims`.
    pub(super) fn sizes_as(&mut self, ty: ElementType, shape: &[Dim], dims: Vec<Dim>) -> Result<Tensor> {
        let mut y = self.sizes(&dims)?;
        if ty != I64 {
            y = self.add_map(crate::ir::expr::Expr::build(&[I64], |x| x[0].cast(ty))?, vec![y.clone()], &y.shape)?;
            self.remember(&y, dims.into_iter().map(Some).collect());
        }
        Ok(y.unflattened(0, shape))
    }
}
