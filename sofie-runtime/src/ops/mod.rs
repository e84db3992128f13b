//! The long tail of operators, as plain safe functions that the `Call` primitive names.

#![forbid(unsafe_code)]

pub mod cache;
pub mod columns;
pub mod cumulate;
pub mod custom;
pub mod determinant;
pub mod fourier;
pub mod gather;
pub mod index;
pub mod linear_attention;
pub mod lookup;
pub mod map;
pub mod ngrams;
pub mod pad;
pub mod product;
pub mod random;
pub mod recurrent;
pub mod reduce;
pub mod sampling;
pub mod scalar;
pub mod scores;
pub mod search;
pub mod sort;
#[cfg(feature = "strings")]
pub mod strings;
pub mod suppression;
pub mod svm;
pub mod trees;
pub mod window;
mod words;
