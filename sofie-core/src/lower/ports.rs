//! The inputs and outputs of the main graph.

use std::collections::{BTreeMap, BTreeSet};

use super::form::{Form, Parts};
use super::walk::Named;
use super::{Item, Shapes, fed_inputs};
use crate::ir::builder::Builder;
use crate::ir::{Port, Tensor};
use crate::{Dim, Error, Graph, Result, ValueType, bail};

/// What exporters write for a size that has no name. Two of these need not be equal.
const NAMELESS: [&str; 4] = ["", "?", "None", "-1"];

/// The ports of the inputs, and what each input's name stands for.
pub(super) fn inputs<'m>(
    b: &mut Builder,
    graph: &'m Graph,
    dims: &BTreeMap<String, usize>,
) -> Result<(Vec<Port>, Vec<Named<'m>>)> {
    let mut declarer = Declarer { b, dims, names: BTreeSet::new() };
    let (mut ports, mut items) = (Vec::new(), Vec::new());
    for input in fed_inputs(graph) {
        let mut port = Port { name: input.name.clone(), parts: Vec::new(), presence: None, labels: Vec::new() };
        let item = declarer.item(&mut port, input.value_type.as_ref());
        items.push((input.name.as_str(), item.map_err(|error| error.within(format_args!("input {:?}", input.name)))?));
        ports.push(port);
    }
    if let Some(name) = dims.keys().find(|name| !declarer.names.contains(*name)) {
        bail!("no input has a size named {name:?}: the names are {:?}", Vec::from_iter(declarer.names));
    }
    Ok((ports, items))
}

struct Declarer<'a> {
    b: &'a mut Builder,
    dims: &'a BTreeMap<String, usize>,
    names: BTreeSet<String>,
}

impl Declarer<'_> {
    fn item(&mut self, port: &mut Port, value_type: Option<&ValueType>) -> Result<Item> {
        match value_type {
            Some(ValueType::Tensor(ty, Some(declared))) => {
                let shape: Vec<Dim> = declared
                    .iter()
                    .enumerate()
                    .map(|(axis, size)| self.size(&port.name, axis, size))
                    .collect::<Result<_>>()?;
                port.parts = vec![self.b.fresh(*ty, &shape)?];
                Ok(port.parts[0].clone().into())
            }
            Some(ValueType::Sequence(inner)) => {
                let ValueType::Tensor(ty, declared) = &**inner else {
                    return Err(Error::unsupported("only sequences of tensors are supported"));
                };
                // Files declare one shape for sequences of many, so only the rank is taken from it.
                let shapes =
                    declared.as_ref().map_or(Shapes::Unranked, |declared| Shapes::Ranked(vec![None; declared.len()]));
                let form = [Form::Sequence(*ty, shapes)];
                let item = form[0].variable(self.b)?;
                port.parts = Parts::of(self.b, &form, std::slice::from_ref(&item))?.tensors;
                Ok(item)
            }
            Some(ValueType::Optional(inner)) if port.presence.is_none() => {
                let present = port.presence.insert(self.b.new_param("present", false)).clone();
                Ok(Item::Optional(present, self.item(port, Some(inner))?.into()))
            }
            Some(ValueType::Tensor(_, None)) => Err(Error::unsupported("its rank is not declared")
                .with_help("give the input a shape in the model; its sizes may be names")),
            Some(_) => Err(Error::unsupported("maps and nested optionals are not supported as inputs")),
            None => bail!("it has no type"),
        }
    }

    fn size(&mut self, input: &str, axis: usize, declared: &Option<Dim>) -> Result<Dim> {
        let name = match declared.as_ref().map(|dim| (dim, dim.param_name())) {
            Some((dim, None)) if dim.fixed().is_some() => return Ok(dim.clone()),
            Some((dim, None)) => {
                return Err(Error::unsupported(format!("its size {dim} is a formula, but must be a number or a name")));
            }
            Some((_, Some(name))) if !NAMELESS.contains(&name) => name.to_owned(),
            _ => format!("{input}:{axis}"),
        };
        let dim = self.dims.get(&name).map_or_else(|| Dim::param(&name.replace('#', "##")), |&size| size.into());
        self.names.insert(name);
        Ok(dim)
    }
}

/// The ports of the outputs, and all their tensors.
pub(super) fn outputs(b: &mut Builder, graph: &Graph, items: Vec<Item>) -> Result<(Vec<Port>, Vec<Tensor>)> {
    let mut ports = Vec::new();
    for (output, item) in graph.outputs.iter().zip(items) {
        b.origins = vec![format!("output {:?}", output.name).into()];
        let (presence, item) = match item {
            Item::Optional(presence, inner) => (Some(presence), *inner),
            item => (None, item),
        };
        let parts = match item {
            Item::Sequence(sequence) => b.packed(&sequence).map(|packed| vec![packed.data, packed.table])?,
            item => vec![item.tensor()?.clone()],
        };
        let labels = b.labels.get(&parts[0]).cloned().unwrap_or_default();
        ports.push(Port { name: output.name.clone(), parts, presence, labels });
    }
    let results = ports.iter().flat_map(|port| port.parts.clone()).collect();
    Ok((ports, results))
}
