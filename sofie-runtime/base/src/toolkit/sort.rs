//! Sorts a tensor whole, or along some of its axes.

use core::array::from_fn;
use core::cmp::Ordering;

use super::axes::axis_set;
use super::threads_for;
use crate::element::threads::for_each_chunk;
use crate::tensor::Layout;
use crate::{Element, Error, Tensor, View};

/// What sorting an element costs, in the unit of `WORK_PER_THREAD`.
const WORK: usize = 64;

/// The direction of a sort. NaN is greater than every number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least first.
    Ascending,
    /// The greatest first.
    Descending,
}

impl<T: Element + PartialOrd, const N: usize> View<'_, T, N> {
    /// A tensor of this shape with all the elements sorted in row-major order.
    pub fn sorted(&self, order: Order) -> Result<Tensor<T, N>, Error> {
        self.sorted_along(&from_fn::<_, N, _>(usize::cast_signed), order)
    }

    /// A row-major copy in which each part that `axes` span is sorted by itself.
    ///
    /// With one axis those are its lines. With the last two they are the matrices, each sorted in row-major order.
    pub fn sorted_along(&self, axes: &[isize], order: Order) -> Result<Tensor<T, N>, Error> {
        let is_sorted = axis_set::<N>(axes)?;
        let mut last: [usize; N] = from_fn(|axis| axis);
        last.sort_by_key(|&axis| is_sorted[axis]);
        let mut parts = self.reordered(last).to_layout(Layout::RowMajor)?;
        let len = (0..N).filter(|&axis| is_sorted[axis]).fold(1usize, |len, axis| len.wrapping_mul(self.shape[axis]));
        let threads = threads_for(parts.data.len().saturating_mul(WORK));
        let shares_parts = threads > 1 && len > parts.data.len() / threads / 2;
        for_each_chunk(threads, &mut parts.data, len, &mut [(); 0], &|_, run, _| {
            run.chunks_exact_mut(len).for_each(|part| sort(part, order, shares_parts));
        });
        if last.is_sorted() {
            return Ok(parts);
        }
        let mut back = [0; N];
        last.iter().enumerate().for_each(|(place, &axis)| back[axis] = place);
        parts.view().reordered(back).to_layout(Layout::RowMajor)
    }
}

fn sort<T: PartialOrd + Send>(part: &mut [T], order: Order, with_threads: bool) {
    // With NaN out of the way, the plain comparison is a total order.
    let mut numbers = part.len();
    for at in (0..part.len()).rev() {
        if part[at].partial_cmp(&part[at]).is_none() {
            numbers -= 1;
            part.swap(at, numbers);
        }
    }
    let compare = |a: &T, b: &T| {
        if a < b {
            Ordering::Less
        } else if b < a {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    };
    match with_threads {
        #[cfg(feature = "threads")]
        true => share(&mut part[..numbers], rayon::current_num_threads(), &compare),
        _ => part[..numbers].sort_unstable_by(compare),
    }
    if order == Order::Descending {
        part.reverse();
    }
}

/// Cuts at the median until each thread has a part.
#[cfg(feature = "threads")]
fn share<T: Send>(part: &mut [T], threads: usize, compare: &(impl Fn(&T, &T) -> Ordering + Sync)) {
    if threads < 2 || part.len() < 2 {
        return part.sort_unstable_by(compare);
    }
    let (low, _, high) = part.select_nth_unstable_by(part.len() / threads * (threads / 2), compare);
    rayon::join(|| share(low, threads / 2, compare), || share(high, threads - threads / 2, compare));
}
