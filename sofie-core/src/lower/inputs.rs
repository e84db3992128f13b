//! The inputs of the main graph, with the sizes, shapes and defaults that the settings give them.

use std::collections::{BTreeSet, HashMap, HashSet};

use sofie_base::ElementType;

use super::item_type::{Flattened, ItemType};
use super::merge::merge;
use super::walk::Named;
use super::{Item, PartialShape, Settings};
use crate::ir::builder::Builder;
use crate::ir::{Port, State, Tensor};
use crate::{Dim, Error, Graph, InitializedTensor, Result, ValueInfo, ValueType, bail, ensure};

/// What exporters write for a size that has no name. Two of these need not be equal.
const NAMELESS: [&str; 4] = ["", "?", "None", "-1"];

/// The names of the two tensors that stand for a map input: its keys, and its values.
pub fn map_port_names(input: &str) -> [String; 2] {
    ["keys", "values"].map(|part| format!("{input}.{part}"))
}

/// The ports of the inputs, and what each input's name stands for. Those that have a default follow the others, and
/// the states come last.
pub(super) fn declare<'m>(
    b: &mut Builder,
    graph: &'m Graph,
    settings: &Settings,
) -> Result<(Vec<Port>, Vec<State>, Vec<Named<'m>>)> {
    check_input_names(graph, settings)?;
    let fed = graph.inputs_with_defaults().filter(|(input, _)| settings.feeds.contains(&input.name));
    let required = graph.required_inputs().map(|input| (input, None));
    let mut inputs = Inputs { b, settings, ports: Vec::new(), size_names: BTreeSet::new() };
    let mut items = Vec::new();
    let is_state: HashSet<&String> = settings.states.iter().collect();
    let given = required.chain(fed.map(|(input, default)| (input, Some(default))));
    for (input, default) in given.filter(|(input, _)| !is_state.contains(&input.name)) {
        let place = format!("input {:?}", input.name);
        inputs.b.origins = vec![place.as_str().into()];
        let item = match default {
            Some(default) => inputs.with_default(input, default),
            None => inputs.item(&input.name, input.value_type.as_ref()),
        };
        items.push((input.name.as_str(), item.map_err(|error| error.within(place))?));
    }
    let settled: HashSet<Dim> = inputs.ports.iter().flat_map(|port| port.parts[0].shape.clone()).collect();
    let required = graph.required_inputs().map(|input| (input, None));
    let all = required.chain(graph.inputs_with_defaults().map(|(input, default)| (input, Some(default))));
    let by_name: HashMap<&String, _> = all.map(|(input, default)| (&input.name, (input, default))).collect();
    let mut states = Vec::new();
    for &(input, default) in settings.states.iter().filter_map(|name| by_name.get(name)) {
        let state = inputs.state(input, default, &settled);
        let (x, state) = state.map_err(|error| error.within(format!("state {:?}", input.name)))?;
        items.push((input.name.as_str(), x.into()));
        states.push(state);
    }
    let Inputs { ports, size_names, .. } = inputs;
    if let Some(name) = settings.dims.keys().find(|name| !size_names.contains(*name)) {
        bail!("no input has a size named {name:?}: the names are {:?}", Vec::from_iter(size_names));
    }
    let mut names = HashSet::new();
    if let Some(port) = ports.iter().find(|port| !names.insert(&port.name)) {
        bail!("input {:?} is defined twice", port.name);
    }
    Ok((ports, states, items))
}

/// Refuses a setting that names no input which it can apply to.
fn check_input_names(graph: &Graph, settings: &Settings) -> Result<()> {
    let required: Vec<&String> = graph.required_inputs().map(|input| &input.name).collect();
    let with_defaults: Vec<&String> = graph.inputs_with_defaults().map(|(input, _)| &input.name).collect();
    for name in &settings.feeds {
        ensure!(!required.contains(&name), "input {name:?} has no default, so it is always fed");
        ensure!(
            with_defaults.contains(&name),
            "there is no input {name:?} to feed: the inputs that have a default are {with_defaults:?}"
        );
    }
    for name in settings.shapes.keys().filter(|name| !settings.feeds.contains(*name) && !settings.states.contains(name))
    {
        if with_defaults.contains(&name) {
            let error = Error::invalid(format!("input {name:?} is a constant, so it has the shape of its default"));
            return Err(error.with_help("make it an input with --feed or Generator::feed"));
        }
        ensure!(required.contains(&name), "there is no input {name:?} to give a shape: the inputs are {required:?}");
    }
    Ok(())
}

/// The type that `input` declares, or that of its default if it declares no shape.
fn type_or_like(input: &ValueInfo, default: &Tensor) -> ValueType {
    match &input.value_type {
        None | Some(ValueType::Tensor(_, None)) => {
            ValueType::Tensor(default.ty, Some(default.shape.iter().cloned().map(Some).collect()))
        }
        Some(declared) => declared.clone(),
    }
}

struct Inputs<'a> {
    b: &'a mut Builder,
    settings: &'a Settings,
    ports: Vec<Port>,
    /// The names of the open sizes so far.
    size_names: BTreeSet<String>,
}

impl Inputs<'_> {
    /// Adds the ports of an input.
    fn item(&mut self, name: &str, value_type: Option<&ValueType>) -> Result<Item> {
        match value_type {
            Some(ValueType::Tensor(ty, declared)) => {
                let shape = self.sizes(name, declared)?;
                self.tensor(name, *ty, &shape).map(Item::from)
            }
            Some(ValueType::Sequence(inner)) => {
                let ValueType::Tensor(ty, declared) = &**inner else {
                    return Err(Error::unsupported("only sequences of tensors are supported"));
                };
                // Files declare one shape for sequences of many, so only the rank is taken from it.
                let rank = self.shape(name, declared).map(|shape| shape.len());
                let shape = rank.map_or(PartialShape::Unranked, |rank| PartialShape::Ranked(vec![None; rank]));
                let ty = [ItemType::Sequence(*ty, shape)];
                let item = ty[0].new_variable(self.b)?;
                self.ports.push(Port::new(name, Flattened::of(self.b, &ty, std::slice::from_ref(&item))?.tensors));
                Ok(item)
            }
            Some(ValueType::Optional(inner)) if matches!(**inner, ValueType::Tensor(..) | ValueType::Sequence(_)) => {
                let (presence, at) = (self.b.new_param("present", false), self.ports.len());
                let content = self.item(name, Some(inner))?;
                self.ports[at].presence = Some(presence.clone());
                Ok(Item::Optional(presence, content.into()))
            }
            Some(ValueType::Optional(inner)) => Err(Error::unsupported(format!("an optional cannot hold {inner}"))),
            Some(ValueType::Map(key_type, inner)) => {
                // Converters declare the values with various shapes, but each is one element.
                let ValueType::Tensor(value_type, _) = **inner else {
                    return Err(Error::unsupported("only maps to numbers or strings are supported"));
                };
                ensure!(!self.settings.shapes.contains_key(name), "it is a map, which has no shape to set");
                let (shape, [keys, values]) = ([self.size(name, 0, &None)?], map_port_names(name));
                let (keys, values) =
                    (self.tensor(&keys, *key_type, &shape)?, self.tensor(&values, value_type, &shape)?);
                Ok(Item::Map { keys, values })
            }
            None => bail!("it has no type"),
        }
    }

    /// Adds an optional port, and gives its tensor if it is there, and else the default.
    fn with_default(&mut self, input: &ValueInfo, default: &InitializedTensor) -> Result<Item> {
        let default = self.b.initialized(default);
        let optional = self.item(&input.name, Some(&ValueType::Optional(type_or_like(input, &default).into())))?;
        let (presence, fed) = optional.optional();
        ensure!(
            fed.tensor().is_ok_and(|fed| (fed.ty, fed.rank()) == (default.ty, default.rank())),
            "it is {fed}, but its default is {default}"
        );
        let (epoch, pair) = (self.b.epoch(), [fed.clone(), default.into()]);
        Ok(merge(self.b, epoch, presence, Default::default(), vec![pair])?.remove(0))
    }

    /// Adds the port of a state. If it has just one size that is not `settled`, it grows along that axis.
    fn state(
        &mut self,
        input: &ValueInfo,
        default: Option<&InitializedTensor>,
        settled: &HashSet<Dim>,
    ) -> Result<(Tensor, State)> {
        let default = default.map(|default| self.b.initialized(default));
        if default
            .as_ref()
            .and_then(|x| self.b.values.bytes(x))
            .is_some_and(|bytes| bytes.iter().any(|&byte| byte != 0))
        {
            return Err(Error::unsupported("a state starts as zeros, but this input has another default"));
        }
        let (ty, declared) = match default.map(|default| type_or_like(input, &default)).or(input.value_type.clone()) {
            Some(ValueType::Tensor(ty, declared)) if ty != ElementType::String => (ty, declared),
            Some(other) => return Err(Error::unsupported(format!("it is {other}, but must be a tensor of numbers"))),
            None => bail!("it has no type"),
        };
        let shape = self.sizes(&input.name, &declared)?;
        let mut open =
            (0..shape.len()).filter(|&axis| shape[axis].fixed().is_none() && !settled.contains(&shape[axis]));
        let growing_axis = open.next().filter(|_| open.next().is_none());
        let others = (0..shape.len()).filter(|&axis| Some(axis) != growing_axis);
        let x = self.b.fresh_in(ty, &shape, &Vec::from_iter(growing_axis.into_iter().chain(others)))?;
        self.b.growing.extend(growing_axis.map(|_| x.value));
        self.ports.push(Port::new(&input.name, vec![x.clone()]));
        Ok((x, State { growing_axis }))
    }

    fn sizes(&mut self, name: &str, declared: &Option<Vec<Option<Dim>>>) -> Result<Vec<Dim>> {
        let Some(shape) = self.shape(name, declared) else {
            let help = format!("give it a shape with Generator::shape or --shape, such as {name}=batch,4");
            return Err(Error::unsupported("its rank is not declared").with_help(help));
        };
        shape.iter().enumerate().map(|(axis, size)| self.size(name, axis, size)).collect()
    }

    fn tensor(&mut self, name: &str, ty: ElementType, shape: &[Dim]) -> Result<Tensor> {
        let x = self.b.fresh(ty, shape)?;
        self.ports.push(Port::new(name, vec![x.clone()]));
        Ok(x)
    }

    /// The shape that the settings give an input, or else the one that the model declares.
    fn shape(&self, input: &str, declared: &Option<Vec<Option<Dim>>>) -> Option<Vec<Option<Dim>>> {
        let given = self.settings.shapes.get(input).map(|shape| shape.iter().cloned().map(Some).collect());
        given.or_else(|| declared.clone())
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
        let fixed = self.settings.dims.get(&name);
        let dim = fixed.map_or_else(|| Dim::param(&name.replace('#', "##")), |&size| size.into());
        self.size_names.insert(name);
        Ok(dim)
    }
}
