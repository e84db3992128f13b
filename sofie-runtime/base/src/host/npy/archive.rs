//! Archives of arrays, which are zip files.

use std::format;
use std::io::{self, Read, Seek, Write};
use std::prelude::rust_2024::*;

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use rawzip::path::EntryPath;
use rawzip::{CompressionMethod, DataDescriptorOutput, ZipArchive, ZipArchiveWriter, ZipDataWriterConfig};

use super::{invalid, read, write};
use crate::{AnyTensor, AnyView};

/// Reads the arrays of an `.npz` archive with their names, in the archive's order.
pub fn read_archive(mut reader: impl Read + Seek) -> io::Result<Vec<(String, AnyTensor)>> {
    let mut bytes = Vec::new();
    reader.rewind()?;
    reader.read_to_end(&mut bytes)?;
    read_members(&bytes)
}

fn read_members(bytes: &[u8]) -> io::Result<Vec<(String, AnyTensor)>> {
    let damaged = |error| invalid(format!("it is no whole zip archive: {error}"));
    let archive = ZipArchive::from_slice(bytes).map_err(damaged)?;
    let (mut records, mut arrays) = (archive.entries(), Vec::new());
    while let Some(record) = records.next_entry().map_err(damaged)? {
        let file_name = String::from_utf8_lossy(record.file_path().as_bytes());
        let name = file_name.strip_suffix(".npy").unwrap_or(&file_name).to_owned();
        let member = archive.get_entry(record.wayfinder()).map_err(damaged)?;
        let array = match record.compression_method() {
            CompressionMethod::STORE => read(member.verifying_reader(member.data())),
            CompressionMethod::DEFLATE => read(member.verifying_reader(DeflateDecoder::new(member.data()))),
            _ => Err(invalid("it is compressed by a method that NumPy does not use")),
        };
        let array = array.map_err(|error| io::Error::new(error.kind(), format!("array {name:?}: {error}")))?;
        arrays.push((name, array));
    }
    Ok(arrays)
}

/// Writes named arrays as an uncompressed `.npz` archive, as `numpy.savez` does.
pub fn write_archive<'a>(
    mut writer: impl Write + Seek,
    arrays: impl IntoIterator<Item = (&'a str, AnyView<'a>)>,
) -> io::Result<()> {
    writer.write_all(&archive_of(&Vec::from_iter(arrays), CompressionMethod::STORE)?).and(writer.flush())
}

/// Writes named arrays as a compressed `.npz` archive, as `numpy.savez_compressed` does.
pub fn write_compressed_archive<'a>(
    mut writer: impl Write + Seek,
    arrays: impl IntoIterator<Item = (&'a str, AnyView<'a>)>,
) -> io::Result<()> {
    writer.write_all(&archive_of(&Vec::from_iter(arrays), CompressionMethod::DEFLATE)?).and(writer.flush())
}

fn archive_of(arrays: &[(&str, AnyView<'_>)], method: CompressionMethod) -> io::Result<Vec<u8>> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for &(name, array) in arrays {
        // Any other kind of path would lose the slash that the names in many models start with.
        let path = EntryPath::verbatim(format!("{name}.npy").into_bytes());
        let (mut member, config) = archive.new_file(path).compression_method(method).start().map_err(invalid)?;
        let sums = match method {
            CompressionMethod::STORE => write_member(&mut member, config, array)?,
            _ => write_member(DeflateEncoder::new(&mut member, Compression::default()), config, array)?,
        };
        member.finish(sums).map_err(invalid)?;
    }
    let mut bytes = archive.finish().map_err(invalid)?;
    mark_names_as_utf8(&mut bytes).map_err(invalid)?;
    Ok(bytes)
}

fn write_member(to: impl Write, config: ZipDataWriterConfig, array: AnyView<'_>) -> io::Result<DataDescriptorOutput> {
    let mut writer = config.wrap(to);
    write(&mut writer, array)?;
    Ok(writer.finish().map_err(invalid)?.1)
}

/// Sets bit 11 of the flags in both headers of each member, which a verbatim path leaves clear.
fn mark_names_as_utf8(bytes: &mut [u8]) -> Result<(), rawzip::Error> {
    let archive = ZipArchive::from_slice(&*bytes)?;
    let (mut records, mut flags) = (archive.entries(), Vec::new());
    while let Some(record) = records.next_entry()? {
        flags.extend([record.local_header_offset() + 6, record.central_directory_offset() + 8]);
    }
    flags.into_iter().for_each(|at| bytes[at as usize + 1] |= 1 << 3);
    Ok(())
}
