//! How `sofie` and an executable that it built pass values of any type. The format lasts for one command only.

use std::io::{self, Read};
use std::prelude::rust_2024::*;

use crate::{AnyTensor, AnyView, ElementType, Value};

/// How a file of this format starts.
pub const MAGIC: &[u8] = b"SOFIEVAL";

const ABSENT: usize = 0;
const TENSOR: usize = 1;
const SEQUENCE: usize = 2;

/// A [`Value`] that owns its tensors.
#[derive(Clone, Debug)]
pub enum OwnedValue {
    Tensor(AnyTensor),
    Sequence(Vec<AnyTensor>),
    Absent,
}

impl OwnedValue {
    pub fn borrow(&self) -> Value<'_> {
        match self {
            Self::Tensor(tensor) => Value::Tensor(tensor.view()),
            Self::Sequence(tensors) => Value::Sequence(tensors),
            Self::Absent => Value::Absent,
        }
    }
}

/// Encodes values whose tensors are row-major.
pub fn encode<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    for value in values {
        match value {
            Value::Absent => put(&mut out, &[ABSENT]),
            Value::Tensor(tensor) => {
                put(&mut out, &[TENSOR]);
                put_tensor(&mut out, tensor);
            }
            Value::Sequence(tensors) => {
                put(&mut out, &[SEQUENCE, tensors.len()]);
                tensors.iter().for_each(|tensor| put_tensor(&mut out, tensor.view()));
            }
        }
    }
    out
}

fn put(out: &mut Vec<u8>, words: &[usize]) {
    out.extend_from_slice(bytemuck::cast_slice(words));
}

fn put_run(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, &[bytes.len()]);
    out.extend_from_slice(bytes);
}

fn put_tensor(out: &mut Vec<u8>, tensor: AnyView<'_>) {
    put(out, &[tensor.element_type().onnx_code() as usize, tensor.shape().len()]);
    put(out, tensor.shape());
    match tensor.as_slice::<String>() {
        Some(strings) => {
            put(out, &[strings.len()]);
            strings.iter().for_each(|string| put_run(out, string.as_bytes()));
        }
        None => put_run(out, tensor.as_bytes().unwrap_or_default()),
    }
}

/// Decodes what [`encode`] made.
pub fn decode(bytes: &[u8]) -> io::Result<Vec<OwnedValue>> {
    let mut reader = Reader(bytes.strip_prefix(MAGIC).ok_or(io::ErrorKind::InvalidData)?);
    let mut values = Vec::new();
    while !reader.0.is_empty() {
        values.push(match reader.word()? {
            ABSENT => OwnedValue::Absent,
            TENSOR => OwnedValue::Tensor(reader.tensor()?),
            SEQUENCE => OwnedValue::Sequence(reader.list(Reader::tensor)?),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        });
    }
    Ok(values)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn word(&mut self) -> io::Result<usize> {
        let mut bytes = [0; size_of::<usize>()];
        self.0.read_exact(&mut bytes).map(|()| usize::from_ne_bytes(bytes))
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        (0..self.word()?).map(|_| item(self)).collect()
    }

    fn run(&mut self) -> io::Result<&'a [u8]> {
        let len = self.word()?;
        Ok(self.0.split_off(..len).ok_or(io::ErrorKind::UnexpectedEof)?)
    }

    fn tensor(&mut self) -> io::Result<AnyTensor> {
        let element_type = ElementType::from_onnx(self.word()? as i64).ok_or(io::ErrorKind::InvalidData)?;
        let shape = self.list(Self::word)?;
        let string = |reader: &mut Self| String::from_utf8(reader.run()?.to_vec()).map_err(io::Error::other);
        match element_type {
            ElementType::String => AnyTensor::new(&self.list(string)?, &shape),
            _ => AnyTensor::from_bytes(element_type, self.run()?, &shape),
        }
        .map_err(io::Error::other)
    }
}
