//! Where a matmul or a convolution writes its results as bytes again.

use sofie_base::Fault;
use sofie_base::packing::int8::Byte;

use super::block::{ResidualAt, Target};
use super::reach;
use crate::kernels::gemm::Epilogue;

/// What is added to the scaled sums, times a factor. It is laid out like the result.
#[derive(Clone, Copy, Debug)]
pub enum Residual<'a> {
    Floats(&'a [f32], f32),
    Bytes(&'a [u8], f32),
}

/// Takes `saturate(round(result) + zero)`.
pub struct Requantized<'a, T> {
    y: &'a mut [T],
    zero: T,
    residual: Option<Residual<'a>>,
}

impl<'a, T: Byte> Requantized<'a, T> {
    #[inline]
    pub fn new(y: &'a mut [T], zero: T) -> Self {
        Self { y, zero, residual: None }
    }

    #[inline]
    pub fn adding(self, residual: Residual<'a>) -> Self {
        Self { residual: Some(residual), ..self }
    }

    /// The target with the elements that it has room for, and `epilogue` with a clamp that keeps them in range.
    #[inline]
    pub(crate) fn parts<'e>(self, epilogue: Epilogue<'e>) -> Result<((Target, usize), Epilogue<'e>), Fault> {
        if epilogue.activation.is_some() {
            return Err(Fault::new("bytes cannot be activated", &[]));
        }
        let (residual, room) = match self.residual {
            None => (None, usize::MAX),
            Some(Residual::Floats(all, factor)) => {
                (Some(ResidualAt { first: all.as_ptr().cast(), has_floats: true, factor }), all.len())
            }
            Some(Residual::Bytes(all, factor)) => {
                (Some(ResidualAt { first: all.as_ptr(), has_floats: false, factor }), all.len())
            }
        };
        let target = Target::Bytes { first: self.y.as_mut_ptr().cast(), zero: self.zero.into(), residual };
        let [lowest, highest] = reach(self.zero);
        let [low, high] = epilogue.clamp.unwrap_or([lowest, highest]).map(|bound| bound.clamp(lowest, highest));
        Ok(((target, room.min(self.y.len())), epilogue.clamp(low, high)))
    }
}
