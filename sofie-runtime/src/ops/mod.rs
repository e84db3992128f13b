//! The long tail of operators, as plain safe functions that the `Call` primitive names.

#![forbid(unsafe_code)]

pub mod gather;
pub mod product;
pub mod recurrent;
pub mod reduce;
pub mod scalar;
pub mod window;
