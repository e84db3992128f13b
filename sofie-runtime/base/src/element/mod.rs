//! What every other layer builds on: element types and their arithmetic, lengths, strides, faults and allocation.

#[cfg(feature = "alloc")]
mod buffer;
mod counted;
pub mod cpu;
#[cfg(feature = "alloc")]
mod fallible;
mod fault;
mod int;
mod lengths;
mod low_precision;
mod scalar;
mod strided;
pub mod threads;
mod types;

#[cfg(feature = "alloc")]
pub use buffer::Buffer;
pub use counted::Counted;
#[cfg(feature = "alloc")]
pub use fallible::{room_for, text, texts, zeros};
pub use fault::Fault;
pub use int::Int;
pub use lengths::{element_count, holds, product, unravel};
pub use low_precision::{F4E2M1, F6E2M3, F6E3M2, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, I2, I4, U2, U4};
pub use scalar::{Integer, Number, Real};
pub use strided::{Strided, locate};
pub use types::{Complex, Data, Element, ElementType};

/// The largest number of axes that a tensor may have.
pub const MAX_RANK: usize = 32;
