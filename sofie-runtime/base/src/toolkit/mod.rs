//! The inherent methods of views and tensors, for the code before and after a model, and the types that they take.

#[cfg(feature = "alloc")]
#[allow(unsafe_code)]
mod assemble;
mod axes;
#[cfg(feature = "alloc")]
mod cast;
#[cfg(feature = "alloc")]
mod join;
#[cfg(feature = "ndarray")]
mod ndarray;
mod select;
#[cfg(feature = "alloc")]
mod sort;
#[cfg(feature = "alloc")]
mod window;

#[cfg(feature = "alloc")]
pub use axes::broadcast_shapes;
#[cfg(feature = "alloc")]
pub use cast::Cast;
pub use select::Index;
#[cfg(feature = "alloc")]
pub use sort::Order;
#[cfg(feature = "alloc")]
pub use window::Window;

/// As many threads of the current pool as `work` repays, in the unit of `WORK_PER_THREAD`.
#[cfg(feature = "alloc")]
fn threads_for(work: usize) -> usize {
    match work / crate::element::threads::WORK_PER_THREAD {
        // Asking for the pool's size starts its threads, which small work has no need of.
        #[cfg(feature = "threads")]
        wanted @ 2.. => wanted.min(rayon::current_num_threads()),
        _ => 1,
    }
}
