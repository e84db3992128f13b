//! What the methods of [`View`](crate::View) and `Tensor` take, for the code before and after a model.
//!
//! An axis is an `isize`, and a negative one counts from the end. Whatever does not fit is an [`Error`](crate::Error).
//! With the feature `threads`, large copies and sorts run on the current rayon pool.

pub use sofie_base::tensor::Layout;
pub use sofie_base::toolkit::Index;
#[cfg(feature = "alloc")]
pub use sofie_base::toolkit::{Cast, Order, Window, broadcast_shapes};

/// A list of indices for [`View::select`](crate::View::select): points, ranges with an optional `;step`, and
/// `Index::NEW_AXIS`.
///
/// ```
/// use sofie_runtime::{View, at};
///
/// let numbers: Vec<i32> = (0..24).collect();
/// let part: View<i32, 2> = View::new(&numbers, [2, 3, 4])?.select(at![-1, 0..=2;2, ..;-1])?;
/// assert_eq!(part.to_vec(), [15, 14, 13, 12, 23, 22, 21, 20]);
/// # Ok::<(), sofie_runtime::Error>(())
/// ```
#[macro_export]
macro_rules! at {
    ($($index:expr $(; $step:expr)?),* $(,)?) => {
        &[$({
            // `1..-1` and `5..0;-1` are not empty here.
            #[allow(clippy::reversed_empty_ranges)]
            let index = $crate::tensors::Index::from($index);
            index$(.step($step))?
        }),*]
    };
}
