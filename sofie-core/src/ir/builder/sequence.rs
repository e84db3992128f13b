//! Sequences whose length or order is known only at run time, as flat elements and a table.

use sofie_base::ElementType::{self, I64};

use super::Builder;
use crate::ir::{TABLE_WIDTH, Tensor};
use crate::lower::{PartialShape, Ragged, Sequence};
use crate::{Dim, Error, Result, bail, ensure};

impl Builder {
    /// The tensor at `position`, which is in range.
    pub fn nth(&mut self, sequence: &Sequence, position: &Dim) -> Result<Tensor> {
        match (sequence, position.to_usize()) {
            (Sequence::Static(_, tensors), Some(at)) => Ok(tensors.get(at)),
            _ => self.ragged(sequence).and_then(|ragged| self.element(&ragged, position)),
        }
    }

    /// The sequence with `x` at `position`, which is at most its length.
    pub fn with_tensor(&mut self, sequence: Sequence, position: &Dim, x: Tensor) -> Result<Sequence> {
        ensure!(x.ty == sequence.ty(), "a sequence of {} cannot hold {x}", sequence.ty());
        match (sequence, position.to_usize()) {
            (Sequence::Static(ty, mut tensors), Some(at)) => {
                tensors.insert(at, x);
                Ok(Sequence::Static(ty, tensors))
            }
            (sequence, _) => {
                let ragged = self.ragged(&sequence)?;
                self.inserted(&ragged, position, &[x]).map(Sequence::Ragged)
            }
        }
    }

    /// The sequence as flat elements and a table, which can hold any sequence.
    pub fn ragged(&mut self, sequence: &Sequence) -> Result<Ragged> {
        match sequence {
            Sequence::Ragged(ragged) => Ok(ragged.clone()),
            Sequence::Static(ty, tensors) => {
                let empty = self.empty_ragged(*ty);
                self.inserted(&empty, &Dim::ZERO, &tensors.to_vec())
            }
        }
    }

    fn empty_ragged(&mut self, ty: ElementType) -> Ragged {
        let table = self.filled(I64, &[Dim::ZERO, TABLE_WIDTH.into()], 0);
        Ragged { data: self.filled(ty, &[Dim::ZERO], 0), table, element_shape: PartialShape::NoTensor }
    }

    /// The sequence with `tensors` at `position`, which is at most its length. Their elements always go at the end.
    fn inserted(&mut self, ragged: &Ragged, position: &Dim, tensors: &[Tensor]) -> Result<Ragged> {
        let (mut data, mut rows, mut element_shape) =
            (vec![ragged.data.clone()], Vec::new(), ragged.element_shape.clone());
        let mut start = ragged.data.count();
        for x in tensors {
            rows.extend([start.clone(), x.rank().into()].into_iter().chain(x.shape.clone()));
            rows.resize(rows.len().next_multiple_of(TABLE_WIDTH), Dim::ZERO);
            data.push(self.flatten(x, 0..x.rank())?);
            (start, element_shape) = (start + x.count(), element_shape.join(&PartialShape::of(x)));
        }
        let rows = self.sizes(&rows)?.unflattened(0, &[tensors.len().into(), TABLE_WIDTH.into()]);
        let table = [
            ragged.table.sliced(0, 0, position),
            rows,
            ragged.table.sliced(0, position, &ragged.table.shape[0] - position),
        ];
        Ok(Ragged { data: self.concat(&data, 0)?, table: self.concat(&table, 0)?, element_shape })
    }

    fn element(&mut self, ragged: &Ragged, position: &Dim) -> Result<Tensor> {
        let known = match &ragged.element_shape {
            PartialShape::Ranked(sizes) => sizes.clone(),
            PartialShape::NoTensor => bail!("the sequence is empty"),
            PartialShape::Unranked => {
                return Err(Error::unsupported("the tensors of the sequence have no one rank that is known")
                    .with_help("if it is an input, give its tensors a shape with --shape or Generator::shape"));
            }
        };
        let row = self.bind(&ragged.table.indexed(0, position).sliced(0, 0, 2 + known.len()), false)?;
        self.same(&row[1], &known.len().into(), "a tensor of the sequence has rank {}, but {} is declared")?;
        let shape: Vec<Dim> =
            known.into_iter().zip(&row[2..]).map(|(known, read)| known.unwrap_or(read.clone())).collect();
        Ok(ragged.data.sliced(0, &row[0], shape.iter().product::<Dim>()).unflattened(0, &shape))
    }
}
