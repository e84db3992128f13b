//! Reads and writes the elements or the slices that a tensor of indices names.

use super::gather::position;
use crate::element::Real;
use crate::{Complex, Fault, Strided};

/// Pairs each element of a small tensor with one of a large tensor. Both are in row-major order.
pub trait Places {
    /// Hands `pair` runs that together are the small tensor, in its order.
    fn visit(self, pair: &mut impl Pair) -> Result<(), Fault>;
}

/// What is done with the elements that [`Places`] pairs.
pub trait Pair {
    /// `len` elements, from `large` on in one tensor and from `small` on in the other.
    fn run(&mut self, large: usize, small: usize, len: usize);

    /// The elements from `small` on, each with the one that its index names among the `size` from `large` on.
    #[inline(always)]
    fn row(&mut self, large: usize, size: usize, small: usize, indices: &[i64]) -> Result<(), Fault> {
        for (at, &index) in indices.iter().enumerate() {
            self.run(large + position(index, size)?, small + at, 1);
        }
        Ok(())
    }
}

/// An index for each element, which replaces its position along one axis.
#[derive(Debug)]
pub struct Elements<'a, const RANK: usize> {
    large: [usize; RANK],
    axis: usize,
    indices: Strided<'a, i64>,
    small: [usize; RANK],
}

impl<'a, const RANK: usize> Elements<'a, RANK> {
    /// `small` is the shape of the indices. Except along `axis`, it is no larger than `large`.
    #[inline]
    pub fn new(large: [usize; RANK], axis: usize, indices: Strided<'a, i64>, small: [usize; RANK]) -> Self {
        Self { large, axis, indices, small }
    }
}

impl<const RANK: usize> Places for Elements<'_, RANK> {
    #[inline(always)]
    fn visit(self, pair: &mut impl Pair) -> Result<(), Fault> {
        let Self { large, axis, indices, small } = self;
        if small.contains(&0) {
            return Ok(());
        }
        let (last, mut strides) = (RANK - 1, [1; RANK]);
        for other in (0..last).rev() {
            strides[other] = strides[other + 1] * large[other + 1];
        }
        let (size, pitch) = (large[axis], core::mem::take(&mut strides[axis]));
        let steps: [usize; RANK] = core::array::from_fn(|other| indices.strides[other].cast_unsigned());
        let (width, mut line) = (small[last], [0; RANK]);
        for number in 0..small[..last].iter().product() {
            let (mut start, mut first) = (0, indices.offset);
            for other in 0..last {
                start += line[other] * strides[other];
                first = first.wrapping_add(line[other].wrapping_mul(steps[other]));
            }
            if steps[last] == 0 && axis != last {
                pair.run(start + position(indices.data[first], size)? * pitch, number * width, width);
            } else if steps[last] == 1 && axis == last {
                pair.row(start, size, number * width, &indices.data[first..][..width])?;
            } else if steps[last] == 1 {
                for (at, &index) in indices.data[first..][..width].iter().enumerate() {
                    pair.run(start + at + position(index, size)? * pitch, number * width + at, 1);
                }
            } else {
                for at in 0..width {
                    let index = position(indices.data[first.wrapping_add(at.wrapping_mul(steps[last]))], size)?;
                    pair.run(start + at * strides[last] + index * pitch, number * width + at, 1);
                }
            }
            for other in (0..last).rev() {
                line[other] += 1;
                if line[other] < small[other] {
                    break;
                }
                line[other] = 0;
            }
        }
        Ok(())
    }
}

/// `DEPTH` indices for each slice of a tensor that is `[batches, sizes…, width]`.
#[derive(Debug)]
pub struct Slices<'a, const DEPTH: usize> {
    batches: usize,
    sizes: [usize; DEPTH],
    width: usize,
    indices: &'a [[i64; DEPTH]],
}

impl<'a, const DEPTH: usize> Slices<'a, DEPTH> {
    /// `indices` is `[batches, slices, DEPTH]`.
    #[inline]
    pub fn new(batches: usize, sizes: [usize; DEPTH], width: usize, indices: &'a [i64]) -> Self {
        Self { batches, sizes, width, indices: indices.as_chunks().0 }
    }
}

impl<const DEPTH: usize> Places for Slices<'_, DEPTH> {
    #[inline(always)]
    fn visit(self, pair: &mut impl Pair) -> Result<(), Fault> {
        let Self { batches, sizes, width, indices } = self;
        let each = indices.len().div_ceil(batches.max(1)).max(1);
        for (batch, indices) in indices.chunks(each).enumerate() {
            for (at, parts) in indices.iter().enumerate() {
                let mut slice = batch;
                for (&index, size) in parts.iter().zip(sizes) {
                    slice = slice.wrapping_mul(size).wrapping_add(position(index, size)?);
                }
                match width {
                    1 => pair.run(slice, batch * each + at, 1),
                    _ => pair.run(slice * width, (batch * each + at) * width, width),
                }
            }
        }
        Ok(())
    }
}

/// Fills `out` with the elements of `x` at `places`.
#[inline(always)]
pub fn gather<T: Copy>(x: &[T], places: impl Places, out: &mut [T]) -> Result<(), Fault> {
    places.visit(&mut Gather { x, out })
}

/// Replaces the elements of `out` at `places` by `combine(old, update)`, in the order of the updates.
#[inline(always)]
pub fn scatter<T: Copy>(
    updates: &[T],
    places: impl Places,
    out: &mut [T],
    combine: impl Fn(T, T) -> T,
) -> Result<(), Fault> {
    places.visit(&mut Scatter { updates, out, combine })
}

struct Gather<'a, T> {
    x: &'a [T],
    out: &'a mut [T],
}

impl<T: Copy> Pair for Gather<'_, T> {
    #[inline(always)]
    fn run(&mut self, large: usize, small: usize, len: usize) {
        self.out[small..][..len].copy_from_slice(&self.x[large..][..len]);
    }

    #[inline(always)]
    fn row(&mut self, large: usize, size: usize, small: usize, indices: &[i64]) -> Result<(), Fault> {
        super::gather::gather_elements(&self.x[large..][..size], indices, &mut self.out[small..])
    }
}

struct Scatter<'a, T, F> {
    updates: &'a [T],
    out: &'a mut [T],
    combine: F,
}

impl<T: Copy, F: Fn(T, T) -> T> Scatter<'_, T, F> {
    /// Combines as many whole blocks as there are, each of which becomes vector instructions, and gives what is left.
    #[inline(always)]
    fn blocks<'a, const N: usize>(combine: &F, old: &'a mut [T], new: &'a [T]) -> (&'a mut [T], &'a [T]) {
        let ((old, old_rest), (new, new_rest)) = (old.as_chunks_mut::<N>(), new.as_chunks::<N>());
        for (old, &new) in old.iter_mut().zip(new) {
            let mut block = *old;
            for (old, new) in block.iter_mut().zip(new) {
                *old = combine(*old, new);
            }
            *old = block;
        }
        (old_rest, new_rest)
    }
}

impl<T: Copy, F: Fn(T, T) -> T> Pair for Scatter<'_, T, F> {
    #[inline(always)]
    fn run(&mut self, large: usize, small: usize, len: usize) {
        let (old, new) =
            Self::blocks::<16>(&self.combine, &mut self.out[large..][..len], &self.updates[small..][..len]);
        let (old, new) = Self::blocks::<4>(&self.combine, old, new);
        Self::blocks::<1>(&self.combine, old, new);
    }
}

pub fn complex_sum<T: Real>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex { re: a.re + b.re, im: a.im + b.im }
}

pub fn complex_product<T: Real>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re }
}

/// Copies `numbers` if all are in `0..=most`. `message` has a `{}` for one that is not, and one for `most`.
pub fn within(numbers: &[i64], most: i64, message: &'static str, out: &mut [i64]) -> Result<(), Fault> {
    if let Some(&wrong) = numbers.iter().find(|number| !(0..=most).contains(number)) {
        return Err(Fault::new(message, &[wrong, most]));
    }
    out.copy_from_slice(numbers);
    Ok(())
}
