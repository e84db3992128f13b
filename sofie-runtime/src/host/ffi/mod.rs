//! The C interface of any [`Model`](crate::Model), which is also what a WebAssembly module exports.
//!
//! The header that `sofie build --c` writes states what each function demands of its caller.

mod session;
mod state;
mod tensor;
#[cfg(test)]
mod tests;

pub use session::{Session, Status, create, destroy, error, input, output, run, set_threads};
pub use state::{clone, finish, get_state, reserve, reset, set_state, state, truncate};
pub use tensor::{Port, Tensor};

/// Exports the C interface of the session type `$model`, with `$prefix` before the name of each function.
#[doc(hidden)]
#[macro_export]
macro_rules! export_c {
    ($prefix:literal, $model:ty) => {
        const _: () = {
            use $crate::ffi::{Port, Session, Status, Tensor};

            #[unsafe(export_name = concat!($prefix, "create"))]
            extern "C" fn create() -> *mut Session {
                $crate::ffi::create(|| Box::new(<$model>::new()))
            }

            $crate::export_c! { @ $prefix
                destroy(session: *mut Session) -> ();
                error(session: *const Session) -> *const core::ffi::c_char;
                input(session: *const Session, index: usize) -> *const Port;
                output(session: *const Session, index: usize) -> *const Port;
                set_threads(session: *mut Session, threads: usize) -> Status;
                run(session: *mut Session, inputs: *const Tensor, given: usize, outputs: *mut Tensor, room: usize)
                    -> Status;
            }
        };
    };
    // A model with states has these as well.
    (states $prefix:literal) => {
        const _: () = {
            use $crate::ffi::{Port, Session, Status, Tensor};

            $crate::export_c! { @ $prefix
                state(session: *const Session, index: usize) -> *const Port;
                clone(session: *mut Session) -> *mut Session;
                reset(session: *mut Session) -> Status;
                truncate(session: *mut Session, length: usize) -> Status;
                reserve(session: *mut Session, length: usize) -> Status;
                finish(session: *mut Session, outputs: *mut Tensor, room: usize) -> Status;
                get_state(session: *mut Session, index: usize, value: *mut Tensor) -> Status;
                set_state(session: *mut Session, index: usize, value: *const Tensor) -> Status;
            }
        };
    };
    (@ $prefix:literal $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(export_name = concat!($prefix, stringify!($name)))]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the header demands the same of the caller.
            unsafe { $crate::ffi::$name($($argument),*) }
        }
    )*};
}
