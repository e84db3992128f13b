//! Sequences whose length or order is settled at run time, as flat elements and a table.

use sofie_base::ElementType::{self, I64};

use super::Builder;
use crate::ir::{TABLE_WIDTH, Tensor};
use crate::lower::{Packed, Sequence, Shapes};
use crate::{Dim, Error, Result, bail, ensure};

impl Shapes {
    pub fn of(x: &Tensor) -> Self {
        Self::Ranked(x.shape.iter().cloned().map(Some).collect())
    }

    /// What holds for the tensors of both.
    #[must_use]
    pub fn joined(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Empty, shapes) | (shapes, Self::Empty) => shapes.clone(),
            (Self::Ranked(a), Self::Ranked(b)) if a.len() == b.len() => Self::Ranked(Self::common_sizes(a, b)),
            _ => Self::Unranked,
        }
    }

    /// The sizes on which two shapes of one rank agree.
    pub fn common_sizes(a: &[Option<Dim>], b: &[Option<Dim>]) -> Vec<Option<Dim>> {
        a.iter().zip(b).map(|(a, b)| a.clone().filter(|_| a == b)).collect()
    }
}

impl Sequence {
    pub fn shapes(&self) -> Shapes {
        match self {
            Self::Listed(_, tensors) => {
                tensors.to_vec().iter().fold(Shapes::Empty, |shapes, x| shapes.joined(&Shapes::of(x)))
            }
            Self::Packed(packed) => packed.shapes.clone(),
        }
    }
}

impl Builder {
    /// The tensor at `position`, which is in range.
    pub fn nth(&mut self, sequence: &Sequence, position: &Dim) -> Result<Tensor> {
        match (sequence, position.to_usize()) {
            (Sequence::Listed(_, tensors), Some(at)) => Ok(tensors.get(at)),
            _ => self.packed(sequence).and_then(|packed| self.element(&packed, position)),
        }
    }

    /// The sequence with `x` at `position`, which is at most its length.
    pub fn with_tensor(&mut self, sequence: Sequence, position: &Dim, x: Tensor) -> Result<Sequence> {
        ensure!(x.ty == sequence.ty(), "a sequence of {} cannot hold {x}", sequence.ty());
        match (sequence, position.to_usize()) {
            (Sequence::Listed(ty, mut tensors), Some(at)) => {
                tensors.insert(at, x);
                Ok(Sequence::Listed(ty, tensors))
            }
            (sequence, _) => {
                let packed = self.packed(&sequence)?;
                self.inserted(&packed, position, &[x]).map(Sequence::Packed)
            }
        }
    }

    /// The sequence in the form that holds any.
    pub fn packed(&mut self, sequence: &Sequence) -> Result<Packed> {
        match sequence {
            Sequence::Packed(packed) => Ok(packed.clone()),
            Sequence::Listed(ty, tensors) => {
                let empty = self.no_tensors(*ty);
                self.inserted(&empty, &Dim::ZERO, &tensors.to_vec())
            }
        }
    }

    fn no_tensors(&mut self, ty: ElementType) -> Packed {
        let table = self.filled(I64, &[Dim::ZERO, TABLE_WIDTH.into()], 0);
        Packed { data: self.filled(ty, &[Dim::ZERO], 0), table, shapes: Shapes::Empty }
    }

    /// The sequence with `tensors` at `position`, which is at most its length. Their elements always go at the end.
    fn inserted(&mut self, packed: &Packed, position: &Dim, tensors: &[Tensor]) -> Result<Packed> {
        let (mut data, mut rows, mut shapes) = (vec![packed.data.clone()], Vec::new(), packed.shapes.clone());
        let mut start = packed.data.count();
        for x in tensors {
            rows.extend([start.clone(), x.rank().into()].into_iter().chain(x.shape.clone()));
            rows.resize(rows.len().next_multiple_of(TABLE_WIDTH), Dim::ZERO);
            data.push(self.flatten(x, 0..x.rank())?);
            (start, shapes) = (start + x.count(), shapes.joined(&Shapes::of(x)));
        }
        let rows = self.sizes(&rows)?.unflattened(0, &[tensors.len().into(), TABLE_WIDTH.into()]);
        let table = [
            packed.table.sliced(0, 0, position),
            rows,
            packed.table.sliced(0, position, &packed.table.shape[0] - position),
        ];
        Ok(Packed { data: self.concat(&data, 0)?, table: self.concat(&table, 0)?, shapes })
    }

    /// The sizes that all the tensors of a sequence are known to have.
    fn element_shape(&self, packed: &Packed) -> Result<Vec<Option<Dim>>> {
        match &packed.shapes {
            Shapes::Ranked(sizes) => Ok(sizes.clone()),
            Shapes::Empty => bail!("the sequence is empty"),
            Shapes::Unranked => Err(Error::unsupported("the tensors of the sequence have no one rank that is known")
                .with_help("declare a shape for the sequence's tensors; its sizes may be names")),
        }
    }

    fn element(&mut self, packed: &Packed, position: &Dim) -> Result<Tensor> {
        let known = self.element_shape(packed)?;
        let row = self.bind(&packed.table.indexed(0, position).sliced(0, 0, 2 + known.len()), false)?;
        self.same(&row[1], &known.len().into(), "a tensor of the sequence has rank {}, but {} is declared")?;
        let shape: Vec<Dim> =
            known.into_iter().zip(&row[2..]).map(|(known, read)| known.unwrap_or(read.clone())).collect();
        Ok(packed.data.sliced(0, &row[0], shape.iter().product::<Dim>()).unflattened(0, &shape))
    }
}
