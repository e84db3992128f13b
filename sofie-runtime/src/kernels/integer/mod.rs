//! Products of 8-bit integers, exact on every CPU, and the quantisation of their left operand.

pub(crate) mod block;
mod pack;
mod product;
mod quantize;
#[cfg(test)]
mod tests;
mod tile;

pub use pack::{GROUP, pack, packed_len};
pub(crate) use product::saturating;
pub use product::{Left, Scales, requantized, scaled, sums};
pub use quantize::{quantize, quantize_dynamically};

/// `u8` or `i8`.
pub trait Byte: bytemuck::Pod + Into<i32> + sealed::Sealed {
    /// What is added to a value to make it unsigned: 0 or 128.
    const BIAS: u8;
}

impl Byte for u8 {
    const BIAS: u8 = 0;
}

impl Byte for i8 {
    const BIAS: u8 = 128;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for u8 {}
    impl Sealed for i8 {}
}

/// The lowest and the highest whole number that is a `T` once `zero` is added to it.
#[inline]
fn reach<T: Byte>(zero: T) -> [f32; 2] {
    let lowest = -i32::from(T::BIAS) - zero.into();
    [lowest as f32, (lowest + 255) as f32]
}
