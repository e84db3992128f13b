//! Shares a slice among the threads of the current rayon pool, without `unsafe`.

/// The work that repays one more thread. A unit of work is about one multiply-add of a GEMM.
pub const WORK_PER_THREAD: usize = 400_000;

/// What a thread does with its chunk: `work(first, chunk, scratch)`, where `first` counts the units before the chunk.
pub type ChunkWork<'a, T, S> = dyn Fn(usize, &mut [T], &mut [S]) + Sync + 'a;

/// Cuts `out` into one chunk of whole `unit`s for each of `threads`, and `scratch` into equal parts. Calls `work` for
/// each chunk that is not empty. Without the feature `threads` there is one chunk.
pub fn for_each_chunk<T: Send, S: Send>(
    threads: usize,
    out: &mut [T],
    unit: usize,
    scratch: &mut [S],
    work: &ChunkWork<T, S>,
) {
    if let Some(units) = out.len().checked_div(unit).filter(|&units| units > 0) {
        let share = scratch.len() / threads;
        halve(threads.min(units), 0, (&mut out[..units * unit], unit), (scratch, share), work);
    }
}

#[cfg_attr(not(feature = "threads"), allow(unused_variables))]
fn halve<T: Send, S: Send>(
    threads: usize,
    first: usize,
    (out, unit): (&mut [T], usize),
    (scratch, share): (&mut [S], usize),
    work: &ChunkWork<T, S>,
) {
    #[cfg(feature = "threads")]
    if threads > 1 {
        let half = threads / 2;
        let units = out.len() / unit / threads * half + (out.len() / unit % threads).min(half);
        let (out, scratch) = (out.split_at_mut(units * unit), scratch.split_at_mut(half * share));
        rayon::join(
            || halve(half, first, (out.0, unit), (scratch.0, share), work),
            || halve(threads - half, first + units, (out.1, unit), (scratch.1, share), work),
        );
        return;
    }
    work(first, out, &mut scratch[..share]);
}
