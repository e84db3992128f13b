//! The numbers that sizes come to in a run.

use std::cell::RefCell;
use std::collections::HashMap;

use sofie_base::Fault;
use sofie_base::element::{Int, element_count};

use super::Evaluator;
use crate::dim::{Atom, Formula};
use crate::ir::{Fixed, Tensor};
use crate::{Dim, Error, Result};

#[derive(Default)]
pub(super) struct Parameters {
    bound: HashMap<String, i64>,
    /// The atoms that have been computed since a parameter last changed.
    derived: RefCell<HashMap<Atom, Int>>,
}

impl Parameters {
    pub fn get(&self, name: &str) -> Option<i64> {
        self.bound.get(name).copied()
    }

    pub fn set(&mut self, parameter: &Dim, number: i64) -> Result<()> {
        let name = parameter.param_name().ok_or_else(|| Error::internal(format!("{parameter} is no parameter")))?;
        self.bound.insert(name.to_owned(), number);
        self.derived.take();
        Ok(())
    }

    /// A parameter without a value counts as an overflow.
    fn evaluate(&self, dim: &Dim) -> Int {
        let derived = &mut *self.derived.borrow_mut();
        dim.fold_atoms(derived, |atom, known| {
            let operands: Vec<Int> = atom.formula().operands().iter().map(|dim| polynomial(dim, known)).collect();
            self.apply(atom.formula(), &operands)
        });
        polynomial(dim, derived)
    }

    fn apply(&self, formula: &Formula, operands: &[Int]) -> Int {
        match formula {
            Formula::Param { name, .. } => Int(self.get(name)),
            Formula::Quotient(_) => operands[0].div_floor(operands[1]),
            Formula::Min(_) => operands[0].min(operands[1]),
            Formula::Max(_) => operands[0].max(operands[1]),
            Formula::Broadcast(_) => operands.iter().fold(Int::from(1), |common, &size| common.broadcast(size)),
            Formula::Less(_) => operands[0].less(operands[1]),
            Formula::Select(_) => operands[0].select(operands[1], operands[2]),
            Formula::Group(_) => operands[0],
            &Formula::Bounded { range: [low, high], .. } => operands[0].within(low, high),
        }
    }
}

fn polynomial(dim: &Dim, atoms: &HashMap<Atom, Int>) -> Int {
    let (terms, constant) = dim.terms();
    let mut sum = Int((!dim.has_overflowed()).then_some(constant));
    for term in terms {
        sum = sum + term.factors.iter().fold(Int::from(term.coefficient), |product, atom| product * atoms[atom]);
    }
    sum
}

impl Evaluator<'_> {
    fn int(&self, dim: &Dim) -> Int {
        dim.fixed().map_or_else(|| self.parameters.evaluate(dim), Int::from)
    }

    pub(super) fn long(&self, dim: &Dim) -> Result<i64> {
        Ok(self.int(dim).long()?)
    }

    pub(super) fn signed(&self, dim: &Dim) -> Result<isize> {
        Ok(self.int(dim).signed()?)
    }

    pub(super) fn size(&self, dim: &Dim) -> Result<usize> {
        Ok(self.int(dim).size()?)
    }

    pub(super) fn sizes(&self, dims: &[Dim]) -> Result<Vec<usize>> {
        dims.iter().map(|dim| self.size(dim)).collect()
    }

    /// The last `N` sizes of `x`.
    pub(super) fn last_sizes<const N: usize>(&self, x: &Tensor) -> Result<[usize; N]> {
        let sizes = self.sizes(&x.shape)?;
        sizes.last_chunk().copied().ok_or_else(|| Error::internal(format!("{x} has fewer than {N} axes")))
    }

    pub(super) fn count(&self, x: &Tensor) -> Result<usize> {
        Ok(element_count(&self.sizes(&x.shape)?).ok_or(Fault::OVERFLOW)?)
    }

    /// [`Tensor::around`] as numbers.
    pub(super) fn around(&self, x: &Tensor, axis: usize) -> Result<[usize; 3]> {
        let [outer, size, inner] = x.around(axis);
        Ok([self.size(&outer)?, self.size(&size)?, self.size(&inner)?])
    }

    pub(super) fn layout(&self, x: &Tensor) -> Result<Fixed> {
        let strides = x.strides.iter().map(|stride| self.signed(stride)).collect::<Result<_>>()?;
        Ok(Fixed { shape: self.sizes(&x.shape)?, strides, offset: self.int(&x.offset).offset() })
    }
}
