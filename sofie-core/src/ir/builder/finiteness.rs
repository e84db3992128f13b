//! Whether a tensor of floats holds NaN or infinity, as a size that checks can test.

use sofie_base::ElementType::I64;

use super::Builder;
use crate::ir::expr::Scalar;
use crate::ir::{Reduction, Tensor};
use crate::{Dim, Result};

/// How far a number is from finite. That of a tensor is the greatest of its elements'.
#[derive(Clone, Copy)]
pub enum Finiteness {
    Finite,
    Infinite,
    Nan,
}

impl Finiteness {
    fn of(number: f64) -> Self {
        match number {
            _ if number.is_nan() => Self::Nan,
            _ if number.is_infinite() => Self::Infinite,
            _ => Self::Finite,
        }
    }
}

impl Builder {
    /// The [`Finiteness`] of `x`, as a number. A value is scanned once, however many views of all of it ask.
    pub(crate) fn finiteness(&mut self, x: &Tensor) -> Result<Dim> {
        let mut x = x.unbroadcast();
        if self.values.is_whole(&x) {
            x = Tensor {
                shape: vec![self.values[x.value].len.clone()],
                strides: vec![Dim::ONE],
                offset: Dim::ZERO,
                ..x
            };
        }
        if let Some(known) = self.open_blocks().find_map(|block| block.bound.get(&x)) {
            return Ok(known[0].clone());
        }
        let finiteness = match self.values.bytes(&x) {
            Some(bytes) => {
                let numbers = bytes.chunks_exact(x.ty.size()).filter_map(|element| Scalar::read(x.ty, element));
                numbers.map(|number| Finiteness::of(number.to_f64()) as i64).max().unwrap_or(0).into()
            }
            None => self.scan_finiteness(&x)?,
        };
        self.block.bound.insert(x, vec![finiteness.clone()]);
        Ok(finiteness)
    }

    fn scan_finiteness(&mut self, x: &Tensor) -> Result<Dim> {
        let each = self.map([x], |[x]| {
            let [finite, infinite, nan] =
                [Finiteness::Finite, Finiteness::Infinite, Finiteness::Nan].map(|code| x.constant(code as i64, I64));
            x.is_nan().select(nan, x.widened().abs().equals(f64::INFINITY).select(infinite, finite))
        })?;
        let greatest = self.reduce(&each, Reduction::Max, &Vec::from_iter(0..x.rank()))?;
        // The maximum of no elements is the least integer.
        Ok(self.int(&greatest)?.max(Finiteness::Finite as i64))
    }
}
