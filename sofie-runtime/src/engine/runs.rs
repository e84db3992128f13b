//! Shares an output among threads without `unsafe`: each gets one run of it.

use super::Cpu;

impl Cpu {
    /// Cuts `out` into one run of whole `unit`s for each thread, and `scratch` into equal parts. Calls
    /// `work(first, run, scratch)` for each run that is not empty, where `first` counts the units before it.
    pub fn runs<T: Send, S: Send>(self, out: &mut [T], unit: usize, scratch: &mut [S], work: &Work<T, S>) {
        if let Some(units) = out.len().checked_div(unit).filter(|&units| units > 0) {
            let share = scratch.len() / self.threads();
            halve(self.threads().min(units), 0, (&mut out[..units * unit], unit), (scratch, share), work);
        }
    }
}

type Work<'a, T, S> = dyn Fn(usize, &mut [T], &mut [S]) + Sync + 'a;

#[cfg_attr(not(feature = "threads"), allow(unused_variables))]
fn halve<T: Send, S: Send>(
    threads: usize,
    first: usize,
    (out, unit): (&mut [T], usize),
    (scratch, share): (&mut [S], usize),
    work: &Work<T, S>,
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
