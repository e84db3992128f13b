//! A model as text, one node to a line.

use std::fmt::{self, Display, Formatter};

use super::{Attribute, Graph, InitializedTensor, Operator, RModel, ValueInfo, ValueType};

/// A longer list shows this many items and its length.
const LONGEST_LIST: usize = 8;

impl Display for RModel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "model {:?}", self.name)?;
        for (domain, version) in &self.opsets {
            write!(f, ", {} {version}", if domain.is_empty() { "opset" } else { domain }.escape_debug())?;
        }
        write_graph(f, &self.graph, 1)?;
        for function in &self.functions {
            let name = qualified(&function.domain, &function.name);
            write!(f, "\nfunction {} = {name}({})", names(&function.outputs), names(&function.inputs))?;
            write_operators(f, &function.operators, 1)?;
        }
        Ok(())
    }
}

fn new_line(f: &mut Formatter<'_>, depth: usize) -> fmt::Result {
    write!(f, "\n{:1$}", "", 2 * depth)
}

fn write_graph(f: &mut Formatter<'_>, graph: &Graph, depth: usize) -> fmt::Result {
    graph.inputs.iter().try_for_each(|input| new_line(f, depth).and_then(|()| write!(f, "input {input}")))?;
    for weight in &graph.initializers {
        new_line(f, depth)?;
        write!(f, "weight {}: {}", weight.name().escape_debug(), tensor_type(weight))?;
    }
    write_operators(f, &graph.operators, depth)?;
    graph.outputs.iter().try_for_each(|output| new_line(f, depth).and_then(|()| write!(f, "output {output}")))
}

fn write_operators(f: &mut Formatter<'_>, operators: &[Operator], depth: usize) -> fmt::Result {
    for operator in operators {
        new_line(f, depth)?;
        operator.fmt(f)?;
        for (name, attribute) in &operator.attributes {
            if let Attribute::Graph(body) = attribute {
                new_line(f, depth + 1)?;
                write!(f, "{}:", name.escape_debug())?;
                write_graph(f, body, depth + 2)?;
            }
        }
    }
    Ok(())
}

fn names(names: &[String]) -> String {
    let shown = names.iter().map(|name| if name.is_empty() { "_" } else { name }.escape_debug().to_string());
    shown.collect::<Vec<_>>().join(", ")
}

fn qualified(domain: &str, name: &str) -> String {
    format!("{}{}{}", domain.escape_debug(), if domain.is_empty() { "" } else { "." }, name.escape_debug())
}

fn tensor_type(tensor: &InitializedTensor) -> String {
    format!("{}{:?}", tensor.element_type(), tensor.shape())
}

impl Display for Operator {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}({})", names(&self.outputs), qualified(&self.domain, &self.op_type), names(&self.inputs))?;
        self.attributes.iter().try_for_each(|(name, value)| write!(f, " {}={value}", name.escape_debug()))?;
        if self.name.is_empty() { Ok(()) } else { write!(f, "  # {}", self.name.escape_debug()) }
    }
}

impl Display for Attribute {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        fn list<T: fmt::Debug>(f: &mut Formatter<'_>, items: &[T]) -> fmt::Result {
            write!(f, "{:?}", &items[..items.len().min(LONGEST_LIST)])?;
            if items.len() > LONGEST_LIST { write!(f, "… of {}", items.len()) } else { Ok(()) }
        }
        match self {
            Self::Int(int) => write!(f, "{int}"),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::String(text) => write!(f, "{text:?}"),
            Self::Tensor(tensor) => f.write_str(&tensor_type(tensor)),
            Self::Graph(_) => f.write_str("graph"),
            Self::Type(value_type) => value_type.fmt(f),
            Self::Ints(ints) => list(f, ints),
            Self::Floats(floats) => list(f, floats),
            Self::Strings(texts) => list(f, texts),
            Self::Reference(name, _) => write!(f, "@{}", name.escape_debug()),
        }
    }
}

impl Display for ValueInfo {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.name.escape_debug().fmt(f)?;
        self.value_type.iter().try_for_each(|value_type| write!(f, ": {value_type}"))
    }
}

impl Display for ValueType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(element_type, None) => write!(f, "{element_type}[…]"),
            Self::Tensor(element_type, Some(shape)) => {
                let sizes = shape.iter().map(|size| size.as_ref().map_or("?".to_owned(), ToString::to_string));
                write!(f, "{element_type}[{}]", names(&sizes.collect::<Vec<_>>()))
            }
            Self::Sequence(item) => write!(f, "sequence of {item}"),
            Self::Optional(item) => write!(f, "optional {item}"),
            Self::Map(key, value) => write!(f, "map from {key} to {value}"),
        }
    }
}
