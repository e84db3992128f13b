//! What the methods of [`View`](crate::View) and `Tensor` take, for the code before and after a model.
//!
//! An axis is an `isize`, and a negative one counts from the end. Whatever does not fit is an [`Error`](crate::Error).
//! With the feature `threads`, large copies and sorts run on the current rayon pool.

mod axes;
#[cfg(feature = "alloc")]
mod cast;
#[cfg(feature = "alloc")]
mod columns;
#[cfg(feature = "alloc")]
mod join;
#[cfg(feature = "ndarray")]
mod ndarray;
mod select;
#[cfg(feature = "alloc")]
mod sort;

pub use axes::Layout;
#[cfg(feature = "alloc")]
pub use axes::broadcast_shapes;
#[cfg(feature = "alloc")]
pub use cast::Cast;
#[cfg(feature = "alloc")]
pub(crate) use cast::Exact;
#[cfg(feature = "alloc")]
pub use columns::Window;
pub use select::Index;
#[cfg(feature = "alloc")]
pub use sort::Order;

/// As many threads as `work` repays, in the unit of `Cpu::for_work`.
#[cfg(feature = "alloc")]
fn cpu_for(work: usize) -> crate::engine::Cpu {
    let with = |threads| crate::engine::Cpu::new(crate::simd::Isa::Portable, threads).for_work(work);
    // Asking for the pool's size starts its threads, which small work has no need of.
    #[cfg(feature = "threads")]
    if with(2).threads() > 1 {
        return with(rayon::current_num_threads());
    }
    with(1)
}
