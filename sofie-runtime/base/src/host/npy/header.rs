//! The header of an array: a Python dictionary, which differs from JSON only in its punctuation.

use std::io::{self, Read, Write};
use std::prelude::rust_2024::*;
use std::{format, vec};

use nojson::{JsonParseError, RawJson};

use super::invalid;
use crate::element::Counted;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses a longer header unless told otherwise.
const LONGEST: usize = 10_000;
/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) struct Header {
    /// Such as `<f4`: the order of the bytes, a letter for the kind of element, and its size.
    pub dtype: String,
    pub is_column_major: bool,
    pub shape: Vec<usize>,
}

impl Header {
    pub fn read(reader: &mut impl Read) -> io::Result<Self> {
        let mut bytes = vec![0; 12];
        if reader.read_exact(&mut bytes).is_err() || !bytes.starts_with(MAGIC) || !(1..=3).contains(&bytes[6]) {
            return Err(invalid("it does not start as an npy file does"));
        }
        let start = if bytes[6] == 1 { 10 } else { 12 };
        let len = bytes[8..start].iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
        if !(2..=LONGEST).contains(&len) {
            return Err(invalid(format!("its header has {}, but must have 2 to {LONGEST}", Counted(len, " bytes"))));
        }
        bytes.resize(start + len, 0);
        reader.read_exact(&mut bytes[12..]).map_err(|_| invalid("it is cut short within its header"))?;

        let text = String::from_utf8_lossy(&bytes[start..]);
        if text.matches(['{', '(', '[']).count() > 2 {
            return Err(invalid("structured arrays are not supported"));
        }
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
        if numbers.try_fold(1u64, |product, digits| product.checked_mul(digits.parse::<u64>().ok()?.max(1))).is_none() {
            return Err(invalid("its shape is too large: the size overflows 64 bits"));
        }
        Self::parse(&text).map_err(|_| invalid(format!("its header is damaged: {:?}", text.trim_end())))
    }

    fn parse(text: &str) -> Result<Self, JsonParseError> {
        // Python 2 ends a large integer with `L`.
        let spellings = [("'", "\""), ("(", "["), (")", "]"), ("True", "true"), ("False", "false"), ("L", "")];
        let text = spellings.iter().fold(text.to_owned(), |text, (python, json)| text.replace(python, json));
        let (json, _) = RawJson::parse_jsonc(&text)?;
        let member = |name| json.value().to_member(name)?.required();
        Ok(Self {
            dtype: member("descr")?.try_into()?,
            is_column_major: member("fortran_order")?.try_into()?,
            shape: member("shape")?.try_into()?,
        })
    }

    pub fn write(&self, writer: &mut impl Write) -> io::Result<()> {
        let sizes: String = self.shape.iter().map(|size| format!("{size}, ")).collect();
        let order = if self.is_column_major { "True" } else { "False" };
        let text = format!("{{'descr': '{}', 'fortran_order': {order}, 'shape': ({sizes}), }}", self.dtype);
        let before = MAGIC.len() + 4;
        let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
        writer.write_all(&[MAGIC, &[1, 0], &(len as u16).to_le_bytes()].concat())?;
        writeln!(writer, "{text:0$}", len - 1)
    }
}
