//! The long tail of operators, as plain safe functions that the `Call` primitive names.

#![forbid(unsafe_code)]

pub mod cumulate;
pub mod gather;
pub mod index;
pub mod pad;
pub mod product;
pub mod recurrent;
pub mod reduce;
pub mod scalar;
pub mod search;
pub mod sort;
pub mod window;
