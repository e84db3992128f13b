//! The instruction set and the threads that a kernel may use.

use sofie_base::element::threads::{self, ChunkWork, WORK_PER_THREAD};

use super::Isa;

/// What a kernel runs on.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub isa: Isa,
    threads: usize,
}

impl Cpu {
    /// Without the feature `threads` there is one thread, whatever `threads` says.
    pub fn new(isa: Isa, threads: usize) -> Self {
        Self { isa, threads: if cfg!(feature = "threads") { threads.max(1) } else { 1 } }
    }

    #[inline]
    pub fn threads(self) -> usize {
        if cfg!(feature = "threads") { self.threads } else { 1 }
    }

    /// This CPU with only as many threads as `work` repays. A unit of work is about one multiply-add of a GEMM.
    #[inline]
    pub fn for_work(self, work: usize) -> Self {
        // Tests use all their threads at any size, so that small cases take the same paths as large ones.
        let repaid = if cfg!(test) { usize::MAX } else { work / WORK_PER_THREAD };
        Self { threads: self.threads().min(repaid).max(1), ..self }
    }

    /// Calls `work(worker, task)` for each task. `worker` is below [`Cpu::threads`], and no two calls that overlap in
    /// time share it. A task's result must not depend on how the work was cut, so that threads change no output.
    #[inline]
    pub fn parallel(self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        #[cfg(feature = "threads")]
        if self.threads > 1 && tasks > 1 {
            let next = core::sync::atomic::AtomicUsize::new(0);
            return share(0..self.threads.min(tasks), &|worker| loop {
                match next.fetch_add(1, core::sync::atomic::Ordering::Relaxed) {
                    task if task < tasks => work(worker, task),
                    _ => break,
                }
            });
        }
        (0..tasks).for_each(|task| work(0, task));
    }

    /// Gives each thread one chunk of `out`, made of whole `unit`s, and an equal part of `scratch`.
    #[inline]
    pub fn for_each_chunk<T: Send, S: Send>(
        self,
        out: &mut [T],
        unit: usize,
        scratch: &mut [S],
        work: &ChunkWork<T, S>,
    ) {
        threads::for_each_chunk(self.threads(), out, unit, scratch, work);
    }
}

/// Runs each of `workers` on a thread of the current pool. `join` keeps its jobs on the stack: nothing is allocated.
#[cfg(feature = "threads")]
fn share(workers: core::ops::Range<usize>, run: &(dyn Fn(usize) + Sync)) {
    if workers.len() == 1 {
        return run(workers.start);
    }
    let middle = workers.start + workers.len() / 2;
    rayon::join(|| share(workers.start..middle, run), || share(middle..workers.end, run));
}
