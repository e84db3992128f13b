//! Copies between two strided layouts: transposes, slices, broadcasts and the parts of a concatenation.

mod plane;
#[cfg(test)]
mod tests;
mod transpose;

use bytemuck::Pod;
use sofie_base::{MAX_RANK, Strided};

use super::walk::{self, Shared, last_two};
use crate::simd::Cpu;
pub(super) use plane::Plane;

/// What moving a byte costs, in the units of [`Cpu::for_work`].
const WORK_PER_BYTE: usize = 2;
/// Elements that take no longer to copy than their plane takes to start.
const SMALL_PLANE: usize = 48;
/// Elements in a thread's tile.
const TILE: usize = 1 << 15;

/// Sets each element of `shape`, laid out in `to` by `to_offset` and `to_strides`, to that of `from`.
///
/// # Panics
/// If a side does not cover the shape.
#[inline]
pub fn copy<T: Pod>(
    cpu: Cpu,
    shape: &[usize],
    from: Strided<'_, T>,
    to: &mut [T],
    to_offset: usize,
    to_strides: &[isize],
) {
    let bytes = size_of::<T>();
    let job = Job {
        shape,
        bytes,
        from: Side {
            data: from.data.as_ptr().cast_mut().cast(),
            len: from.data.len(),
            offset: from.offset,
            strides: from.strides,
        },
        to: Side { data: to.as_mut_ptr().cast(), len: to.len(), offset: to_offset, strides: to_strides },
    };
    // SAFETY: each side describes its slice, and the word divides the element.
    unsafe {
        match bytes.trailing_zeros() {
            _ if bytes == 0 => {}
            0 => copy_u8(cpu, &job),
            1 => copy_u16(cpu, &job),
            2 => copy_u32(cpu, &job),
            _ => copy_u64(cpu, &job),
        }
    }
}

/// One side of a copy, counted in elements.
struct Side<'a> {
    data: *mut u8,
    len: usize,
    offset: usize,
    strides: &'a [isize],
}

struct Job<'a> {
    shape: &'a [usize],
    /// The size of an element.
    bytes: usize,
    from: Side<'a>,
    to: Side<'a>,
}

/// Compiles [`copy_words`] here, once for each word, and not in every crate that copies.
macro_rules! instances {
    ($($name:ident: $word:ty),*) => {$(
        #[inline(never)]
        unsafe fn $name(cpu: Cpu, job: &Job) {
            // SAFETY: `copy` makes each side from a slice of its own, and picks a word that divides the element.
            unsafe { copy_words::<$word>(cpu, job) }
        }
    )*};
}
instances!(copy_u8: u8, copy_u16: u16, copy_u32: u32, copy_u64: u64);

/// The axes of a copy, counted in words, from the outermost. One more than a tensor has holds the words of an element.
struct Axes {
    rank: usize,
    shape: [usize; MAX_RANK + 1],
    from: [isize; MAX_RANK + 1],
    to: [isize; MAX_RANK + 1],
}

impl Axes {
    /// Appends an axis, merged into the one before it where both sides allow.
    #[inline]
    fn push(&mut self, size: usize, from: isize, to: isize) {
        if size == 1 {
            return;
        }
        let continues = |outer: isize, inner: isize| inner.checked_mul(size as isize) == Some(outer);
        let last = self.rank.wrapping_sub(1);
        if self.rank > 0 && continues(self.from[last], from) && continues(self.to[last], to) {
            (self.shape[last], self.from[last], self.to[last]) = (self.shape[last] * size, from, to);
        } else {
            (self.shape[self.rank], self.from[self.rank], self.to[self.rank]) = (size, from, to);
            self.rank += 1;
        }
    }

    /// Whether each axis of the destination steps over all the later ones, so that no word is written twice.
    fn writes_once(&self) -> bool {
        let mut span = 0;
        for axis in (0..self.rank).rev() {
            let stride = self.to[axis].unsigned_abs();
            if stride <= span {
                return false;
            }
            span += stride * (self.shape[axis] - 1);
        }
        true
    }

    /// Moves `axis` to `place`, which is not before it.
    fn sink(&mut self, axis: usize, place: usize) {
        for at in axis..place {
            self.shape.swap(at, at + 1);
            self.from.swap(at, at + 1);
            self.to.swap(at, at + 1);
        }
    }

    /// Orders the axes so that the last two are those along which the destination and the source are contiguous.
    fn choose_plane(&mut self) {
        let Some(last) = self.rank.checked_sub(1).filter(|&last| last > 0) else { return };
        if let Some(axis) = self.to[..last].iter().position(|&stride| stride == 1) {
            self.sink(axis, last);
        }
        if let Some(axis) = self.from[..last].iter().position(|&stride| stride == 1 && self.from[last] != 1) {
            self.sink(axis, last - 1);
        } else if self.shape[last - 1] * self.shape[last] <= SMALL_PLANE {
            // Each plane has a cost of its own, so a few short rows give way to the nearest axis with many.
            if let Some(axis) = self.shape[..last].iter().rposition(|&size| size >= 4 * self.shape[last - 1]) {
                self.sink(axis, last - 1);
            }
        }
    }
}

/// # Safety
/// The sides are distinct slices of `len` elements, the second writable. The size of `W` divides that of an element.
#[inline(always)]
unsafe fn copy_words<W: Pod + Send>(cpu: Cpu, job: &Job) {
    let Job { shape, bytes, from, to } = job;
    assert!(shape.len() <= MAX_RANK, "the shape has too many axes");
    for side in [from, to] {
        assert!(Strided::<W>::fits(side.len, side.offset, side.strides, shape), "a side does not cover the shape");
    }
    let words = bytes / size_of::<W>();
    let total = walk::volume(&[walk::volume(shape), *bytes]);
    if total == 0 {
        return;
    }
    let mut axes = Axes { rank: 0, shape: [0; _], from: [0; _], to: [0; _] };
    for ((&size, from), to) in shape.iter().zip(from.strides).zip(to.strides) {
        // Only the strides of an axis of size 1, which are never used, can wrap.
        axes.push(size, from.wrapping_mul(words as isize), to.wrapping_mul(words as isize));
    }
    axes.push(words, 1, 1);
    let cpu = cpu.for_work(total.saturating_mul(WORK_PER_BYTE));
    let cpu = if cpu.threads() > 1 && axes.writes_once() { cpu } else { Cpu::new(cpu.isa, 1) };
    axes.choose_plane();

    let (shape, from_strides, to_strides) = (&axes.shape[..axes.rank], &axes.from[..axes.rank], &axes.to[..axes.rank]);
    let [from, to] = [from, to].map(|side| Shared(side.data.cast::<W>().wrapping_add(side.offset * words)));
    let copy_plane = |size, from_offset, to_offset| {
        let (from_strides, to_strides) = (last_two(from_strides, 0), last_two(to_strides, 0));
        let (from, to) = (from.get().wrapping_offset(from_offset), to.get().wrapping_offset(to_offset));
        // SAFETY: both sides cover the shape, and with threads no two planes write the same word.
        unsafe { Plane { size, from, from_strides, to, to_strides }.copy(cpu.isa) }
    };
    let size @ [rows, columns] = last_two(shape, 1);
    if shape.len() <= 2 && cpu.threads() == 1 {
        return copy_plane(size, 0, 0);
    }
    let limit = if cpu.threads() == 1 {
        size
    } else {
        let columns = columns.min(TILE / rows.min(32));
        [(TILE / columns).next_multiple_of(16), columns]
    };
    walk::tiles(cpu, shape, limit, &|tile| copy_plane(tile.size, tile.offset(from_strides), tile.offset(to_strides)));
}
