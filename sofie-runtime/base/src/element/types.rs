//! The types that a tensor's elements can have.

use core::fmt;

use bytemuck::{checked, try_cast_slice};

use super::{F4E2M1, F6E2M3, F6E3M2, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, I2, I4, U2, U4};

macro_rules! element_types {
    ($($variant:ident = $code:literal, $name:literal, $size:literal;)*) => {
        /// The type of a tensor's elements: every type that ONNX has.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl ElementType {
            /// The type with this number in ONNX's `TensorProto.DataType`.
            pub fn from_onnx(code: i64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The type's number in ONNX's `TensorProto.DataType`.
            pub const fn onnx_code(self) -> i32 {
                match self { $(Self::$variant => $code,)* }
            }

            /// A short name, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The bytes of one element in a session. Types under 8 bits take a byte, and a string takes a handle.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }
        }
    };
}

element_types! {
    F32 = 1, "f32", 4;
    U8 = 2, "u8", 1;
    I8 = 3, "i8", 1;
    U16 = 4, "u16", 2;
    I16 = 5, "i16", 2;
    I32 = 6, "i32", 4;
    I64 = 7, "i64", 8;
    String = 8, "string", 4;
    Bool = 9, "bool", 1;
    F16 = 10, "f16", 2;
    F64 = 11, "f64", 8;
    U32 = 12, "u32", 4;
    U64 = 13, "u64", 8;
    Complex64 = 14, "complex64", 8;
    Complex128 = 15, "complex128", 16;
    Bf16 = 16, "bf16", 2;
    F8E4M3Fn = 17, "f8e4m3fn", 1;
    F8E4M3Fnuz = 18, "f8e4m3fnuz", 1;
    F8E5M2 = 19, "f8e5m2", 1;
    F8E5M2Fnuz = 20, "f8e5m2fnuz", 1;
    U4 = 21, "u4", 1;
    I4 = 22, "i4", 1;
    F4E2M1 = 23, "f4e2m1", 1;
    F8E8M0 = 24, "f8e8m0", 1;
    U2 = 25, "u2", 1;
    I2 = 26, "i2", 1;
    F6E2M3 = 27, "f6e2m3", 1;
    F6E3M2 = 28, "f6e3m2", 1;
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A complex number, laid out as C, NumPy and ONNX have it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

#[allow(unsafe_code)]
// SAFETY: two fields of one zeroable type.
unsafe impl<T: bytemuck::Zeroable> bytemuck::Zeroable for Complex<T> {}
#[allow(unsafe_code)]
// SAFETY: two fields of one plain type leave no padding under `repr(C)`.
unsafe impl<T: bytemuck::Pod> bytemuck::Pod for Complex<T> {}

/// A Rust type that tensors can hold. It cannot be implemented outside this crate.
pub trait Element: Clone + Send + Sync + 'static {
    /// The type as a value.
    const TYPE: ElementType;

    #[doc(hidden)]
    fn erase(elements: &[Self]) -> Data<'_>;
    #[doc(hidden)]
    fn restore(data: Data<'_>) -> Option<&[Self]>;
}

macro_rules! plain_elements {
    ($cast:path; $($type:ty = $variant:ident),*) => {$(
        impl Element for $type {
            const TYPE: ElementType = ElementType::$variant;

            #[inline]
            fn erase(elements: &[Self]) -> Data<'_> {
                Data::Bytes(bytemuck::cast_slice(elements))
            }

            #[inline]
            fn restore(data: Data<'_>) -> Option<&[Self]> {
                match data.bytes()? {
                    [] => Some(&[]),
                    bytes => $cast(bytes).ok(),
                }
            }
        }
    )*};
}

// The checked cast visits every element.
plain_elements!(checked::try_cast_slice; bool = Bool);
plain_elements!(try_cast_slice; f32 = F32, f64 = F64, Complex<f32> = Complex64, Complex<f64> = Complex128);
plain_elements!(try_cast_slice; i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32, u64 = U64);
plain_elements!(try_cast_slice; I4 = I4, U4 = U4, I2 = I2, U2 = U2);
plain_elements!(try_cast_slice; F4E2M1 = F4E2M1, F6E2M3 = F6E2M3, F6E3M2 = F6E3M2, F8E8M0 = F8E8M0);
plain_elements!(try_cast_slice; F8E4M3Fn = F8E4M3Fn, F8E4M3Fnuz = F8E4M3Fnuz, F8E5M2 = F8E5M2, F8E5M2Fnuz = F8E5M2Fnuz);
#[cfg(feature = "half")]
plain_elements!(try_cast_slice; half::f16 = F16, half::bf16 = Bf16);

#[cfg(feature = "alloc")]
impl Element for alloc::string::String {
    const TYPE: ElementType = ElementType::String;

    fn erase(elements: &[Self]) -> Data<'_> {
        Data::Strings(elements)
    }

    fn restore(data: Data<'_>) -> Option<&[Self]> {
        data.strings()
    }
}

/// Elements without their type. Bytes are aligned for the type that they hold.
#[derive(Clone, Copy, Debug)]
pub enum Data<'a> {
    Bytes(&'a [u8]),
    #[cfg(feature = "alloc")]
    Strings(&'a [alloc::string::String]),
}

impl<'a> Data<'a> {
    #[inline]
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            #[cfg(feature = "alloc")]
            Self::Strings(_) => None,
        }
    }

    #[cfg(feature = "alloc")]
    pub fn strings(self) -> Option<&'a [alloc::string::String]> {
        match self {
            Self::Bytes(_) => None,
            Self::Strings(strings) => Some(strings),
        }
    }
}
