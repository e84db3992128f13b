//! The values and the parameters that a node can see, and the rules on the views through which it does.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::expect::differ;
use crate::dim::Formula;
use crate::ir::{Tensor, ValueId, Values};
use crate::{Dim, Result, ensure};

pub(super) struct Scope<'p> {
    values: &'p Values,
    /// What has been written or bound so far, in any block.
    written: HashSet<ValueId>,
    bound: HashSet<Dim>,
    /// The values of this block and of those around it.
    visible: IndexSet<ValueId>,
    /// Their parameters, and the atoms that have been found to need no others.
    defined: IndexSet<Dim>,
}

/// How much was visible at the start of a block.
pub(super) struct Mark([usize; 2]);

impl<'p> Scope<'p> {
    pub fn new(values: &'p Values) -> Self {
        let (written, bound, visible, defined) = Default::default();
        Self { values, written, bound, visible, defined }
    }

    pub fn enter(&self) -> Mark {
        Mark([self.visible.len(), self.defined.len()])
    }

    pub fn leave(&mut self, Mark([visible, defined]): Mark) {
        self.visible.truncate(visible);
        self.defined.truncate(defined);
    }

    pub fn bind_input(&mut self, parameter: &Dim) {
        self.bound.insert(parameter.clone());
        self.defined.insert(parameter.clone());
    }

    pub fn bind(&mut self, parameter: &Dim) -> Result<()> {
        ensure!(parameter.param_name().is_some(), "{parameter} is given a value, but is no parameter");
        ensure!(!self.bound.contains(parameter), "the parameter {parameter} is bound twice");
        self.bind_input(parameter);
        Ok(())
    }

    pub fn use_size(&mut self, size: &Dim) -> Result<()> {
        let mut pending = vec![size];
        while let Some(size) = pending.pop() {
            for atom in size.atoms().filter(|atom| self.defined.insert(atom.to_dim())) {
                let is_parameter = matches!(atom.formula(), Formula::Param { .. });
                ensure!(!is_parameter, "the parameter {} is not bound here", atom.to_dim());
                pending.extend(atom.formula().operands());
            }
        }
        Ok(())
    }

    pub fn write(&mut self, y: &Tensor) -> Result<()> {
        self.view(y)?;
        let value = &self.values[y.value];
        ensure!(value.data.is_none(), "it writes the constant {y}");
        ensure!(self.written.insert(y.value), "the value of {y} is written twice");
        let is_whole = y.offset.is(0) && y.memory_order().is_some() && !differ(&y.count(), &value.len);
        ensure!(is_whole, "the output {y} is not the whole of its value, which has {} elements", value.len);
        self.visible.insert(y.value);
        self.use_size(&value.len)
    }

    pub fn read(&mut self, x: &Tensor) -> Result<()> {
        self.view(x)?;
        let value = &self.values[x.value];
        if let Some(data) = &value.data {
            let fits = &value.len * value.ty.size() == data.len().into();
            ensure!(fits, "a constant of {} elements of {} has {} bytes", value.len, value.ty, data.len());
        } else {
            ensure!(self.written.contains(&x.value), "{x} is read before it is written");
            ensure!(self.visible.contains(&x.value), "{x} is written in a block that cannot be seen from here");
        }
        let (strides, offset, len) = (&x.strides, &x.offset, &value.len);
        ensure!(!is_outside(x, len), "{x} with strides {strides:?} and offset {offset} reaches outside {len} elements");
        Ok(())
    }

    fn view(&mut self, x: &Tensor) -> Result<()> {
        ensure!(x.value.index() < self.values.ids().len(), "{x} is a view of no value of this program");
        ensure!(x.strides.len() == x.rank(), "{x} has {} strides", x.strides.len());
        let stored = self.values[x.value].ty;
        ensure!(x.ty.size() == stored.size(), "{x} is a view of {stored}, whose elements have another size");
        ensure!(!x.shape.iter().any(|size| size.is_at_most(-1)), "{x} has a negative size");
        x.shape.iter().chain(&x.strides).chain([&x.offset]).try_for_each(|size| self.use_size(size))
    }
}

/// Whether a corner of `x` is certain to lie outside `len` elements in any run in which `x` is not empty.
fn is_outside(x: &Tensor, len: &Dim) -> bool {
    // Any index is outside an empty value, even in the body of a loop over its elements, which never runs.
    if x.is_empty() || len.is(0) && x.fixed().is_none() {
        return false;
    }
    let (mut lowest, mut highest) = (x.offset.clone(), x.offset.clone());
    for (size, stride) in x.shape.iter().zip(&x.strides) {
        if stride.is_at_least(0) {
            highest = highest + stride * (size - 1);
        } else if stride.is_at_most(0) {
            lowest = lowest + stride * (size - 1);
        }
    }
    lowest.is_at_most(-1) || highest.is_at_least(len)
}
