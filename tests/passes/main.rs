//! The passes and the choice of kernels, on small models and without rustc. The evaluator is the oracle.

#[path = "../harness/mod.rs"]
mod harness;

mod compare;
mod suite;
