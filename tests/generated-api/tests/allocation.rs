//! A session allocates nothing once it has seen its largest sizes, or has had them reserved.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use generated_api::{decoder, denoiser, digits, encoder, iris};
use sofie_runtime::View;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs each size twice, and asserts that only the first round allocates.
fn only_the_first_round_allocates(sizes: &[usize], mut run: impl FnMut(usize)) {
    let [first, second] = [(); 2].map(|()| {
        let before = ALLOCATIONS.get();
        sizes.iter().for_each(|&size| run(size));
        ALLOCATIONS.get() - before
    });
    assert!(first > 0, "the counter sees nothing");
    assert_eq!(second, 0);
}

#[test]
fn dense_layers() {
    let (mut session, flowers) = (iris::Session::new(), vec![1.0; 4 * 100]);
    only_the_first_round_allocates(&[1, 100, 0, 7], |batch| {
        assert_eq!(session.infer(&flowers[..4 * batch]).unwrap().shape(), [batch, 3]);
    });
}

#[test]
fn convolutions() {
    let (mut session, pixels) = (digits::Session::new(), vec![1.0; 64 * 5]);
    only_the_first_round_allocates(&[1, 5, 2], |batch| {
        let images = View::new(&pixels[..64 * batch], [batch, 1, 8, 8]).unwrap();
        assert_eq!(session.run(digits::Inputs { images }).unwrap().digit.shape(), [batch]);
    });
}

#[test]
fn attention() {
    let (mut session, tokens, mask) = (encoder::Session::new(), [3; 2 * 40], [1.0; 2 * 40]);
    only_the_first_round_allocates(&[3, 40, 1], |length| {
        let tokens = View::new(&tokens[..2 * length], [2, length]).unwrap();
        let mask = View::new(&mask[..2 * length], [2, length]).unwrap();
        assert_eq!(session.run(encoder::Inputs { tokens, mask }).unwrap().embedding.shape(), [2, 16]);
    });
}

#[test]
fn a_reserved_cache() {
    let mut session = decoder::Session::new();
    session.reserve(300).unwrap();
    let before = ALLOCATIONS.get();
    for token in 0..300 {
        session.run(decoder::Inputs { tokens: View::new(&[token % 50], [1, 1]).unwrap() }).unwrap();
    }
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn a_reserved_stream() {
    let (mut session, samples) = (denoiser::Session::new(), [0.1; 100]);
    session.reserve(100).unwrap();
    let before = ALLOCATIONS.get();
    for _ in 0..2 {
        (0..300).for_each(|call| _ = session.infer(&samples[..call * 37 % 101]).unwrap());
        assert_eq!(session.finish().unwrap().clean.shape(), [1, 1, 4]);
    }
    assert_eq!(ALLOCATIONS.get(), before);
}
