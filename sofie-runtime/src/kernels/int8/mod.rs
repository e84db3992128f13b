//! Matmuls of 8-bit integers, exact on every CPU, and the quantisation of their left operand.

#[cfg(target_arch = "x86_64")]
mod amx;
pub(crate) mod block;
mod dynamic;
mod gemm;
mod pack;
mod quantize;
mod requantized;
mod table;
#[cfg(test)]
mod tests;
mod tile;

use sofie_base::packing::int8::Byte;

pub use dynamic::{QuantizedRows, dynamic_gemm, quantize_refined, quantize_rows};
pub use gemm::{Quantized, Scales, requantized, scaled, sums};
pub use pack::pack;
pub use quantize::{quantize, quantize_dynamically};
pub use requantized::{Requantized, Residual};
pub use table::translate;

/// The lowest and the highest whole number that is a `T` once `zero` is added to it.
#[inline]
fn reach<T: Byte>(zero: T) -> [f32; 2] {
    let lowest = -i32::from(T::BIAS) - zero.into();
    [lowest as f32, (lowest + 255) as f32]
}
