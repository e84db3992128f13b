//! What a generated function runs on: its memory, its sizes and its CPU.
//!
//! A [`Graph`] describes a model. A `Runner`, or [`run_in`] without a heap, checks the inputs and hands a [`Machine`]
//! to the graph's function, which runs each step in a [`Frame`] that lends it its tensors.

mod attributes;
pub mod custom;
#[allow(unsafe_code)]
mod frame;
mod graph;
mod heapless;
mod inputs;
pub mod kernels;
mod machine;
mod model;
#[cfg(feature = "alloc")]
mod remembering;
mod results;
#[cfg(feature = "alloc")]
mod runner;
mod sizes;
#[cfg(feature = "alloc")]
mod staging;
mod state;
#[cfg(feature = "alloc")]
mod states;
#[cfg(all(test, feature = "alloc"))]
mod tests;
mod version;
mod weights;

pub use attributes::Attributes;
pub use frame::{Frame, Lent, view};
pub use graph::Graph;
pub use heapless::{StaticRunner, run_in};
pub use inputs::shaped;
pub use machine::{Machine, Stop};
pub use model::{Model, StepTime};
#[cfg(feature = "alloc")]
pub use results::owned;
pub use results::{Output, Results};
#[cfg(feature = "alloc")]
pub use runner::{Generated, Runner};
pub use sizes::Sizes;
#[cfg(feature = "alloc")]
pub use sofie_base::element::Buffer;
pub use sofie_base::element::{Fault, Int, Integer, Number, Real};
pub use sofie_base::packing::{HEADER_BYTES, Place, Size};
pub use state::{ReservedSize, StateHome, StateLayout};
pub use version::has_feature;
#[cfg(feature = "alloc")]
pub use weights::Weights;

pub use crate::simd::{Aligned, Context};
