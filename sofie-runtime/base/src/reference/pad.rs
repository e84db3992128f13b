//! Padding with copies of a tensor's own elements.

use crate::Fault;

/// Which element stands at a place outside an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    /// The nearest.
    Edge,
    /// Its mirror image in the first or the last element.
    Reflect,
    /// That at the other end.
    Wrap,
}

impl Border {
    /// The index of the element that stands `distance` places before the first of `size`.
    #[inline]
    fn source(self, distance: usize, size: usize) -> usize {
        match self {
            Self::Reflect if distance < size => distance,
            Self::Reflect if size > 1 => (size - 1) - (distance % (2 * size - 2)).abs_diff(size - 1),
            Self::Edge | Self::Reflect => 0,
            Self::Wrap => size - 1 - (distance - 1) % size,
        }
    }
}

/// `x`, which has `shape`, with this many more elements before and after those of each axis.
#[inline]
pub fn pad<T: Copy>(border: Border, x: &[T], shape: &[usize], pads: &[[usize; 2]], out: &mut [T]) -> Result<(), Fault> {
    if out.is_empty() {
        return Ok(());
    }
    if let Some(axis) = shape.iter().position(|&size| size == 0) {
        let added = pads[axis][0] + pads[axis][1];
        return Err(Fault::new("an axis of size 0 has no elements to make {} copies of", &[added as i64]));
    }
    // The axes after the last padded one are copied as a whole.
    match pads.iter().rposition(|&pads| pads != [0, 0]) {
        Some(last) => pad_axes(border, x, &shape[..=last], &pads[..=last], out),
        None => out.copy_from_slice(x),
    }
    Ok(())
}

/// Fills the slices of the first axis that `x` has, and then its borders from those, while they are in the cache.
fn pad_axes<T: Copy>(border: Border, x: &[T], shape: &[usize], pads: &[[usize; 2]], out: &mut [T]) {
    let (size, [before, after]) = (shape[0], pads[0]);
    let (from_len, len) = (x.len() / size, out.len() / (before + size + after));
    let slices = x.chunks_exact(from_len).zip(out[before * len..].chunks_exact_mut(len));
    match (&shape[1..], &pads[1..]) {
        ([], _) => out[before * len..][..x.len()].copy_from_slice(x),
        // Lines are short and many, so each gets no call of its own.
        (&[width], &[pads]) => {
            let inner = from_len / width;
            for (x, out) in slices {
                out[pads[0] * inner..][..x.len()].copy_from_slice(x);
                fill_borders(border, [width, inner], pads, out);
            }
        }
        (shape, pads) => slices.for_each(|(x, out)| pad_axes(border, x, shape, pads, out)),
    }
    fill_borders(border, [size, len], [before, after], out);
}

/// `out` is slices of `len` elements: `before` to fill, `size` that are there, and `after` to fill.
#[inline(always)]
fn fill_borders<T: Copy>(border: Border, [size, len]: [usize; 2], [before, after]: [usize; 2], out: &mut [T]) {
    let last = before + size - 1;
    let mut copy = |from: usize, to: usize| match len {
        1 => out[to] = out[from],
        _ => out.copy_within(from * len..(from + 1) * len, to * len),
    };
    for distance in 1..before + 1 {
        copy(before + border.source(distance, size), before - distance);
    }
    for distance in 1..after + 1 {
        copy(last - border.source(distance, size), last + distance);
    }
}
