//! NumPy's `.npy` files and `.npz` archives.
//!
//! Every numeric type, `bool` and fixed-width strings are read, in either byte order and either layout, from plain or
//! compressed archives. Pickled objects and structured arrays are refused.
//!
//! ```
//! use sofie_runtime::{AnyView, npy};
//!
//! let mut file = Vec::new();
//! npy::write(&mut file, AnyView::new(&[1.5f32, 2.5], &[2, 1])?)?;
//! let tensor = npy::read(file.as_slice())?;
//! assert_eq!(tensor.shape(), [2, 1]);
//! assert_eq!(tensor.view().as_slice::<f32>(), Some(&[1.5, 2.5][..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod array;

use std::format;
use std::io::{self, Read, Seek, Write};
use std::prelude::rust_2024::*;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{AnyTensor, AnyView};

#[doc(hidden)]
pub use array::has_dtype;
pub use array::{read, write};

/// Reads the arrays of an `.npz` archive with their names, in the archive's order.
pub fn read_archive(reader: impl Read + Seek) -> io::Result<Vec<(String, AnyTensor)>> {
    let mut archive = ZipArchive::new(reader)?;
    let count = archive.len();
    let read_member = |index| {
        let member = archive.by_index(index)?;
        let file_name = String::from_utf8_lossy(member.name_raw());
        let name = file_name.strip_suffix(".npy").unwrap_or(&file_name).to_owned();
        let tensor = read(member).map_err(|error| io::Error::new(error.kind(), format!("array {name:?}: {error}")))?;
        Ok((name, tensor))
    };
    (0..count).map(read_member).collect()
}

/// Writes named arrays as an uncompressed `.npz` archive, as `numpy.savez` does.
pub fn write_archive<'a>(
    writer: impl Write + Seek,
    arrays: impl IntoIterator<Item = (&'a str, AnyView<'a>)>,
) -> io::Result<()> {
    write_members(writer, arrays, CompressionMethod::Stored)
}

/// Writes named arrays as a compressed `.npz` archive, as `numpy.savez_compressed` does.
pub fn write_compressed_archive<'a>(
    writer: impl Write + Seek,
    arrays: impl IntoIterator<Item = (&'a str, AnyView<'a>)>,
) -> io::Result<()> {
    write_members(writer, arrays, CompressionMethod::Deflated)
}

fn write_members<'a>(
    writer: impl Write + Seek,
    arrays: impl IntoIterator<Item = (&'a str, AnyView<'a>)>,
    method: CompressionMethod,
) -> io::Result<()> {
    let mut archive = ZipWriter::new(writer);
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    for (name, array) in arrays {
        archive.start_file(format!("{name}.npy"), options)?;
        write(&mut archive, array)?;
    }
    archive.finish()?.flush()
}
