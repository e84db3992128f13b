//! Reads a decoded model: its graphs, nodes, attributes and functions.

use std::collections::{BTreeMap, HashSet};

use sofie_core::lower::MOST_NESTING;
use sofie_core::{Attribute, Error, Function, Graph, Operator, RModel, Result, ValueInfo, bail, ensure};

use super::external::ExternalData;
use super::proto::attribute_proto::AttributeType;
use super::proto::{AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto};
use super::proto::{OperatorSetIdProto, ValueInfoProto};
use super::{sparse, tensor, types};

pub fn too_deep() -> Error {
    Error::limit(format!("subgraphs or types are nested too deep: the limit is {MOST_NESTING} levels"))
}

pub fn read_model(proto: ModelProto, external: &mut ExternalData) -> Result<RModel> {
    let mut reader = Reader { external, depth: 0, sparse_budget: sparse::DENSE_BYTES_LIMIT };
    let mut model = RModel::default();
    model.doc = String::from_utf8_lossy(proto.doc_string()).into_owned();
    model.opsets = opsets(&proto.opset_import);
    if model.opsets.is_empty() {
        // Operator sets came with version 3 of the format. They follow the graph in a file, so a cut takes them first.
        ensure!(proto.ir_version() < 3, "the model names no operator set (opset); the file may be cut short");
        model.opsets.insert(String::new(), 1);
    }
    let graph = proto.graph.unwrap_or_default();
    model.name = graph.name().to_owned();
    let weights: HashSet<&str> = graph.initializer.iter().map(|weight| weight.name()).collect();
    for input in &graph.input {
        if let Err(error) = types::read(input.r#type.as_ref())
            && (input.r#type.is_some() || !weights.contains(input.name()))
        {
            return Err(error.within(format_args!("input {:?}", input.name())));
        }
    }
    model.graph = reader.graph(graph)?;
    model.functions = proto.functions.into_iter().map(|function| reader.function(function)).collect::<Result<_>>()?;
    Ok(model)
}

/// The default domain has two names.
fn domain(name: &str) -> String {
    if name == "ai.onnx" { String::new() } else { name.to_owned() }
}

/// Where a domain is imported twice, the format says that the higher version holds.
fn opsets(imports: &[OperatorSetIdProto]) -> BTreeMap<String, i64> {
    let mut opsets = BTreeMap::new();
    for import in imports {
        let version = opsets.entry(domain(import.domain())).or_insert(import.version());
        *version = import.version().max(*version);
    }
    opsets
}

/// A type that cannot be read counts as undeclared, since types are inferred from the model's inputs.
fn value_info(proto: &ValueInfoProto) -> ValueInfo {
    ValueInfo::new(proto.name(), types::read(proto.r#type.as_ref()).ok())
}

struct Reader<'a> {
    external: &'a mut ExternalData,
    depth: usize,
    sparse_budget: usize,
}

impl Reader<'_> {
    fn graph(&mut self, proto: GraphProto) -> Result<Graph> {
        let mut graph = Graph::default();
        graph.inputs = proto.input.iter().map(value_info).collect();
        graph.outputs = proto.output.iter().map(value_info).collect();
        for weight in proto.initializer {
            graph.initializers.push(tensor::read(weight, self.external)?);
        }
        for weight in proto.sparse_initializer {
            graph.initializers.push(sparse::read(weight, self.external, &mut self.sparse_budget)?);
        }
        graph.operators = self.operators(proto.node)?;
        Ok(graph)
    }

    fn function(&mut self, proto: FunctionProto) -> Result<Function> {
        let mut function = Function::default();
        function.domain = domain(proto.domain());
        function.name = proto.name.unwrap_or_default();
        function.overload = proto.overload.unwrap_or_default();
        function.opsets = opsets(&proto.opset_import);
        (function.inputs, function.outputs) = (proto.input, proto.output);
        let within = |error: Error| error.within(format_args!("function {:?}", function.name));
        let defaults = self.attributes(proto.attribute_proto).map_err(within)?;
        function.operators = self.operators(proto.node).map_err(within)?;
        function.attributes.extend(proto.attribute.into_iter().map(|name| (name, None)));
        function.attributes.extend(defaults.into_iter().map(|(name, default)| (name, Some(default))));
        Ok(function)
    }

    fn operators(&mut self, nodes: Vec<NodeProto>) -> Result<Vec<Operator>> {
        nodes.into_iter().map(|node| self.operator(node)).collect()
    }

    fn operator(&mut self, proto: NodeProto) -> Result<Operator> {
        let mut operator = Operator::default();
        operator.domain = domain(proto.domain());
        operator.name = proto.name.unwrap_or_default();
        operator.op_type = proto.op_type.unwrap_or_default();
        operator.overload = proto.overload.unwrap_or_default();
        (operator.inputs, operator.outputs) = (proto.input, proto.output);
        operator.attributes = self.attributes(proto.attribute).map_err(|error| {
            let name = operator.outputs.first().filter(|_| operator.name.is_empty()).unwrap_or(&operator.name);
            // Naming every enclosing node would bury that message.
            if error == too_deep() {
                error
            } else {
                error.within(format_args!("node {name:?} ({})", operator.op_type.escape_debug()))
            }
        })?;
        Ok(operator)
    }

    fn attributes(&mut self, protos: Vec<AttributeProto>) -> Result<BTreeMap<String, Attribute>> {
        let mut attributes = BTreeMap::new();
        for proto in protos {
            let name = proto.name().to_owned();
            ensure!(!attributes.contains_key(&name), "attribute {name:?} is given twice");
            let value = match kind(&proto) {
                kind if !proto.ref_attr_name().is_empty() => {
                    Attribute::Reference(proto.ref_attr_name().to_owned(), kind.into())
                }
                AttributeType::Graph => Attribute::Graph(self.subgraph(*proto.g.unwrap_or_default())?),
                kind => {
                    self.attribute(kind, proto).map_err(|error| error.within(format_args!("attribute {name:?}")))?
                }
            };
            attributes.insert(name, value);
        }
        Ok(attributes)
    }

    fn subgraph(&mut self, proto: GraphProto) -> Result<Graph> {
        if self.depth == MOST_NESTING {
            return Err(too_deep());
        }
        self.depth += 1;
        let graph = self.graph(proto);
        self.depth -= 1;
        graph
    }

    fn attribute(&mut self, kind: AttributeType, proto: AttributeProto) -> Result<Attribute> {
        Ok(match kind {
            AttributeType::Int => proto.i().into(),
            AttributeType::Float => proto.f().into(),
            AttributeType::String => tensor::text(&proto.s.unwrap_or_default())?.into(),
            AttributeType::Ints => proto.ints.into(),
            AttributeType::Floats => proto.floats.into(),
            AttributeType::Strings => proto.strings.iter().map(tensor::text).collect::<Result<Vec<_>>>()?.into(),
            AttributeType::Tensor => tensor::read(*proto.t.unwrap_or_default(), self.external)?.into(),
            AttributeType::SparseTensor => {
                sparse::read(*proto.sparse_tensor.unwrap_or_default(), self.external, &mut self.sparse_budget)?.into()
            }
            AttributeType::TypeProto => types::read(proto.tp.as_deref())?.into(),
            AttributeType::Undefined => bail!("it has no value"),
            other => return Err(Error::unsupported(format!("no operator takes its type, {}", other.as_str_name()))),
        })
    }
}

/// The first version of the format had no field for an attribute's type, and went by the value that is there.
fn kind(proto: &AttributeProto) -> AttributeType {
    let present = [
        (proto.r#type() != AttributeType::Undefined, proto.r#type()),
        (proto.i.is_some(), AttributeType::Int),
        (proto.f.is_some(), AttributeType::Float),
        (proto.s.is_some(), AttributeType::String),
        (proto.t.is_some(), AttributeType::Tensor),
        (proto.g.is_some(), AttributeType::Graph),
        (!proto.ints.is_empty(), AttributeType::Ints),
        (!proto.floats.is_empty(), AttributeType::Floats),
        (!proto.strings.is_empty(), AttributeType::Strings),
    ];
    present.into_iter().find_map(|(present, kind)| present.then_some(kind)).unwrap_or(AttributeType::Undefined)
}
