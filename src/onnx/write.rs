//! Writes a model as an ONNX file.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::Path;

use prost::Message;
use sofie_base::ElementType;
use sofie_base::host::StagedFile;
use sofie_core::ir::Port;
use sofie_core::lower::{in_order, lower};
use sofie_core::{Attribute, Error, Function, Graph, Operator, RModel, Result, ValueInfo, ValueType};

use super::proto::attribute_proto::AttributeType;
use super::proto::tensor_proto::DataLocation;
use super::proto::{AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto};
use super::proto::{OperatorSetIdProto, StringStringEntryProto, TensorProto, ValueInfoProto};
use super::{MOST_FILE_BYTES, tensor, types};
use crate::io_error;

/// Smaller tensors stay in the model, because other tools read shapes and axes without loading external data.
const SMALLEST_EXTERNAL: usize = 1024;

pub fn save(model: &RModel, path: &Path) -> Result<()> {
    save_within(model, path, MOST_FILE_BYTES as usize)
}

fn save_within(model: &RModel, path: &Path, longest: usize) -> Result<()> {
    let mut proto = write_model(model)?;
    let data_path = path.with_added_extension("data");
    let data = (proto.encoded_len() > longest).then(|| move_weights(&mut proto, &data_path)).transpose()?;
    let len = proto.encoded_len();
    if len > longest {
        return Err(Error::limit(format!(
            "even without its weights the model has {len} bytes, but the limit is {longest}"
        )));
    }
    let unwritable = |error| io_error("write", path, &error);
    let draft = StagedFile::with_content(path, &proto.encode_to_vec()).map_err(unwritable)?;
    data.map_or(Ok(()), StagedFile::commit).map_err(|error| io_error("write", &data_path, &error))?;
    draft.commit().map_err(unwritable)
}

/// Moves the large tensors into a draft of the file at `path`.
fn move_weights(model: &mut ModelProto, path: &Path) -> Result<StagedFile> {
    let location = path.file_name().and_then(|name| name.to_str());
    let location = location.ok_or_else(|| Error::invalid(format!("external data needs a UTF-8 name, not {path:?}")))?;
    let unwritable = |error| io_error("write", path, &error);
    let mut draft = StagedFile::create(path).map_err(unwritable)?;
    for tensor in model_tensors(model) {
        let Some(bytes) = tensor.raw_data.take_if(|bytes| bytes.len() >= SMALLEST_EXTERNAL) else { continue };
        let offset = draft.file().stream_position().map_err(unwritable)?;
        // Readers that map the file use the elements in place, so each tensor starts on a cache line.
        let padding = &[0; 64][..bytes.len().next_multiple_of(64) - bytes.len()];
        [&bytes, padding].iter().try_for_each(|part| draft.file().write_all(part)).map_err(unwritable)?;
        let entries =
            [("location", location.to_owned()), ("offset", offset.to_string()), ("length", bytes.len().to_string())];
        let entry = |(key, value): (&str, _)| StringStringEntryProto { key: Some(key.to_owned()), value: Some(value) };
        tensor.external_data = entries.map(entry).into();
        tensor.set_data_location(DataLocation::External);
    }
    Ok(draft)
}

fn model_tensors(model: &mut ModelProto) -> Vec<&mut TensorProto> {
    let mut tensors = Vec::new();
    model.graph.iter_mut().for_each(|graph| graph_tensors(graph, &mut tensors));
    model.functions.iter_mut().for_each(|function| node_tensors(&mut function.node, &mut tensors));
    tensors
}

fn graph_tensors<'a>(graph: &'a mut GraphProto, tensors: &mut Vec<&'a mut TensorProto>) {
    tensors.extend(&mut graph.initializer);
    node_tensors(&mut graph.node, tensors);
}

fn node_tensors<'a>(nodes: &'a mut [NodeProto], tensors: &mut Vec<&'a mut TensorProto>) {
    for attribute in nodes.iter_mut().flat_map(|node| &mut node.attribute) {
        tensors.extend(attribute.t.as_deref_mut());
        attribute.g.iter_mut().for_each(|graph| graph_tensors(graph, tensors));
    }
}

fn write_model(model: &RModel) -> Result<ModelProto> {
    sofie_core::survey(model, &[])?;
    let mut graph = write_graph(&model.graph, if model.name.is_empty() { "model" } else { &model.name })?;
    if graph.output.iter().any(|output| output.r#type.is_none()) {
        let program = lower(model, &Default::default())?;
        for (output, port) in
            graph.output.iter_mut().zip(&program.outputs).filter(|(output, _)| output.r#type.is_none())
        {
            output.r#type = Some(types::write(&port_type(port))?);
        }
    }
    let mut proto = ModelProto {
        ir_version: None,
        producer_name: Some("sofie".to_owned()),
        producer_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        doc_string: Some(model.doc.clone().into()),
        graph: Some(graph),
        opset_import: write_opsets(&model.opsets),
        functions: model.functions.iter().map(write_function).collect::<Result<_>>()?,
    };
    let mut types: Vec<i32> = model_tensors(&mut proto).iter().map(|tensor| tensor.data_type()).collect();
    let ports = model.graph.inputs.iter().chain(&model.graph.outputs);
    types.extend(ports.filter_map(|port| element_code(port.value_type.as_ref()?)));
    proto.ir_version = Some(ir_version(model.opsets.get("").copied(), &types));
    Ok(proto)
}

/// The oldest version of the format that has this opset and these element types. Readers refuse a version that they
/// do not know, and a type that is newer than the file's version.
fn ir_version(opset: Option<i64>, element_codes: &[i32]) -> i64 {
    let for_opset = match opset {
        None | Some(..=22) => 10,
        Some(23) => 11,
        Some(24) => 12,
        Some(25..=27) => 13,
        Some(28..) => 14,
    };
    let for_type = |&code: &i32| match ElementType::from_onnx(code.into()) {
        Some(ElementType::F4E2M1) => 11,
        Some(ElementType::F8E8M0) => 12,
        Some(ElementType::I2 | ElementType::U2) => 13,
        Some(ElementType::F6E2M3 | ElementType::F6E3M2) => 14,
        _ => 10,
    };
    element_codes.iter().map(for_type).fold(for_opset, i64::max)
}

fn element_code(value_type: &ValueType) -> Option<i32> {
    match value_type {
        ValueType::Tensor(element_type, _) => Some(element_type.onnx_code()),
        ValueType::Sequence(item) | ValueType::Optional(item) | ValueType::Map(_, item) => element_code(item),
        _ => None,
    }
}

fn port_type(port: &Port) -> ValueType {
    let tensor = &port.parts[0];
    let plain = match port.is_sequence() {
        true => ValueType::Sequence(ValueType::Tensor(tensor.ty, None).into()),
        false => ValueType::Tensor(tensor.ty, Some(tensor.shape.iter().cloned().map(Some).collect())),
    };
    if port.presence.is_some() { ValueType::Optional(plain.into()) } else { plain }
}

fn write_opsets(opsets: &BTreeMap<String, i64>) -> Vec<OperatorSetIdProto> {
    let import =
        |(domain, &version): (&String, _)| OperatorSetIdProto { domain: Some(domain.clone()), version: Some(version) };
    opsets.iter().map(import).collect()
}

fn write_graph(graph: &Graph, name: &str) -> Result<GraphProto> {
    let value = |value: &ValueInfo| {
        Ok(ValueInfoProto {
            name: Some(value.name.clone()),
            r#type: value.value_type.as_ref().map(types::write).transpose()?,
        })
    };
    Ok(GraphProto {
        name: Some(name.to_owned()),
        node: write_nodes(&graph.operators)?,
        initializer: graph.initializers.iter().map(tensor::write).collect(),
        input: graph.inputs.iter().map(value).collect::<Result<_>>()?,
        output: graph.outputs.iter().map(value).collect::<Result<_>>()?,
        sparse_initializer: Vec::new(),
    })
}

fn write_function(function: &Function) -> Result<FunctionProto> {
    let required = function.attributes.iter().filter(|(_, default)| default.is_none());
    let defaults = function.attributes.iter().filter_map(|(name, default)| Some((name, default.as_ref()?)));
    Ok(FunctionProto {
        name: Some(function.name.clone()),
        domain: Some(function.domain.clone()),
        overload: unless_empty(&function.overload),
        input: function.inputs.clone(),
        output: function.outputs.clone(),
        attribute: required.map(|(name, _)| name.clone()).collect(),
        attribute_proto: defaults.map(write_attribute).collect::<Result<_>>()?,
        opset_import: write_opsets(&function.opsets),
        node: write_nodes(&function.operators)?,
    })
}

fn write_nodes(operators: &[Operator]) -> Result<Vec<NodeProto>> {
    let node = |operator: &Operator| {
        Ok(NodeProto {
            name: unless_empty(&operator.name),
            domain: unless_empty(&operator.domain),
            op_type: Some(operator.op_type.clone()),
            overload: unless_empty(&operator.overload),
            input: operator.inputs.clone(),
            output: operator.outputs.clone(),
            attribute: operator.attributes.iter().map(write_attribute).collect::<Result<_>>()?,
        })
    };
    in_order(operators)?.into_iter().map(node).collect()
}

fn write_attribute((name, value): (&String, &Attribute)) -> Result<AttributeProto> {
    let mut proto = AttributeProto { name: Some(name.clone()), ..AttributeProto::default() };
    macro_rules! set {
        ($kind:ident, $field:ident = $value:expr) => {{
            proto.set_type(AttributeType::$kind);
            proto.$field = $value;
        }};
    }
    match value {
        Attribute::Int(int) => set!(Int, i = Some(*int)),
        Attribute::Float(float) => set!(Float, f = Some(*float)),
        Attribute::String(text) => set!(String, s = Some(text.clone().into())),
        Attribute::Tensor(tensor) => set!(Tensor, t = Some(tensor::write(tensor).into())),
        Attribute::Graph(graph) => set!(Graph, g = Some(write_graph(graph, name)?.into())),
        Attribute::Type(value_type) => set!(TypeProto, tp = Some(types::write(value_type)?.into())),
        Attribute::Ints(ints) => set!(Ints, ints = ints.clone()),
        Attribute::Floats(floats) => set!(Floats, floats = floats.clone()),
        Attribute::Strings(texts) => set!(Strings, strings = texts.iter().map(|text| text.clone().into()).collect()),
        Attribute::Reference(target, kind) => {
            proto.r#type = Some(*kind);
            proto.ref_attr_name = Some(target.clone());
        }
        other => return Err(Error::unsupported(format!("attribute {name:?} cannot be written: {other}"))),
    }
    Ok(proto)
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use sofie_core::InitializedTensor;

    use super::*;

    #[test]
    fn the_format_is_as_new_as_the_newest_element_type() {
        let versions =
            [(ElementType::F32, 10), (ElementType::F4E2M1, 11), (ElementType::I2, 13), (ElementType::F6E3M2, 14)];
        for (ty, version) in versions {
            let mut stored = RModel::new("stored");
            let weight = InitializedTensor::from_bytes("x", ty, &[1], vec![0; ty.size()].into()).unwrap();
            stored.add_weight(weight).add_output("x");
            let mut fed = RModel::new("fed");
            fed.graph.inputs.push(ValueInfo::new("x", Some(ValueType::Tensor(ty, Some(Vec::new())))));
            fed.add_output("x");
            for model in [stored, fed] {
                assert_eq!(write_model(&model).unwrap().ir_version, Some(version), "{ty}");
            }
        }
    }

    #[test]
    fn large_weights_move_to_a_second_file() {
        let mut model = RModel::new("large");
        for (name, len) in [("small", 3), ("ragged", 301), ("large", 1000)] {
            let elements: Vec<f32> = (0..len).map(|index| index as f32).collect();
            model.add_weight(InitializedTensor::new(name, &[len], &elements).unwrap()).add_output(name);
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("large.onnx");
        save_within(&model, &path, 1000).unwrap();

        let (loaded, files) = crate::onnx::load(&path).unwrap();
        assert_eq!(loaded.weights(), model.weights());
        assert_eq!(files, [path.clone(), folder.path().join("large.onnx.data")]);
        assert!(std::fs::metadata(&path).unwrap().len() <= 1000);
        assert_eq!(save_within(&model, &path, 10).unwrap_err().kind(), sofie_core::ErrorKind::Limit);
    }
}
