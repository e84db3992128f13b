//! The allocator of this crate's tests. Each allocation ends at a protected page, so a kernel that reads or writes
//! past a buffer ends the test run. With `SOFIE_GUARD=start`, each starts at one instead.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::CStr;
use core::ptr::{null_mut, with_exposed_provenance_mut};
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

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

/// A backtrace takes more allocations than a process may have mappings, so a panic gets plain memory, never reused.
static PLAIN: LazyLock<usize> = LazyLock::new(|| map(PLAIN_BYTES).map_or(0, <*mut u8>::expose_provenance));
static PLAIN_USED: AtomicUsize = AtomicUsize::new(0);
const PLAIN_BYTES: usize = 1 << 30;

struct Guarded;

fn plain(layout: Layout) -> *mut u8 {
    let room = layout.size() + layout.align();
    let used = PLAIN_USED.fetch_add(room, Ordering::Relaxed);
    let fits = *PLAIN != 0 && used + room <= PLAIN_BYTES;
    if fits { with_exposed_provenance_mut((*PLAIN + used).next_multiple_of(layout.align())) } else { null_mut() }
}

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
        if mapping == MAP_FAILED {
            return None;
        }
        let region = mapping.byte_add(*PAGE);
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
        // SAFETY: `alloc` and `alloc_zeroed` require the same of `layout`: a size that is not 0.
        unsafe { self.alloc_zeroed(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.align() > *PAGE {
            return null_mut();
        } else if std::thread::panicking() {
            return plain(layout);
        }
        let (len, start) = placement(layout);
        let used = spare(len).iter().map(|slot| slot.swap(null_mut(), Ordering::AcqRel)).find(|used| !used.is_null());
        let Some(region) = used.or_else(|| map(len)) else { return null_mut() };
        let allocation = region.wrapping_add(start);
        if used.is_some() {
            // SAFETY: `placement` puts the allocation inside the region, which the swap has made this call's own.
            unsafe { allocation.write_bytes(0, layout.size()) };
        }
        allocation
    }

    unsafe fn dealloc(&self, allocation: *mut u8, layout: Layout) {
        if allocation.addr().wrapping_sub(*PLAIN) < PLAIN_BYTES {
            return;
        }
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

#[derive(PartialEq)]
pub enum Ending {
    Succeeded,
    /// It failed, panicked, or was stopped for taking too long.
    GaveUp,
    Crashed,
}

/// Runs `work`, which must start no thread, in a copy of this process.
pub fn ending_of(work: impl FnOnce() -> bool) -> Ending {
    const PATIENCE: Duration = Duration::from_secs(10);
    let [it_interval, it_value] = [0, 50_000].map(|tv_usec| libc::timeval { tv_sec: 0, tv_usec });
    let (mut status, start) = (0, Instant::now());
    // SAFETY: the allocator takes no lock, and the pointers are references and null.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::setitimer(libc::ITIMER_PROF, &libc::itimerval { it_interval, it_value }, null_mut());
            std::panic::set_hook(std::boxed::Box::new(|_| {}));
            libc::_exit(i32::from(!catch_unwind(AssertUnwindSafe(work)).unwrap_or(false)));
        }
        // The child may wait for a lock that a lost thread holds. If that is an emulator's, no timer of its own fires.
        while libc::waitpid(child, &mut status, libc::WNOHANG) == 0 {
            if start.elapsed() > PATIENCE {
                libc::kill(child, libc::SIGKILL);
                libc::waitpid(child, &mut status, 0);
                return Ending::GaveUp;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
    match libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status)) {
        None if status == 0 => Ending::Succeeded,
        None | Some(libc::SIGPROF) => Ending::GaveUp,
        Some(_) => Ending::Crashed,
    }
}

fn read_is_fatal(floats: &[f32], index: isize) -> bool {
    // SAFETY: no Rust code sees what becomes of the read.
    ending_of(|| unsafe { floats.as_ptr().wrapping_offset(index).read_volatile() } == 1.0) == Ending::Crashed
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
