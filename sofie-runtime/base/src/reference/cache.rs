//! The keys and values that attention keeps between runs.

use crate::Fault;

/// Writes `new`, which is `[batch, heads, steps, width]`, to `cache`, which has `room` steps, from each row's start on.
pub fn write_steps<T: Copy>(
    new: &[T],
    starts: &[i64],
    [heads, steps, room, width]: [usize; 4],
    cache: &mut [T],
) -> Result<(), Fault> {
    for (row, &start) in starts.iter().enumerate() {
        let Some(first) = usize::try_from(start).ok().filter(|first| first.saturating_add(steps) <= room) else {
            let facts = [steps as i64, start, room as i64];
            return Err(Fault::new("{} new steps from position {} on do not fit a cache of {}", &facts));
        };
        for head in row * heads..(row + 1) * heads {
            let len = steps * width;
            cache[(head * room + first) * width..][..len].copy_from_slice(&new[head * len..][..len]);
        }
    }
    Ok(())
}
