//! The keys and values that attention keeps between runs.

use crate::Fault;

/// Where new steps go in a cache of `[batch, heads, room, width]`, whose last axis has no gaps.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    /// `[heads, steps, room, width]`
    pub sizes: [usize; 4],
    /// Those of the cache's first three axes.
    pub strides: [usize; 3],
    /// Whether positions count modulo the room.
    pub wraps: bool,
}

/// Writes `new`, which is `[batch, heads, steps, width]`, to `cache` from each row's start on. `save` gets each run of
/// elements before it is overwritten.
pub fn write_steps<T: Copy>(
    new: &[T],
    starts: &[i64],
    Steps { sizes: [heads, steps, room, width], strides, wraps }: Steps,
    cache: &mut [T],
    mut save: impl FnMut(&[T]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut runs = new.chunks_exact(width.max(1));
    for (row, &start) in starts.iter().enumerate() {
        let start = if wraps { start.checked_rem_euclid(room as i64).unwrap_or(0) } else { start };
        let fits = |first: &usize| steps.saturating_add(if wraps { 0 } else { *first }) <= room;
        let Some(first) = usize::try_from(start).ok().filter(fits) else {
            let facts = [steps as i64, start, room as i64];
            return Err(Fault::new("{} new steps from position {} on do not fit a cache of {}", &facts));
        };
        for head in 0..heads {
            for (step, run) in (first..first + steps).zip(&mut runs) {
                let old = &mut cache[row * strides[0] + head * strides[1] + step % room * strides[2]..][..width];
                save(old)?;
                old.copy_from_slice(run);
            }
        }
    }
    Ok(())
}
