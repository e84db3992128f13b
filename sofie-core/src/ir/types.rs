//! The families of element types.

use sofie_base::ElementType::{self, *};

/// What lowering asks about an element type.
pub trait Category: Copy {
    /// Any real floating-point type, however narrow.
    fn is_float(self) -> bool;
    /// Any integer type, however narrow.
    fn is_integer(self) -> bool;
    /// Whether it has negative values.
    fn is_signed(self) -> bool;
    /// The type that arithmetic is done in: `f32` for the narrow floats, and a byte for the narrow integers.
    fn widened(self) -> ElementType;
    /// The bits of a value in an ONNX file.
    fn bits(self) -> u32;
    /// The least and the greatest value of an integer type or of `bool`.
    fn range(self) -> (i128, i128);
}

impl Category for ElementType {
    fn is_float(self) -> bool {
        matches!(self.widened(), F32 | F64)
    }

    fn is_integer(self) -> bool {
        matches!(self.widened(), I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
    }

    fn is_signed(self) -> bool {
        matches!(self.widened(), I8 | I16 | I32 | I64 | F32 | F64)
    }

    fn widened(self) -> ElementType {
        match self {
            F16 | Bf16 | F8E4M3Fn | F8E4M3Fnuz | F8E5M2 | F8E5M2Fnuz | F8E8M0 | F6E2M3 | F6E3M2 | F4E2M1 => F32,
            I4 | I2 => I8,
            U4 | U2 => U8,
            wide => wide,
        }
    }

    fn bits(self) -> u32 {
        match self {
            I2 | U2 => 2,
            I4 | U4 | F4E2M1 => 4,
            F6E2M3 | F6E3M2 => 6,
            whole => 8 * whole.size() as u32,
        }
    }

    fn range(self) -> (i128, i128) {
        let bits = if self == Bool { 1 } else { self.bits().min(64) };
        if self.is_signed() { (-1 << (bits - 1), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) }
    }
}

/// The types that an operand may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Float,
    Integer,
    /// A float or an integer.
    Number,
    Exactly(ElementType),
}

impl Class {
    pub fn has(self, ty: ElementType) -> bool {
        match self {
            Self::Float => ty.is_float(),
            Self::Integer => ty.is_integer(),
            Self::Number => ty.is_float() || ty.is_integer(),
            Self::Exactly(only) => ty == only,
        }
    }
}

impl From<ElementType> for Class {
    fn from(ty: ElementType) -> Self {
        Self::Exactly(ty)
    }
}

impl std::fmt::Display for Class {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Float => "floats",
            Self::Integer => "integers",
            Self::Number => "numbers",
            Self::Exactly(ty) => ty.name(),
        })
    }
}
