//! Fills a new vector from several threads, without first clearing it.

use alloc::vec::Vec;
use core::mem::MaybeUninit;
use core::ops::Range;

use crate::Fault;
use crate::element::room_for;
use crate::element::threads::for_each_chunk;

/// The part of a run of the vector that is still to be written.
pub(super) struct Unwritten<'a, T>(&'a mut [MaybeUninit<T>]);

impl<T: Clone> Unwritten<'_, T> {
    #[inline(always)]
    fn next(&mut self, len: usize) -> &mut [MaybeUninit<T>] {
        let (next, rest) = core::mem::take(&mut self.0).split_at_mut(len);
        self.0 = rest;
        next
    }

    #[inline(always)]
    pub fn push_slice(&mut self, elements: &[T]) {
        let slots = self.next(elements.len());
        if let [element] = elements {
            slots[0].write(element.clone());
        } else {
            slots.write_clone_of_slice(elements);
        }
    }

    /// Writes `element(0)`, `element(1)` and so on.
    #[inline(always)]
    pub fn push_with(&mut self, len: usize, mut element: impl FnMut(usize) -> T) {
        for (at, slot) in self.next(len).iter_mut().enumerate() {
            slot.write(element(at));
        }
    }
}

/// A vector of `units` parts of `unit` elements. `write(units, run)` writes some neighbouring parts.
///
/// # Panics
/// If `write` leaves part of its run unwritten.
pub(super) fn assemble<T: Clone + Send>(
    threads: usize,
    [units, unit]: [usize; 2],
    write: &(dyn Fn(Range<usize>, &mut Unwritten<T>) + Sync),
) -> Result<Vec<T>, Fault> {
    let len = units.checked_mul(unit).ok_or(Fault::OVERFLOW)?;
    let mut vector = room_for(len)?;
    let room = &mut vector.spare_capacity_mut()[..len];
    #[cfg(all(feature = "std", target_os = "linux", not(miri)))]
    ask_for_huge_pages(room);
    for_each_chunk(threads, room, unit, &mut [(); 0], &|first, run, _| {
        let units = first..first + run.len() / unit;
        let mut run = Unwritten(run);
        write(units, &mut run);
        assert!(run.0.is_empty(), "a run is left unfinished");
    });
    // SAFETY: the runs cover `len` elements, and each was written to its end, or its panic has left this function.
    unsafe { vector.set_len(len) };
    Ok(vector)
}

/// Taking a fault for each small page of fresh memory costs more than the copy that fills it.
#[cfg(all(feature = "std", target_os = "linux", not(miri)))]
fn ask_for_huge_pages<T>(memory: &mut [MaybeUninit<T>]) {
    const HUGE_PAGE: usize = 2 << 20;
    const MADV_HUGEPAGE: core::ffi::c_int = 14;
    unsafe extern "C" {
        fn madvise(start: *mut u8, len: usize, advice: core::ffi::c_int) -> core::ffi::c_int;
    }
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the pages are within `memory`, and this advice changes none of their contents. It may be refused.
        unsafe { madvise(start.add(skipped), len, MADV_HUGEPAGE) };
    }
}
