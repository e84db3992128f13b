//! Work along axes: reductions, softmax and normalisation.

mod norm;
mod reduce;
mod softmax;

pub use norm::{Norm, norm};
pub use reduce::{Groups, Reduction, arg_extreme, reduce};
pub use softmax::{log_softmax, softmax};

/// For each line along the middle axis of a dense `[outer, length, inner]`, the places of its elements.
fn lines([outer, length, inner]: [usize; 3]) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
    let count = if length == 0 { 0 } else { outer * inner };
    (0..count).map(move |line| (line / inner * length * inner + line % inner..).step_by(inner).take(length))
}
