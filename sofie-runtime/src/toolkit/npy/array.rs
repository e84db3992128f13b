//! One array: `npyz` handles its header, and the elements move as bytes.

use std::io::{self, BufWriter, Read, Write};
use std::prelude::rust_2024::*;
use std::{format, vec};

use npyz::{DType, Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};
use sofie_base::element::{Counted, Data, element_count, locate, room_for};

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

/// NumPy itself refuses a longer header unless told otherwise.
const LONGEST_HEADER: usize = 10_000;

/// Whether an array of this type can be written.
pub fn has_dtype(element_type: ElementType) -> bool {
    element_type == ElementType::String || KINDS.iter().any(|&(known, _)| known == element_type)
}

fn invalid(message: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.to_string())
}

/// Reads an `.npy` file. The result is row-major and in this machine's byte order, whatever the file is.
pub fn read(mut reader: impl Read) -> io::Result<AnyTensor> {
    let header = read_header(&mut reader)?;
    let DType::Plain(dtype) = header.dtype() else { return Err(invalid("structured arrays are not supported")) };
    let Some(size) = dtype.num_bytes().filter(|_| !header.uses_pickled_array()) else {
        return Err(invalid(
            "it holds pickled Python objects, which are never read; \
             save strings with .astype(str), and numbers with their own type, such as .astype(\"float32\")",
        ));
    };
    let shape = header.shape().iter().map(|&size| size.try_into().map_err(invalid)).collect::<Result<Vec<_>, _>>()?;
    let needed = header.len().saturating_mul(size as u64);
    let mut bytes = Vec::new();
    // Asking for a byte more reaches the end, where an archive compares its checksum.
    let got = reader.take(needed.saturating_add(1)).read_to_end(&mut bytes)?;
    if (got as u64) < needed {
        let needed = Counted(needed, " bytes");
        return Err(invalid(format!("it is cut short: shape {shape:?} needs {needed}, but the file has {got}")));
    }
    bytes.truncate(needed as usize);

    let kind = dtype.type_char().to_str();
    if ![Endianness::of_machine(), Endianness::Irrelevant].contains(&dtype.endianness()) {
        let word = match kind {
            "c" => size / 2,
            "U" => 4,
            "S" => 1,
            _ => size,
        };
        bytes.chunks_exact_mut(word.max(1)).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran && !bytes.is_empty() {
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
        None => Err(invalid(format!("its dtype {dtype} is no element type of ONNX"))),
    }
}

/// Parses the header, once it is known to ask for no absurd time or memory, which `npyz` does not check.
fn read_header(reader: &mut impl Read) -> io::Result<NpyHeader> {
    let mut header = vec![0; 12];
    if reader.read_exact(&mut header).is_err() || !header.starts_with(b"\x93NUMPY") {
        return Err(invalid("it does not start as an npy file does"));
    }
    let text_start = if header[6] == 1 { 10 } else { 12 };
    let text_len = header[8..text_start].iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    if !(2..=LONGEST_HEADER).contains(&text_len) {
        return Err(invalid(format!(
            "its header has {}, but must have 2 to {LONGEST_HEADER}",
            Counted(text_len, " bytes")
        )));
    }
    header.resize(text_start + text_len, 0);
    reader.read_exact(&mut header[12..]).map_err(|_| invalid("it is cut short within its header"))?;

    let text = String::from_utf8_lossy(&header[text_start..]);
    if text.matches(['{', '(', '[']).count() > 2 {
        return Err(invalid("structured arrays are not supported"));
    }
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    if numbers.try_fold(1u64, |product, digits| product.checked_mul(digits.parse::<u64>().ok()?.max(1))).is_none() {
        return Err(invalid("its shape is too large: the size overflows 64 bits"));
    }
    NpyHeader::from_reader(header.as_slice())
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
        let order = if size == 1 && kind != "U" { Endianness::Irrelevant } else { Endianness::of_machine() };
        let dtype = DType::Plain(format!("{}{kind}{size}", order.to_str()).parse().map_err(invalid)?);
        let shape: Vec<u64> = array.shape().iter().map(|&size| size as u64).collect();
        WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut writer).write_header_only().map(drop)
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
