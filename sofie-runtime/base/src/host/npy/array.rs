//! One array, whose elements move as bytes.

use std::format;
use std::io::{self, BufWriter, Read, Write};
use std::prelude::rust_2024::*;

use super::header::Header;
use super::invalid;
use crate::element::{Counted, Data, element_count, locate, room_for};
use crate::{AnyTensor, AnyView, ElementType};

/// The types that NumPy has too, with the letter of their kind.
const KINDS: [(ElementType, &str); 14] = {
    use ElementType::*;
    [
        (Bool, "b"),
        (I8, "i"),
        (I16, "i"),
        (I32, "i"),
        (I64, "i"),
        (U8, "u"),
        (U16, "u"),
        (U32, "u"),
        (U64, "u"),
        (F16, "f"),
        (F32, "f"),
        (F64, "f"),
        (Complex64, "c"),
        (Complex128, "c"),
    ]
};

/// How a dtype starts if its bytes are in the order of this machine, and if they are in the other.
const ORDERS: [char; 2] = if cfg!(target_endian = "little") { ['<', '>'] } else { ['>', '<'] };

/// Whether an array of this type can be written.
pub fn has_dtype(element_type: ElementType) -> bool {
    element_type == ElementType::String || KINDS.iter().any(|&(known, _)| known == element_type)
}

/// Reads an `.npy` file. The result is row-major and in this machine's byte order, whatever the file is.
pub fn read(mut reader: impl Read) -> io::Result<AnyTensor> {
    let Header { dtype, is_column_major, shape } = Header::read(&mut reader)?;
    let unknown = || invalid(format!("its dtype {dtype} is no element type of ONNX"));
    let (kind, size) = dtype.trim_start_matches(['<', '>', '|', '=']).split_at_checked(1).ok_or_else(unknown)?;
    if kind == "O" {
        return Err(invalid(
            "it holds pickled Python objects, which are never read; \
             save strings with .astype(str), and numbers with their own type, such as .astype(\"float32\")",
        ));
    }
    let size = size.parse::<usize>().map_err(|_| unknown())?.saturating_mul(if kind == "U" { 4 } else { 1 });
    let needed = shape.iter().fold(size as u64, |bytes, &size| bytes.saturating_mul(size as u64));
    let mut bytes = Vec::new();
    // Asking for a byte more reaches the end, where an archive compares its checksum.
    let got = reader.take(needed.saturating_add(1)).read_to_end(&mut bytes)?;
    if (got as u64) < needed {
        let needed = Counted(needed, " bytes");
        return Err(invalid(format!("it is cut short: shape {shape:?} needs {needed}, but the file has {got}")));
    }
    bytes.truncate(needed as usize);

    if dtype.starts_with(ORDERS[1]) {
        let word = match kind {
            "c" => size / 2,
            "U" => 4,
            "S" => 1,
            _ => size,
        };
        bytes.chunks_exact_mut(word.max(1)).for_each(<[u8]>::reverse);
    }
    if is_column_major && !bytes.is_empty() {
        bytes = row_major(&bytes, &shape, size)?;
    }
    if matches!(kind, "U" | "S") {
        let mut strings = room_for(bytes.len() / size.max(1)).map_err(invalid)?;
        for item in bytes.chunks_exact(size.max(1)) {
            strings.push(decode_string(item, kind == "U")?);
        }
        return AnyTensor::new(&strings, &shape).map_err(invalid);
    }
    match KINDS.iter().find(|(known, letter)| *letter == kind && known.size() == size) {
        Some(&(element_type, _)) => AnyTensor::from_bytes(element_type, &bytes, &shape).map_err(invalid),
        None => Err(unknown()),
    }
}

/// Where each element of a strided tensor lies, in row-major order.
fn places<'a>(shape: &'a [usize], offset: usize, strides: &'a [isize]) -> impl Iterator<Item = usize> + 'a {
    (0..element_count(shape).unwrap_or(0)).map(move |position| locate(position, offset, shape, strides))
}

/// Reorders column-major elements of `size` bytes.
fn row_major(bytes: &[u8], shape: &[usize], size: usize) -> io::Result<Vec<u8>> {
    let strides: Vec<isize> =
        (0..shape.len()).map(|axis| shape[..axis].iter().product::<usize>().cast_signed()).collect();
    let mut reordered = room_for(bytes.len()).map_err(invalid)?;
    places(shape, 0, &strides).for_each(|place| reordered.extend_from_slice(&bytes[place * size..][..size]));
    Ok(reordered)
}

fn decode_string(item: &[u8], utf32: bool) -> io::Result<String> {
    let padded: Option<String> = match utf32 {
        true => item.as_chunks().0.iter().map(|&unit| char::from_u32(u32::from_ne_bytes(unit))).collect(),
        false => String::from_utf8(item.to_vec()).ok(),
    };
    Ok(padded.ok_or_else(|| invalid("one of its strings is not valid Unicode"))?.trim_end_matches('\0').to_owned())
}

/// Writes an `.npy` file in row-major order, whatever the view's strides. The type must be one that NumPy has.
pub fn write(writer: impl Write, array: AnyView<'_>) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    let mut write_header = |kind: &str, size: usize| {
        let dtype = format!("{}{kind}{size}", if size == 1 && kind != "U" { '|' } else { ORDERS[0] });
        Header { dtype, is_column_major: false, shape: array.shape().to_vec() }.write(&mut writer)
    };
    let (data, strides) = array.storage();
    let places = strides.map(|strides| places(array.shape(), strides.offset, strides.steps));
    match data {
        Data::Strings(all) => {
            let strings: Vec<_> =
                places.map_or_else(|| all.iter().collect(), |places| places.map(|at| &all[at]).collect());
            let width = strings.iter().map(|string| string.chars().count()).fold(1, usize::max);
            write_header("U", width)?;
            let units = strings.iter().flat_map(|string| string.chars().chain(core::iter::repeat('\0')).take(width));
            units.into_iter().try_for_each(|unit| writer.write_all(&u32::from(unit).to_ne_bytes()))?;
        }
        Data::Bytes(bytes) => {
            let (element_type, size) = (array.element_type(), array.element_type().size());
            let Some((_, kind)) = KINDS.iter().find(|(known, _)| *known == element_type) else {
                return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("NumPy has no type {element_type}")));
            };
            write_header(kind, size)?;
            match places {
                Some(mut places) => places.try_for_each(|place| writer.write_all(&bytes[place * size..][..size]))?,
                None => writer.write_all(bytes)?,
            }
        }
    }
    writer.flush()
}
