//! Builds a model in code, and changes its weights and outputs.

use std::collections::{BTreeMap, HashMap, HashSet};

use sofie_base::ElementType;

use super::{Graph, InitializedTensor, Operator, RModel, ValueInfo, ValueType};
use crate::lower::reads;
use crate::{Dim, Error, Result, ensure};

/// The version of the default domain in which a new model's operators are read.
const OPSET: i64 = 21;

impl RModel {
    /// An empty model, whose operators are those of ONNX's opset 21.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), opsets: BTreeMap::from([(String::new(), OPSET)]), ..Self::default() }
    }

    /// Sets the version of an operator domain. The default domain is `""`.
    pub fn set_opset(&mut self, domain: impl Into<String>, version: i64) -> &mut Self {
        self.opsets.insert(domain.into(), version);
        self
    }

    /// Adds a tensor that is fed at run time.
    pub fn add_input(
        &mut self,
        name: impl Into<String>,
        element_type: ElementType,
        shape: impl IntoIterator<Item = Dim>,
    ) -> &mut Self {
        let tensor = ValueType::Tensor(element_type, Some(shape.into_iter().map(Some).collect()));
        self.graph.inputs.push(ValueInfo::new(name, Some(tensor)));
        self
    }

    /// Adds a weight or another constant.
    pub fn add_weight(&mut self, weight: InitializedTensor) -> &mut Self {
        self.graph.initializers.push(weight);
        self
    }

    /// Adds a node. Its inputs and attributes are checked when the model is compiled.
    pub fn add_operator(&mut self, operator: Operator) -> &mut Self {
        self.graph.operators.push(operator);
        self
    }

    /// Makes the value of this name an output. Its type is inferred.
    pub fn add_output(&mut self, name: impl Into<String>) -> &mut Self {
        self.graph.outputs.push(ValueInfo::new(name, None));
        self
    }

    /// The inputs that must be fed at run time, which are those that are not weights.
    pub fn inputs(&self) -> impl Iterator<Item = &ValueInfo> {
        self.graph.required_inputs()
    }

    /// The inputs that have a default among the weights. Each is a constant, unless `Generator::feed` names it.
    pub fn inputs_with_defaults(&self) -> impl Iterator<Item = &ValueInfo> {
        self.graph.inputs_with_defaults().map(|(input, _)| input)
    }

    /// The weights of the main graph.
    pub fn weights(&self) -> &[InitializedTensor] {
        &self.graph.initializers
    }

    /// Replaces the weight of the same name, whose element type and shape it must have. Returns the old one.
    pub fn replace_weight(&mut self, weight: InitializedTensor) -> Result<InitializedTensor> {
        let name = weight.name();
        let old = self.graph.initializers.iter_mut().find(|old| old.name() == name);
        let old = old.ok_or_else(|| Error::invalid(format!("the model has no weight {name:?}")))?;
        let describe = |tensor: &InitializedTensor| format!("{}{:?}", tensor.element_type(), tensor.shape());
        let (was, is) = (describe(old), describe(&weight));
        ensure!(was == is, "weight {name:?} is {was}, but its replacement is {is}");
        Ok(std::mem::replace(old, weight))
    }

    /// Adds inner values of the main graph to the outputs, unless they are outputs already.
    pub fn keep<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let names: Vec<&str> = names.into_iter().collect();
        self.check_defined(&names)?;
        let mut outputs: HashSet<String> = self.graph.outputs.iter().map(|output| output.name.clone()).collect();
        let new = names.into_iter().filter(|&name| outputs.insert(name.to_owned()));
        self.graph.outputs.extend(new.map(|name| ValueInfo::new(name, None)));
        Ok(())
    }

    /// Makes these values of the main graph the only outputs, and removes the nodes, weights and inputs that they
    /// do not need.
    pub fn cut_at<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let names: Vec<&str> = names.into_iter().collect();
        self.check_defined(&names)?;
        let graph = &self.graph;
        let outputs =
            graph.operators.iter().flat_map(|node| node.outputs.iter().map(move |name| (name.as_str(), node)));
        let producers: BTreeMap<&str, &Operator> = outputs.collect();
        let (mut needed, mut pending) = (HashSet::new(), names.clone());
        while let Some(name) = pending.pop() {
            if !name.is_empty()
                && needed.insert(name.to_owned())
                && let Some(node) = producers.get(name)
            {
                pending.extend(reads(node));
            }
        }
        let graph = &mut self.graph;
        graph.operators.retain(|node| node.outputs.iter().any(|name| needed.contains(name)));
        graph.initializers.retain(|weight| needed.contains(weight.name()));
        graph.inputs.retain(|input| needed.contains(&input.name));
        graph.outputs.clear();
        self.keep(names)
    }

    fn check_defined(&self, names: &[&str]) -> Result<()> {
        let defined: HashSet<&str> = self.graph.defined().collect();
        let Some(name) = names.iter().find(|&name| !defined.contains(name)) else { return Ok(()) };
        let help = match self.graph.operators.iter().find(|node| node.name == *name && !name.is_empty()) {
            Some(node) => format!("that is the name of a node, whose outputs are {:?}", node.outputs),
            None => "`sofie inspect --nodes` lists the values".to_owned(),
        };
        Err(Error::invalid(format!("the main graph has no value {name:?}")).with_help(help))
    }
}

impl Graph {
    /// The inputs that have no default.
    pub(crate) fn required_inputs(&self) -> impl Iterator<Item = &ValueInfo> {
        let weights: HashSet<&str> = self.initializers.iter().map(InitializedTensor::name).collect();
        self.inputs.iter().filter(move |input| !weights.contains(input.name.as_str()))
    }

    /// The other inputs, each with its default.
    pub(crate) fn inputs_with_defaults(&self) -> impl Iterator<Item = (&ValueInfo, &InitializedTensor)> {
        let weights: HashMap<&str, _> = self.initializers.iter().map(|weight| (weight.name(), weight)).collect();
        self.inputs.iter().filter_map(move |input| Some((input, *weights.get(input.name.as_str())?)))
    }

    /// The names of the inputs, the weights and the nodes' outputs.
    fn defined(&self) -> impl Iterator<Item = &str> {
        let inputs = self.inputs.iter().map(|input| input.name.as_str());
        let computed = self.operators.iter().flat_map(|node| &node.outputs).map(String::as_str);
        inputs
            .chain(self.initializers.iter().map(InitializedTensor::name))
            .chain(computed)
            .filter(|name| !name.is_empty())
    }
}
