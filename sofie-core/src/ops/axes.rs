//! Axes and sizes that an operator is given, which may arrive only at run time.

use sofie_base::MAX_RANK;

use super::prelude::*;

/// Different axes of a tensor, each counted from the start.
pub(super) struct Axes(Vec<Dim>);

impl Axes {
    pub(super) fn new(op: &mut Lowering, given: &[Dim], rank: usize) -> Result<Self> {
        ensure!(given.len() <= rank, "{} axes are given, but the rank is {rank}", given.len());
        let (rank, mut axes) = (Dim::from(rank), Vec::<Dim>::new());
        for axis in given {
            let fits = axis.less(&rank).and((-&rank).at_most(axis));
            op.require(fits, "axis {} is out of range for rank {}", &[axis, &rank])?;
            let counted = axis.less(0).select(axis.min(0) + &rank, axis);
            for earlier in &axes {
                op.require(earlier.equals(&counted).not(), "axis {} is given twice", &[axis])?;
            }
            axes.push(counted);
        }
        Ok(Self(axes))
    }

    /// The given axes, or else the first `count`.
    pub(super) fn or_first(op: &mut Lowering, given: Option<Vec<Dim>>, count: usize, rank: usize) -> Result<Self> {
        Self::new(op, &given.unwrap_or_else(|| (0..count).map(Dim::from).collect()), rank)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// 1 if `axis` is among them, and else 0.
    pub(super) fn has(&self, axis: usize) -> Dim {
        self.value_for(axis, &vec![Dim::ONE; self.len()], 0)
    }

    /// Of `values`, which has one for each of these axes, that for `axis`.
    pub(super) fn value_for(&self, axis: usize, values: &[Dim], otherwise: impl Into<Dim>) -> Dim {
        self.0
            .iter()
            .zip(values)
            .fold(otherwise.into(), |other, (given, value)| given.equals(axis).select(value, other))
    }
}

/// An input with one integer for each axis of a tensor.
pub(super) fn shape_input(op: &mut Lowering, at: usize) -> Result<Vec<Dim>> {
    let x = op.input_of(at, Class::Integer)?;
    ensure!(x.rank() <= 1, "input {at} must be a list of sizes, but is {x}");
    if let Some(rank) = x.count().to_usize().filter(|&rank| rank > MAX_RANK) {
        return Err(Error::limit(format!("input {at} asks for rank {rank}, but the limit is {MAX_RANK}")));
    }
    op.ints(&x)
}

/// Like [`shape_input`], for sizes that must not be negative.
pub(super) fn natural_sizes(op: &mut Lowering, at: usize) -> Result<Vec<Dim>> {
    shape_input(op, at)?.iter().map(|size| natural(op, size)).collect()
}

/// A size that must not be negative. One that follows from shapes keeps its form, so that it stays equal to its like.
pub(super) fn natural(op: &mut Lowering, size: &Dim) -> Result<Dim> {
    op.require(size.less(0).not(), "a size must not be negative, but is {}", &[size])?;
    Ok(if size.depends_on_data() { size.max(0) } else { size.clone() })
}
