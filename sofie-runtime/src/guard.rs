//! The allocator of this crate's tests. Each allocation ends at a protected page, so a kernel that reads or writes
//! past a buffer ends the test run. With `SOFIE_GUARD=start`, each starts at one instead.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::CStr;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};
use std::sync::LazyLock;

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

// SAFETY: `sysconf` has no conditions.
static PAGE: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);

// SAFETY: no test changes the environment. Unlike `std::env`, this allocates nothing.
static GUARDS_START: LazyLock<bool> = LazyLock::new(|| unsafe {
    let side = libc::getenv(c"SOFIE_GUARD".as_ptr());
    !side.is_null() && CStr::from_ptr(side) == c"start"
});

/// Freed regions by their number of pages, which spare most allocations three system calls.
static SPARE: [[AtomicPtr<u8>; 32]; 64] = [const { [const { AtomicPtr::new(null_mut()) }; _] }; _];

struct Guarded;

/// The length of the region that holds `layout`, and where in it the allocation starts.
fn placement(layout: Layout) -> (usize, usize) {
    let len = layout.size().next_multiple_of(*PAGE);
    (len, if *GUARDS_START { 0 } else { len - layout.pad_to_align().size() })
}

fn spare(len: usize) -> &'static [AtomicPtr<u8>] {
    SPARE.get(len / *PAGE).map_or(&[], |slots| slots)
}

/// `len` zeroed bytes between two protected pages.
fn map(len: usize) -> Option<*mut u8> {
    use libc::{MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};
    // SAFETY: the mapping is new, and the region lies inside it.
    unsafe {
        let mapping = libc::mmap(null_mut(), len + 2 * *PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
        let region = Some(mapping).filter(|&mapping| mapping != MAP_FAILED)?.byte_add(*PAGE);
        if libc::mprotect(region, len, PROT_READ | PROT_WRITE) != 0 {
            libc::munmap(mapping, len + 2 * *PAGE);
            return None;
        }
        Some(region.cast())
    }
}

// SAFETY: a region belongs to one allocation or to one slot at a time, and its start is aligned to a page.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        unsafe { self.alloc_zeroed(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.align() > *PAGE {
            return null_mut();
        }
        let (len, start) = placement(layout);
        let used = spare(len).iter().map(|slot| slot.swap(null_mut(), Ordering::AcqRel)).find(|used| !used.is_null());
        // SAFETY: the allocation lies inside the region.
        unsafe {
            used.inspect(|used| used.add(start).write_bytes(0, layout.size()))
                .or_else(|| map(len))
                .map_or(null_mut(), |region| region.add(start))
        }
    }

    unsafe fn dealloc(&self, allocation: *mut u8, layout: Layout) {
        let (len, start) = placement(layout);
        let region = allocation.wrapping_sub(start);
        let takes =
            |slot: &AtomicPtr<u8>| slot.compare_exchange(null_mut(), region, Ordering::AcqRel, Ordering::Relaxed);
        if !spare(len).iter().any(|slot| takes(slot).is_ok()) {
            // SAFETY: this is the mapping that `map` made, and nothing uses it any more.
            unsafe { libc::munmap(region.sub(*PAGE).cast(), len + 2 * *PAGE) };
        }
    }
}

/// Whether a copy of this process is killed for reading the float at `index`.
fn read_is_fatal(floats: &[f32], index: isize) -> bool {
    let mut status = 0;
    // SAFETY: the child only makes system calls and reads, and no Rust code sees what becomes of that read.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            floats.as_ptr().wrapping_offset(index).read_volatile();
            libc::_exit(0);
        }
        libc::waitpid(child, &mut status, 0);
    }
    libc::WIFSIGNALED(status)
}

#[test]
fn reading_one_float_too_far_is_fatal() {
    for len in [1, 17, 1024, 100_003] {
        let floats = std::vec![1.0; len];
        let last = len as isize - 1;
        assert!(!read_is_fatal(&floats, 0) && !read_is_fatal(&floats, last));
        assert!(read_is_fatal(&floats, if *GUARDS_START { -1 } else { last + 1 }));
    }
}
