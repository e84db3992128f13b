//! `TypeProto` to and from [`ValueType`].

use sofie_core::{Dim, Error, Result, ValueType, bail};
use sofie_runtime::ElementType;

use super::proto::TypeProto;
use super::proto::tensor_shape_proto::{Dimension, dimension};
use super::proto::type_proto::Value;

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
