//! `TypeProto` to and from [`ValueType`].

use sofie_base::ElementType;
use sofie_core::{Dim, Error, Result, ValueType, bail};

use super::proto::tensor_shape_proto::{Dimension, dimension};
use super::proto::type_proto::{self, Value};
use super::proto::{TensorShapeProto, TypeProto};

pub fn element_type(code: i32) -> Result<ElementType> {
    match ElementType::from_onnx(code.into()) {
        Some(element_type) => Ok(element_type),
        None if code == 0 => bail!("it has no element type"),
        None => Err(Error::unsupported(format!("its element type has the number {code}, which sofie does not know"))),
    }
}

pub fn read(proto: Option<&TypeProto>) -> Result<ValueType> {
    let inner = |proto: &Option<Box<TypeProto>>| read(proto.as_deref()).map(Box::new);
    Ok(match proto.and_then(|proto| proto.value.as_ref()) {
        Some(Value::TensorType(tensor) | Value::SparseTensorType(tensor)) => {
            let shape = tensor.shape.as_ref().map(|shape| shape.dim.iter().map(read_size).collect());
            ValueType::Tensor(element_type(tensor.elem_type())?, shape)
        }
        Some(Value::SequenceType(sequence)) => ValueType::Sequence(inner(&sequence.elem_type)?),
        Some(Value::OptionalType(optional)) => ValueType::Optional(inner(&optional.elem_type)?),
        Some(Value::MapType(map)) => ValueType::Map(element_type(map.key_type())?, inner(&map.value_type)?),
        None => bail!("it has no type"),
    })
}

/// Exporters write an unknown size as nothing, as -1 or as "?". Two of those need not be equal.
fn read_size(proto: &Dimension) -> Option<Dim> {
    match proto.value.as_ref()? {
        dimension::Value::DimValue(size) => (*size >= 0).then(|| Dim::from(*size)),
        dimension::Value::DimParam(name) => (!matches!(name.as_str(), "" | "?" | "-1")).then(|| Dim::param(name)),
    }
}

pub fn write(value_type: &ValueType) -> Result<TypeProto> {
    let inner = |inner: &ValueType| write(inner).map(|proto| Some(Box::new(proto)));
    let value = match value_type {
        ValueType::Tensor(element_type, shape) => Value::TensorType(type_proto::Tensor {
            elem_type: Some(element_type.onnx_code()),
            shape: shape.as_ref().map(|shape| TensorShapeProto { dim: shape.iter().map(write_size).collect() }),
        }),
        ValueType::Sequence(item) => Value::SequenceType(type_proto::Sequence { elem_type: inner(item)? }.into()),
        ValueType::Optional(item) => Value::OptionalType(type_proto::Optional { elem_type: inner(item)? }.into()),
        ValueType::Map(key, value) => {
            Value::MapType(type_proto::Map { key_type: Some(key.onnx_code()), value_type: inner(value)? }.into())
        }
        other => return Err(Error::unsupported(format!("ONNX has no type {other}"))),
    };
    Ok(TypeProto { value: Some(value) })
}

/// The format has no formulas, so one is written as an unknown size.
fn write_size(size: &Option<Dim>) -> Dimension {
    let named = |size: &Dim| size.param_name().map(|name| dimension::Value::DimParam(name.to_owned()));
    Dimension {
        value: size.as_ref().and_then(|size| size.fixed().map(dimension::Value::DimValue).or_else(|| named(size))),
    }
}
