//! What the code around a model needs: the arguments of tensor methods, NumPy's files, and graphs with features.

#[cfg(feature = "alloc")]
mod gnn;
#[cfg(feature = "npy")]
pub mod npy;
pub mod tensors;

#[cfg(feature = "alloc")]
pub use gnn::GnnData;
