//! One array: `npyz` handles its header, and the elements move as bytes.

use std::io::{self, Read, Write};
use std::prelude::rust_2024::*;
use std::{format, vec};

use npyz::{DType, Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};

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
        return Err(invalid("it holds pickled Python objects, which are never read; save it with a numeric dtype"));
    };
    let shape = header.shape().iter().map(|&size| size.try_into().map_err(invalid)).collect::<Result<Vec<_>, _>>()?;
    let needed = header.len().saturating_mul(size as u64);
    let mut bytes = Vec::new();
    // Asking for a byte more reaches the end, where an archive compares its checksum.
    let got = reader.take(needed.saturating_add(1)).read_to_end(&mut bytes)?;
    if (got as u64) < needed {
        return Err(invalid(format!("it is cut short: shape {shape:?} needs {needed} bytes, but {got} remain")));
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
        bytes = row_major(&bytes, &shape, size);
    }
    if matches!(kind, "U" | "S") {
        let strings = bytes.chunks_exact(size.max(1)).map(|item| decode_string(item, kind == "U"));
        return AnyTensor::new(&strings.collect::<io::Result<Vec<_>>>()?, &shape).map_err(invalid);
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
        return Err(invalid(format!("its header has {text_len} bytes, but the limit is {LONGEST_HEADER}")));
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

/// Reorders column-major elements of `size` bytes.
fn row_major(bytes: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let strides: Vec<usize> = (0..shape.len()).map(|axis| size * shape[..axis].iter().product::<usize>()).collect();
    let mut reordered = Vec::with_capacity(bytes.len());
    for index in 0..bytes.len() / size {
        let axes = shape.iter().zip(&strides).rev();
        let (_, offset) =
            axes.fold((index, 0), |(rest, offset), (len, stride)| (rest / len, offset + rest % len * stride));
        reordered.extend_from_slice(&bytes[offset..][..size]);
    }
    reordered
}

fn decode_string(item: &[u8], utf32: bool) -> io::Result<String> {
    let padded: Option<String> = match utf32 {
        true => item.as_chunks().0.iter().map(|&unit| char::from_u32(u32::from_ne_bytes(unit))).collect(),
        false => String::from_utf8(item.to_vec()).ok(),
    };
    Ok(padded.ok_or_else(|| invalid("one of its strings is not valid Unicode"))?.trim_end_matches('\0').to_owned())
}

/// Writes an `.npy` file. The view must be row-major, and of a type that NumPy has.
pub fn write(mut writer: impl Write, array: AnyView<'_>) -> io::Result<()> {
    let refuse = |message: String| io::Error::new(io::ErrorKind::InvalidInput, message);
    let mut write_header = |kind: &str, size: usize| {
        let order = if size == 1 && kind != "U" { Endianness::Irrelevant } else { Endianness::of_machine() };
        let dtype = DType::Plain(format!("{}{kind}{size}", order.to_str()).parse().map_err(invalid)?);
        let shape: Vec<u64> = array.shape().iter().map(|&size| size as u64).collect();
        WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut writer).write_header_only().map(drop)
    };
    if let Some(strings) = array.as_slice::<String>() {
        let width = strings.iter().map(|string| string.chars().count()).fold(1, usize::max);
        write_header("U", width)?;
        return strings.iter().try_for_each(|string| {
            let units: Vec<u32> = string.chars().map(u32::from).chain(core::iter::repeat(0)).take(width).collect();
            writer.write_all(bytemuck::cast_slice(&units))
        });
    }
    let element_type = array.element_type();
    let bytes = array.as_bytes().ok_or_else(|| refuse("a strided view must be copied before it is written".into()))?;
    let kind = KINDS.iter().find(|(known, _)| *known == element_type);
    write_header(kind.ok_or_else(|| refuse(format!("NumPy has no type {element_type}")))?.1, element_type.size())?;
    writer.write_all(bytes)
}
