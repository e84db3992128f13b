//! The root of a model's WebAssembly module: the C interface, and memory for JavaScript to put inputs in.

mod model;

use std::cell::RefCell;

use sofie_runtime::engine::Buffer;

sofie_runtime::export_c!("sofie_", model::Session);

/// The address of at least `len` bytes, or null if the memory cannot grow. Earlier addresses become invalid.
#[unsafe(no_mangle)]
extern "C" fn sofie_input_memory(len: usize) -> *mut u8 {
    thread_local!(static INPUTS: RefCell<Buffer> = RefCell::default());
    INPUTS.with_borrow_mut(|buffer| buffer.grown(len).map_or(std::ptr::null_mut(), <[u8]>::as_mut_ptr))
}
