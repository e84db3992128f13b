//! The long tail of operators, as plain safe functions that the `Call` primitive names.

#![forbid(unsafe_code)]

pub mod cumulate;
pub mod gather;
pub mod index;
pub mod lookup;
pub mod ngrams;
pub mod pad;
pub mod product;
pub mod random;
pub mod recurrent;
pub mod reduce;
pub mod scalar;
pub mod scores;
pub mod search;
pub mod sort;
pub mod svm;
pub mod trees;
pub mod window;
