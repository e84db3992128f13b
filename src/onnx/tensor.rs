//! `TensorProto` to and from [`InitializedTensor`].

use std::mem::take;

use bytes::Bytes;
use sofie_base::ElementType;
use sofie_core::{Error, InitializedTensor, Result, bail, ensure, fallible};

use super::external::ExternalData;
use super::packing;
use super::proto::TensorProto;
use super::proto::tensor_proto::DataLocation;
use super::types::element_type;

const _: () = assert!(cfg!(target_endian = "little"), "weights are used as ONNX stores them, little-endian");

pub fn read(mut proto: TensorProto, external: &mut ExternalData) -> Result<InitializedTensor> {
    let name = proto.name().to_owned();
    let within = |error: Error| error.within(format_args!("tensor {name:?}"));
    let element_type = element_type(proto.data_type()).map_err(within)?;
    let shape = shape(&proto.dims).map_err(within)?;
    let count = InitializedTensor::count(&name, element_type, &shape)?;
    if proto.segment.is_some() {
        return Err(within(Error::unsupported("it is stored in segments, which sofie does not read")));
    }
    if element_type == ElementType::String {
        let strings: Vec<String> = proto.string_data.iter().map(text).collect::<Result<_>>().map_err(within)?;
        return InitializedTensor::new(&name, &shape, &strings);
    }
    let needed = packing::stored_len(element_type, count);
    let stored = match &proto.raw_data {
        _ if proto.data_location() == DataLocation::External => external.read(&proto.external_data, needed),
        Some(raw) if !raw.is_empty() => Ok(raw.clone()),
        _ => typed_field(&mut proto, element_type),
    };
    let (stored, type_text) = (stored.map_err(within)?, format_args!("{element_type}{shape:?}"));
    ensure!(
        stored.len() == needed,
        "tensor {name:?} is {type_text} and needs {needed} bytes, but has {}",
        stored.len()
    );
    let bytes = match packing::packed_bits(element_type) {
        Some(bits) => packing::unpack(&stored, element_type, bits, count).map_err(within)?.into(),
        None => stored,
    };
    InitializedTensor::from_bytes(name, element_type, &shape, bytes)
}

pub fn shape(dims: &[i64]) -> Result<Vec<usize>> {
    let sizes: Result<_, _> = dims.iter().map(|&size| usize::try_from(size)).collect();
    sizes.map_err(|_| Error::invalid(format!("its shape {dims:?} has a negative size")))
}

pub fn text(bytes: &Bytes) -> Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|error| Error::invalid(format!("a string is not UTF-8: {error}")))
}

/// The elements from the field that the format assigns to their type, as `raw_data` would hold them.
fn typed_field(proto: &mut TensorProto, element_type: ElementType) -> Result<Bytes> {
    use ElementType::*;
    Ok(match element_type {
        F32 | Complex64 => fallible::into_bytes(take(&mut proto.float_data)),
        F64 | Complex128 => fallible::into_bytes(take(&mut proto.double_data)),
        I64 => fallible::into_bytes(take(&mut proto.int64_data)),
        U64 => fallible::into_bytes(take(&mut proto.uint64_data)),
        I32 => fallible::into_bytes(take(&mut proto.int32_data)),
        U32 => low_bytes(proto.uint64_data.iter().map(|&value| value.into()), element_type)?,
        Bool => low_bytes(proto.int32_data.iter().map(|&value| (value != 0).into()), element_type)?,
        // Unlike the other types under 8 bits, these have one element in each number.
        F6E2M3 | F6E3M2 => {
            let elements = low_bytes(proto.int32_data.iter().map(|&value| value.into()), element_type)?;
            ensure!(elements.iter().all(|&element| element < 64), "a value does not fit in {element_type}");
            packing::pack(&elements, 6).into()
        }
        _ => low_bytes(proto.int32_data.iter().map(|&value| value.into()), element_type)?,
    })
}

/// Narrows the values of a wide field. Exporters differ on whether a bit pattern is signed, so both are taken.
fn low_bytes(values: impl ExactSizeIterator<Item = i128>, element_type: ElementType) -> Result<Bytes> {
    let size = element_type.size();
    let mut bytes = fallible::room_for(values.len() * size)?;
    for value in values {
        if !(-1 << (8 * size - 1)..1 << (8 * size)).contains(&value) {
            bail!("its value {value} does not fit in {element_type}");
        }
        bytes.extend_from_slice(&value.to_le_bytes()[..size]);
    }
    Ok(bytes.into())
}

pub fn write(tensor: &InitializedTensor) -> TensorProto {
    let element_type = tensor.element_type();
    let stored = match packing::packed_bits(element_type) {
        Some(bits) => packing::pack(tensor.bytes(), bits).into(),
        None => tensor.bytes().clone(),
    };
    TensorProto {
        name: Some(tensor.name().to_owned()),
        data_type: Some(element_type.onnx_code()),
        dims: tensor.shape().iter().map(|&size| size as i64).collect(),
        raw_data: (element_type != ElementType::String).then_some(stored),
        string_data: tensor.strings().iter().map(|string| string.clone().into()).collect(),
        ..TensorProto::default()
    }
}
