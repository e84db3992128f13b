//! Nodes that only move elements.

use sofie_base::ElementType::I64;

use super::Builder;
use super::known::MOST_KNOWN;
use crate::ir::{Category, Concat, Gather, Iota, Tensor, WriteCache};
use crate::{Dim, Result, bail, ensure};

impl Builder {
    /// `0, 1, …, count - 1` as `i64`.
    pub fn iota(&mut self, count: impl Into<Dim>) -> Result<Tensor> {
        self.add(Iota {}, I64, &[count.into()])
    }

    /// The parts end to end along `axis`, which the first has.
    pub fn concat(&mut self, parts: &[Tensor], axis: usize) -> Result<Tensor> {
        let Some(first) = parts.first() else { bail!("there is nothing to concatenate") };
        let mut shape = first.shape.clone();
        for part in parts {
            ensure!(part.ty == first.ty && part.rank() == first.rank(), "cannot concatenate {first} and {part}");
            for other in (0..shape.len()).filter(|&other| other != axis) {
                ensure!(
                    !shape[other].equals(&part.shape[other]).is(0),
                    "cannot concatenate {first} and {part} along axis {axis}"
                );
                let message =
                    format!("cannot concatenate tensors of sizes {{}} and {{}} on axis {other} along axis {axis}");
                shape[other] = self.same(&shape[other], &part.shape[other], &message)?;
            }
        }
        let mut inputs = Vec::new();
        for part in parts.iter().filter(|part| !part.shape[axis].is(0)) {
            shape[axis] = part.shape[axis].clone();
            inputs.push(Tensor { shape: shape.clone(), ..part.clone() });
        }
        if inputs.len() < 2 {
            return Ok(inputs.pop().unwrap_or_else(|| first.clone()));
        }
        shape[axis] = parts.iter().map(|part| &part.shape[axis]).sum();
        let known: Option<Vec<_>> = inputs.iter().map(|part| self.partly_known(part).filter(|_| axis == 0)).collect();
        let known = known.map(|parts| parts.concat()).filter(|known| known.len() <= MOST_KNOWN);
        if let Some(dims) = known.clone().and_then(|known| known.into_iter().collect()) {
            return self.sizes_as(first.ty, &shape, dims);
        }
        // What is known of the elements is recorded in row-major order.
        let order = if known.is_some() {
            (0..shape.len()).collect()
        } else if self.growing.contains(&inputs[0].value) {
            inputs[0].axis_order()
        } else {
            self.order_of_largest(&inputs, shape.len())
        };
        let y = self.fresh_in(first.ty, &shape, &order)?;
        self.add_into(Concat { parts: inputs, axis }, vec![y.clone()]);
        known.into_iter().for_each(|known| self.remember(&y, known));
        Ok(y)
    }

    /// The parts along a new axis.
    pub fn stack(&mut self, parts: &[Tensor], axis: usize) -> Result<Tensor> {
        self.concat(&parts.iter().map(|part| part.unsqueezed(axis)).collect::<Vec<_>>(), axis)
    }

    /// An index into an axis of `size`, checked, and counted from the start even if it was negative.
    pub fn index(&mut self, index: &Dim, size: &Dim) -> Result<Dim> {
        let fits = index.less(size).and((-size).at_most(index));
        self.require(fits, "index {} is out of range for an axis of size {}", &[index, size])?;
        Ok(index.less(0).select(index + size, index))
    }

    /// The parts of `x` along `axis` that `indices` name. Their axes take the place of `axis`.
    pub fn gather(&mut self, x: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
        ensure!(indices.ty.is_integer(), "indices must be integers, but are {}", indices.ty);
        let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
        let known = self.partly_known(indices).and_then(|known| known.into_iter().collect::<Option<Vec<Dim>>>());
        if let Some(known) =
            known.filter(|known| known.len() == 1 || x.shape[axis].fixed().is_some() && !known.is_empty())
        {
            let at: Vec<Dim> = known.iter().map(|index| self.index(index, &x.shape[axis])).collect::<Result<_>>()?;
            let step = at.get(1).map_or(Dim::ONE, |second| second - &at[0]);
            if at.windows(2).all(|pair| &pair[1] - &pair[0] == step) {
                return Ok(x.stepped(axis, &at[0], at.len(), step).unflattened(axis, &indices.shape));
            }
            if x.rank() == 1 && self.partly_known(x).is_some() {
                let parts: Vec<Tensor> = at.iter().map(|index| x.sliced(0, index, 1)).collect();
                let flat = self.concat(&parts, 0)?;
                return self.reshape(&flat, &shape);
            }
        }
        let indices = self.cast(indices, I64)?;
        self.add(Gather { x: x.clone(), axis, indices }, x.ty, &shape)
    }

    /// `cache`, with the steps of `new` from each row's start on. The result lies as the cache does, if it can.
    pub fn write_cache(&mut self, cache: &Tensor, new: &Tensor, starts: &Tensor, wraps: bool) -> Result<Tensor> {
        let by_steps = [2, 0, 1, 3];
        let order = if cache.permuted(&by_steps).is_dense() { by_steps } else { [0, 1, 2, 3] };
        let y = self.fresh_in(cache.ty, &cache.shape, &order)?;
        let (cache, new, starts) = (cache.clone(), new.clone(), starts.clone());
        self.add_into(WriteCache { cache, new, starts, wraps }, vec![y.clone()]);
        Ok(y)
    }
}
