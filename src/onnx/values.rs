//! The `.pb` files of ONNX's test data: one tensor, sequence, optional or map each.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use prost::Message;
use sofie_base::host::wire::OwnedValue;
use sofie_base::{AnyTensor, ElementType};
use sofie_core::{Error, InitializedTensor, Result, ValueType, ensure};

use super::external::ExternalData;
use super::proto::{MapProto, OptionalProto, SequenceProto, TensorProto, ValueKind};
use super::tensor;
use super::types::element_type;
use crate::io_error;

/// Reads a value. The file does not say which message it holds, so the declared type does. Without one it is a tensor.
pub fn read(path: &Path, declared: Option<&ValueType>) -> Result<OwnedValue> {
    let (bytes, external) = (content(path)?, &mut ExternalData::beside(path));
    let value = match declared {
        // A sequence of maps is the output of a `ZipMap`, which stays a tensor.
        Some(ValueType::Sequence(inner)) if !matches!(**inner, ValueType::Map(..)) => {
            decode(bytes).and_then(|sequence| read_sequence(sequence, external))
        }
        Some(ValueType::Optional(_)) => decode(bytes).and_then(|optional| match optional {
            OptionalProto { tensor_value: Some(tensor), .. } => read_tensor(tensor, external).map(OwnedValue::Tensor),
            OptionalProto { sequence_value: Some(sequence), .. } => read_sequence(sequence, external),
            _ => Ok(OwnedValue::Absent),
        }),
        _ => decode(bytes).and_then(|tensor| read_tensor(tensor, external)).map(OwnedValue::Tensor),
    };
    value.map_err(|error| error.within(path.display()))
}

/// Reads the values for the ports of one input: the keys and the values of a map, and else what [`read`] gives.
pub fn read_input(path: &Path, declared: Option<&ValueType>) -> Result<Vec<OwnedValue>> {
    let Some(ValueType::Map(_, value_type)) = declared else { return Ok(vec![read(path, declared)?]) };
    let tensors = decode(content(path)?).and_then(|map| read_map(map, value_type, &mut ExternalData::beside(path)));
    Ok(tensors.map_err(|error| error.within(path.display()))?.map(OwnedValue::Tensor).into())
}

/// The name that a file gives its tensor. `None` if it cannot be read as a tensor, or has no name.
pub fn tensor_name(path: &Path) -> Option<String> {
    content(path).and_then(decode::<TensorProto>).ok()?.name.filter(|name| !name.is_empty())
}

fn content(path: &Path) -> Result<Bytes> {
    fs::read(path).map(Bytes::from).map_err(|error| io_error("read", path, &error))
}

fn decode<M: Message + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::invalid(format!("not a value in ONNX's format: {error}")))
}

fn read_tensor(proto: TensorProto, external: &mut ExternalData) -> Result<AnyTensor> {
    tensor::read(proto, external)?.to_any()
}

fn read_sequence(proto: SequenceProto, external: &mut ExternalData) -> Result<OwnedValue> {
    if !matches!(proto.elem_type(), ValueKind::Tensor | ValueKind::Undefined) {
        let kind = proto.elem_type().as_str_name();
        return Err(Error::unsupported(format!("it is a sequence of {kind}, and only those of tensors are read")));
    }
    let tensors = proto.tensor_values.into_iter().map(|tensor| read_tensor(tensor, external));
    tensors.collect::<Result<_>>().map(OwnedValue::Sequence)
}

/// The keys and the values of a map, each as a tensor of one axis.
fn read_map(proto: MapProto, value_type: &ValueType, external: &mut ExternalData) -> Result<[AnyTensor; 2]> {
    let &ValueType::Tensor(value_type, _) = value_type else {
        return Err(Error::unsupported("only maps to numbers or strings are read"));
    };
    let key_type = element_type(proto.key_type()).map_err(|error| error.within("the map's keys"))?;
    let keys = match key_type {
        ElementType::I64 => InitializedTensor::new("", &[proto.keys.len()], &proto.keys)?,
        ElementType::String => {
            let texts: Vec<String> = proto.string_keys.iter().map(tensor::text).collect::<Result<_>>()?;
            InitializedTensor::new("", &[texts.len()], &texts)?
        }
        _ => return Err(Error::unsupported(format!("its keys are {key_type}, and only i64 and strings are read"))),
    };
    let (mut bytes, mut texts, mut count) = (Vec::new(), Vec::new(), 0);
    for value in proto.values.unwrap_or_default().tensor_values {
        let value = tensor::read(value, external)?;
        let found = value.element_type();
        ensure!(found == value_type, "a value of the map is {found}, but must be {value_type}");
        count += value.shape().iter().product::<usize>();
        bytes.extend_from_slice(value.bytes());
        texts.extend_from_slice(value.strings());
    }
    ensure!(keys.shape() == [count], "the map has {} keys, but {count} values", keys.shape()[0]);
    let values = match value_type {
        ElementType::String => InitializedTensor::new("", &[count], &texts)?,
        _ => InitializedTensor::from_bytes("", value_type, &[count], Bytes::from(bytes))?,
    };
    Ok([keys.to_any()?, values.to_any()?])
}

/// The content of the file for a value of this name and declared type.
pub fn encode(value: &OwnedValue, name: &str, declared: Option<&ValueType>) -> Result<Vec<u8>> {
    let mut optional = OptionalProto { name: Some(name.to_owned()), ..OptionalProto::default() };
    match value {
        OwnedValue::Tensor(tensor) => {
            optional.set_elem_type(ValueKind::Tensor);
            optional.tensor_value = Some(write_tensor(tensor, name)?);
        }
        OwnedValue::Sequence(tensors) => {
            let tensor_values = tensors.iter().map(|tensor| write_tensor(tensor, "")).collect::<Result<_>>()?;
            let elem_type = Some(ValueKind::Tensor.into());
            optional.set_elem_type(ValueKind::Sequence);
            optional.sequence_value = Some(SequenceProto { name: Some(name.to_owned()), elem_type, tensor_values });
        }
        OwnedValue::Absent => {}
    }
    Ok(match (declared, &optional.tensor_value, &optional.sequence_value) {
        (Some(ValueType::Optional(_)), ..) | (_, None, None) => optional.encode_to_vec(),
        (_, Some(tensor), _) => tensor.encode_to_vec(),
        (_, _, Some(sequence)) => sequence.encode_to_vec(),
    })
}

fn write_tensor(tensor: &AnyTensor, name: &str) -> Result<TensorProto> {
    let view = tensor.view();
    let bytes = Bytes::copy_from_slice(view.as_bytes().unwrap_or_default());
    let initialized = match view.as_slice::<String>() {
        Some(strings) => InitializedTensor::new(name, view.shape(), strings),
        None => InitializedTensor::from_bytes(name, view.element_type(), view.shape(), bytes),
    };
    Ok(tensor::write(&initialized?))
}
