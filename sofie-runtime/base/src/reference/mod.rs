//! Each primitive as plain loops. They are the kernels of the long tail of operators, what the generator evaluates
//! constants with, and what the runtime's fast kernels are tested against.
//!
//! A function that needs working memory takes a slice, whose length the function of its name with `_scratch` gives.
//! Those that only stand beside a fast kernel are written for clarity, and may allocate.

#![forbid(unsafe_code)]

pub mod attention;
pub mod cache;
pub mod conv;
pub mod copy;
pub mod cumulate;
pub mod determinant;
pub mod fourier;
pub mod gather;
pub mod hash;
pub mod im2col;
pub mod index;
pub mod inverse;
pub mod linear_attention;
pub mod lookup;
pub mod matmul;
pub mod ngrams;
pub mod pad;
pub mod pool;
pub mod quantize;
pub mod random;
pub mod recurrent;
pub mod reduction;
pub mod sampling;
pub mod scores;
pub mod search;
pub mod sort;
#[cfg(feature = "strings")]
pub mod strings;
pub mod suppression;
pub mod svm;
pub mod trees;
pub mod window;
