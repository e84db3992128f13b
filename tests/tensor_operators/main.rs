//! Single operators, from a model to the results of its compiled code.

mod convolution;
mod elementwise;
mod faults;
#[path = "../harness/mod.rs"]
mod harness;
mod movement;
mod newest;
mod onnx_runtime;
mod row_indexing;
mod sampling;
mod table;
