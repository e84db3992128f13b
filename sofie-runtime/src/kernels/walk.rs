//! Cuts a shape into two-dimensional tiles and shares them among threads.

use sofie_base::MAX_RANK;

use crate::simd::Cpu;

/// A pointer that several threads use, each for elements that no other writes.
#[derive(Clone, Copy)]
pub(super) struct Shared<T>(pub *mut T);

// SAFETY: whoever writes through the pointer gives the reason why no other thread touches that element.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// A method, so that a closure captures the wrapper and not its field.
    #[inline(always)]
    pub fn get(&self) -> *mut T {
        self.0
    }
}

/// The number of elements of `shape`.
///
/// # Panics
/// If it overflows.
#[inline]
pub(super) fn volume(shape: &[usize]) -> usize {
    // Saturating keeps the result right when a zero follows huge sizes.
    let product = shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
    assert!(product <= isize::MAX as usize, "the shape has too many elements");
    product
}

/// The last two of `values`, with `missing` in place of those that a short list lacks.
#[inline(always)]
pub(super) fn last_two<T: Copy>(values: &[T], missing: T) -> [T; 2] {
    match *values {
        [] => [missing; 2],
        [last] => [missing, last],
        [.., before, last] => [before, last],
    }
}

/// Part of the last two axes, at one index of all the others.
pub(super) struct Tile<'a> {
    /// The index of the first element.
    start: &'a [usize],
    pub size: [usize; 2],
}

impl Tile<'_> {
    /// How far the first element lies from that of the whole operand.
    #[inline]
    pub fn offset(&self, strides: &[isize]) -> isize {
        self.start.iter().zip(strides).map(|(&index, &stride)| index as isize * stride).sum()
    }
}

/// Visits tiles of at most `limit` rows and columns that together cover `shape` once. The shape is not empty.
pub(super) fn tiles(cpu: Cpu, shape: &[usize], limit: [usize; 2], visit: &(dyn Fn(&Tile) + Sync)) {
    let rank = shape.len();
    let mut steps = [1; MAX_RANK + 1];
    for (step, limit) in steps[..rank].iter_mut().rev().zip([limit[1], limit[0]]) {
        *step = limit;
    }
    let whole = last_two(shape, 1);
    let count: usize = shape.iter().zip(steps).map(|(size, step)| size.div_ceil(step)).product();
    let per_task = count.div_ceil(if cpu.threads() == 1 { 1 } else { cpu.threads().saturating_mul(4) });
    cpu.parallel(count.div_ceil(per_task), &|_, task| {
        let mut start = [0; MAX_RANK + 1];
        let mut rest = task * per_task;
        for axis in (0..rank).rev() {
            if rest != 0 {
                let along = shape[axis].div_ceil(steps[axis]);
                (start[axis], rest) = (rest % along * steps[axis], rest / along);
            }
        }
        for _ in 0..per_task.min(count - task * per_task) {
            let corner = last_two(&start[..rank], 0);
            let size = [0, 1].map(|axis| limit[axis].min(whole[axis] - corner[axis]));
            visit(&Tile { start: &start[..rank], size });
            for axis in (0..rank).rev() {
                start[axis] += steps[axis];
                if start[axis] < shape[axis] {
                    break;
                }
                start[axis] = 0;
            }
        }
    });
}
