//! What is done to the result of a GEMM while it is still in registers or in the nearest cache.

use crate::kernels::region::{Activation, Lanes};

/// `activation(clamp(sum + bias + residual))`, each part optional.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each column.
    pub bias: Option<&'a [f32]>,
    /// Laid out like the result.
    pub residual: Option<&'a [f32]>,
    /// The lowest and the highest value. NaN stays NaN.
    pub clamp: Option<[f32; 2]>,
    /// Not every method of convolution takes one. The others refuse it.
    pub activation: Option<Activation>,
}

impl<'a> Epilogue<'a> {
    /// Leaves the result as it is.
    pub const NONE: Self = Self { bias: None, residual: None, clamp: None, activation: None };

    #[inline]
    pub const fn bias(self, bias: &'a [f32]) -> Self {
        Self { bias: Some(bias), ..self }
    }

    #[inline]
    pub const fn residual(self, residual: &'a [f32]) -> Self {
        Self { residual: Some(residual), ..self }
    }

    #[inline]
    pub const fn clamp(self, low: f32, high: f32) -> Self {
        Self { clamp: Some([low, high]), ..self }
    }

    #[inline]
    pub const fn relu(self) -> Self {
        self.clamp(0.0, f32::INFINITY)
    }

    #[inline]
    pub const fn then<E: Lanes<1>>(self) -> Self {
        Self { activation: Some(Activation::new::<E>()), ..self }
    }

    /// Whether the operands are long enough for a result of `len` elements in rows of `columns`.
    #[inline]
    pub fn fits(&self, columns: usize, len: usize) -> bool {
        self.bias.is_none_or(|bias| bias.len() >= columns) && self.residual.is_none_or(|residual| residual.len() >= len)
    }
}
