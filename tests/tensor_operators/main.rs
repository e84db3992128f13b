//! The operators that work on single elements or move them, from a model to the results of its compiled code.

mod elementwise;
mod faults;
#[path = "../harness/mod.rs"]
mod harness;
mod movement;
mod rows;
mod sampling;
mod table;
