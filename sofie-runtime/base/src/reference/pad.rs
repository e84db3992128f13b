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

/// `x`, which is `[outer, size, inner]`, with more elements before and after those of the middle axis.
#[inline]
pub fn pad<T: Copy>(
    border: Border,
    x: &[T],
    [_, size, inner]: [usize; 3],
    [before, after]: [usize; 2],
    out: &mut [T],
) -> Result<(), Fault> {
    if out.is_empty() {
        return Ok(());
    }
    if size == 0 {
        return Err(Fault::new("an axis of size 0 has no elements to make {} copies of", &[(before + after) as i64]));
    }
    for (x, out) in x.chunks_exact(size * inner).zip(out.chunks_exact_mut((before + size + after) * inner)) {
        out[before * inner..][..x.len()].copy_from_slice(x);
        let leading = (1..=before).map(|distance| (before - distance, border.source(distance, size)));
        let trailing =
            (1..=after).map(|distance| (before + size - 1 + distance, size - 1 - border.source(distance, size)));
        leading.chain(trailing).for_each(|(to, from)| match inner {
            1 => out[to] = x[from],
            _ => out[to * inner..][..inner].copy_from_slice(&x[from * inner..][..inner]),
        });
    }
    Ok(())
}
