//! NumPy's `.npy` files and `.npz` archives.
//!
//! Every numeric type, `bool` and fixed-width strings are read, in either byte order and either layout, from plain or
//! compressed archives. Pickled objects and structured arrays are refused.
//!
//! ```
//! # mod sofie_runtime { pub use sofie_base::{AnyView, host::npy}; }
//! use sofie_runtime::{AnyView, npy};
//!
//! let mut file = Vec::new();
//! npy::write(&mut file, AnyView::new(&[1.5f32, 2.5], &[2, 1])?)?;
//! let tensor = npy::read(file.as_slice())?;
//! assert_eq!(tensor.shape(), [2, 1]);
//! assert_eq!(tensor.view().as_slice::<f32>(), Some(&[1.5, 2.5][..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod array;
mod header;

use std::io;
use std::string::ToString;

pub use archive::{read_archive, write_archive, write_compressed_archive};
#[doc(hidden)]
pub use array::has_dtype;
pub use array::{read, write};

fn invalid(message: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.to_string())
}
