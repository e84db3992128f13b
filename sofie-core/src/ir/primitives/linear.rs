//! Matrix multiplication and convolution, of floats, integers and quantised values alike.

use sofie_base::ElementType::{self, F32};

use super::ConvGeometry;
use crate::ir::fields::Fields;
use crate::ir::{Printer, Tensor};
use crate::records;

records! {
    /// `[batch…, m, k] × [batch…, k, n] + bias`, in row-major order.
    pub struct MatMul {
        a: Operand,
        b: Operand,
        /// A value for each column.
        bias: Option<Tensor>,
        /// The type that the operands are converted to and summed in. The bias and the output have it.
        accumulator: ElementType,
        precision: Precision,
    }

    /// Convolves `[batch, channels, spatial…]` with the weights, and adds the bias.
    pub struct Conv {
        x: Operand,
        /// `[groups × filters, channels, kernel…]`, or `[groups × channels, filters, kernel…]` if it is transposed.
        weights: Operand,
        /// A value for each channel of the output.
        bias: Option<Tensor>,
        geometry: ConvGeometry,
        /// As for a [`MatMul`].
        accumulator: ElementType,
        precision: Precision,
    }

    /// The parameters by which quantised values stand for `(values - zero) × scale`.
    pub struct Quantization {
        zero: Tensor,
        scale: Option<Tensor>,
        /// How many rows of a matrix share one row of the parameters. Without it, they have the shape of the values.
        block: Option<usize>,
        /// Whether the model allows the other operand to be rounded to 8 bits, in the same blocks.
        allows_int8: bool,
    }
}

/// How far the factors of a product may be rounded. Its inputs, its sums and its result keep their types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Not at all.
    #[default]
    Full,
    /// To `bf16`, which has the range of `f32` and 8 significant bits.
    Bf16,
    /// To integers of 8 bits with scales.
    Int8,
}

impl Precision {
    /// That of a model's own operands of this type.
    pub(crate) fn of(ty: ElementType) -> Self {
        if ty == ElementType::Bf16 { Self::Bf16 } else { Self::Full }
    }
}

impl Fields for Precision {
    fn is_omitted(&self) -> bool {
        *self == Self::Full
    }

    fn print(&self, printer: &mut Printer) {
        printer.write(format_args!("{self:?}"));
    }
}

/// A factor of a [`MatMul`] or a [`Conv`], in the type in which the model stores it.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub values: Tensor,
    pub quantization: Option<Quantization>,
}

impl Operand {
    /// Integers around a zero point, which has their shape.
    pub fn with_zero(values: Tensor, zero: Tensor) -> Self {
        Self { values, quantization: Some(Quantization { zero, scale: None, block: None, allows_int8: false }) }
    }

    pub fn zero(&self) -> Option<&Tensor> {
        self.quantization.as_ref().map(|quantization| &quantization.zero)
    }

    /// The values, if they are `f32` that stand for themselves.
    pub fn floats(&self) -> Option<&Tensor> {
        (self.quantization.is_none() && self.values.ty == F32).then_some(&self.values)
    }
}

impl From<Tensor> for Operand {
    fn from(values: Tensor) -> Self {
        Self { values, quantization: None }
    }
}

impl Fields for Operand {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Tensor)) {
        visit(&self.values);
        self.quantization.visit(visit);
    }

    fn visit_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut Tensor)) {
        visit(&mut self.values);
        self.quantization.visit_mut(visit);
    }

    fn print(&self, printer: &mut Printer) {
        self.values.print(printer);
        if let Some(quantization) = &self.quantization {
            printer.write(" quantized");
            quantization.print(printer);
        }
    }
}

impl MatMul {
    /// The product of two operands of the type that it is summed in.
    pub fn new(a: Tensor, b: Tensor) -> Self {
        Self { accumulator: a.ty, a: a.into(), b: b.into(), bias: None, precision: Precision::Full }
    }

    /// Both operands, if they are `f32` that stand for themselves.
    pub fn floats(&self) -> Option<[&Tensor; 2]> {
        Some([self.a.floats()?, self.b.floats()?])
    }
}
