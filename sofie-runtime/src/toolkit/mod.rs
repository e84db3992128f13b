//! What the code around a model needs: the arguments of tensor methods, NumPy's files, and graphs with features.

#[cfg(feature = "alloc")]
mod gnn;
pub mod tensors;

#[cfg(feature = "alloc")]
pub use gnn::GnnData;
#[cfg(feature = "npy")]
#[doc(inline)]
pub use sofie_base::host::npy;
