//! Spells the blocks of a graph network as ONNX operators.

use sofie_core::{bail, ensure};

use super::{Aggregate, Block};
use crate::ElementType::{F32, I64};
use crate::{Attribute, Dim, Function, InitializedTensor, Operator, RModel, Result};

/// The domain of the local functions that the blocks' models become.
const DOMAIN: &str = "sofie.gnn";

/// A graph network under construction.
#[derive(Clone, Debug)]
pub struct GraphNetwork {
    model: RModel,
    /// The models that are functions already. One that is applied again shares its weights.
    functions: Vec<RModel>,
}

/// The node, edge and global features at one point of a [`GraphNetwork`]. They mean nothing to another network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Features {
    nodes: String,
    edges: String,
    globals: String,
}

impl GraphNetwork {
    /// A network for graphs with this many features for each node, for each edge, and for the whole.
    pub fn new(name: impl Into<String>, node_width: usize, edge_width: usize, global_width: usize) -> Self {
        let (mut model, edges) = (RModel::new(name), Dim::param("edge_count"));
        model.set_opset(DOMAIN, 1).add_input("nodes", F32, [Dim::param("node_count"), node_width.into()]);
        model.add_input("edges", F32, [edges.clone(), edge_width.into()]);
        model.add_input("globals", F32, [1.into(), global_width.into()]);
        model.add_input("senders", I64, [edges.clone()]).add_input("receivers", I64, [edges]);
        Self { model, functions: Vec::new() }
    }

    /// The features that the model is fed.
    pub fn input(&self) -> Features {
        Features { nodes: "nodes".into(), edges: "edges".into(), globals: "globals".into() }
    }

    /// The features of `first` followed by those of `second`.
    pub fn concat(&mut self, first: &Features, second: &Features) -> Features {
        Features {
            nodes: self.side_by_side(&[&first.nodes, &second.nodes]),
            edges: self.side_by_side(&[&first.edges, &second.edges]),
            globals: self.side_by_side(&[&first.globals, &second.globals]),
        }
    }

    /// The features after `block`. Whether the widths fit its functions is checked when the model is compiled.
    pub fn apply(&mut self, block: &Block, features: &Features) -> Result<Features> {
        let Features { nodes, edges, globals } = features;
        let Some([incoming, of_edges, of_nodes]) = block.aggregates else {
            return Ok(Features {
                edges: self.call("edge", &block.edge, &[edges])?,
                nodes: self.call("node", &block.node, &[nodes])?,
                globals: self.call("global", &block.global, &[globals])?,
            });
        };
        let [receivers, senders] = ["receivers", "senders"].map(|ends| self.add("Gather", &[nodes, ends]));
        let (for_edges, for_nodes) = (self.repeated(globals, "edges"), self.repeated(globals, "nodes"));
        let edges = self.call("edge", &block.edge, &[edges, &receivers, &senders, &for_edges])?;
        let messages = self.by_receiver(incoming, &edges);
        let nodes = self.call("node", &block.node, &[&messages, nodes, &for_nodes])?;
        let (all_edges, all_nodes) = (self.of_all(of_edges, &edges), self.of_all(of_nodes, &nodes));
        let globals = self.call("global", &block.global, &[&all_edges, &all_nodes, globals])?;
        Ok(Features { nodes, edges, globals })
    }

    /// The model that gives these features.
    pub fn finish(mut self, Features { nodes, edges, globals }: &Features) -> RModel {
        for (value, output) in [(nodes, "new_nodes"), (edges, "new_edges"), (globals, "new_globals")] {
            self.model.add_operator(Operator::new("Identity", [value.as_str()], [output])).add_output(output);
        }
        self.model
    }

    /// Adds a node, and gives the name of its one output.
    fn push(&mut self, mut node: Operator) -> String {
        let name = format!("{}_{}", node.op_type.to_lowercase(), self.model.graph.operators.len());
        node.outputs = vec![name.clone()];
        self.model.add_operator(node.named(&name));
        name
    }

    fn add(&mut self, op_type: &str, inputs: &[&str]) -> String {
        self.push(Operator::new(op_type, inputs.iter().copied(), []))
    }

    fn add_with(&mut self, op_type: &str, inputs: &[&str], attribute: &str, value: impl Into<Attribute>) -> String {
        self.push(Operator::new(op_type, inputs.iter().copied(), []).with(attribute, value))
    }

    fn float(&mut self, value: f32) -> String {
        self.add_with("Constant", &[], "value_float", value)
    }

    fn int(&mut self, value: i64) -> String {
        self.add_with("Constant", &[], "value_ints", vec![value])
    }

    fn side_by_side(&mut self, parts: &[&str]) -> String {
        self.add_with("Concat", parts, "axis", 1)
    }

    /// `row` once for each row of `like`.
    fn repeated(&mut self, row: &str, like: &str) -> String {
        let (rows, one) = (self.add_with("Shape", &[like], "end", 1), self.int(1));
        let shape = self.add_with("Concat", &[&rows, &one], "axis", 0);
        self.add("Expand", &[row, &shape])
    }

    /// For each node, `start` combined with the rows of the edges into it.
    fn scattered(&mut self, start: f32, reduction: &str, edges: &str) -> String {
        let (rows, width) =
            (self.add_with("Shape", &["nodes"], "end", 1), self.add_with("Shape", &[edges], "start", 1));
        let (start, shape) = (self.float(start), self.add_with("Concat", &[&rows, &width], "axis", 0));
        let (starts, axis) = (self.add("Expand", &[&start, &shape]), self.int(1));
        let places = self.add("Unsqueeze", &["receivers", &axis]);
        self.add_with("ScatterND", &[&starts, &places, edges], "reduction", reduction)
    }

    fn by_receiver(&mut self, aggregate: Aggregate, edges: &str) -> String {
        let combined = match aggregate {
            Aggregate::Sum => return self.scattered(0.0, "add", edges),
            Aggregate::Mean => self.scattered(0.0, "add", edges),
            Aggregate::Max => self.scattered(f32::NEG_INFINITY, "max", edges),
        };
        let one = self.float(1.0);
        let ones = self.repeated(&one, "edges");
        let counts = self.scattered(0.0, "add", &ones);
        self.with_counts(aggregate, &combined, &counts)
    }

    fn of_all(&mut self, aggregate: Aggregate, rows: &str) -> String {
        let (axis, count) = (self.int(0), self.add_with("Shape", &[rows], "end", 1));
        let combined = self.add(if aggregate == Aggregate::Max { "ReduceMax" } else { "ReduceSum" }, &[rows, &axis]);
        let count = self.add_with("Cast", &[&count], "to", i64::from(F32.onnx_code()));
        self.with_counts(aggregate, &combined, &count)
    }

    /// The aggregate, given the sums or the maxima and how many rows made each.
    fn with_counts(&mut self, aggregate: Aggregate, combined: &str, counts: &str) -> String {
        match aggregate {
            Aggregate::Sum => combined.to_owned(),
            Aggregate::Mean => {
                let one = self.float(1.0);
                let divisors = self.add("Max", &[counts, &one]);
                self.add("Div", &[combined, &divisors])
            }
            Aggregate::Max => {
                let zero = self.float(0.0);
                let has_rows = self.add("Greater", &[counts, &zero]);
                self.add("Where", &[&has_rows, combined, &zero])
            }
        }
    }

    /// Applies the function that has this role in its block.
    fn call(&mut self, role: &str, model: &RModel, arguments: &[&str]) -> Result<String> {
        let (inputs, outputs, count) = (model.inputs().count(), model.graph.outputs.len(), arguments.len());
        ensure!(outputs == 1, "the {role} function {:?} has {outputs} outputs, but must have 1", model.name);
        let mut inputs: Vec<String> = match inputs {
            _ if inputs == count => arguments.iter().map(|&argument| argument.into()).collect(),
            1 => vec![self.side_by_side(arguments)],
            _ => bail!("the {role} function {:?} has {inputs} inputs, but must have 1 or {count}", model.name),
        };
        let known = self.functions.iter().position(|known| known == model);
        let name = format!("update{}", known.unwrap_or(self.functions.len()));
        let weights = model.weights().iter().map(|weight| format!("{name}.{}", weight.name()));
        inputs.extend(weights);
        if known.is_none() {
            self.define(&name, model)?;
        }
        Ok(self.push(Operator::new(&name, inputs.iter().map(String::as_str), []).in_domain(DOMAIN)))
    }

    /// Makes `model` a local function, which takes its weights after its inputs. Its names then clash with no others.
    fn define(&mut self, name: &str, model: &RModel) -> Result<()> {
        for inner in &model.functions {
            let is_namesake = |known: &&Function| {
                (&known.domain, &known.name, &known.overload) == (&inner.domain, &inner.name, &inner.overload)
            };
            match self.model.functions.iter().find(is_namesake) {
                Some(known) => ensure!(known == inner, "two models define the function {:?} differently", inner.name),
                None => self.model.functions.push(inner.clone()),
            }
        }
        for (domain, &version) in &model.opsets {
            self.model.opsets.entry(domain.clone()).or_insert(version);
        }
        for weight in model.weights() {
            self.model.add_weight(weight.clone().named(format!("{name}.{}", weight.name())));
        }
        let inputs = model.inputs().map(|input| input.name.as_str());
        let mut function = Function::default();
        (function.domain, function.name, function.opsets) = (DOMAIN.into(), name.into(), model.opsets.clone());
        function.inputs = inputs.chain(model.weights().iter().map(InitializedTensor::name)).map(Into::into).collect();
        function.outputs = model.graph.outputs.iter().map(|output| output.name.clone()).collect();
        function.operators = model.graph.operators.clone();
        self.model.functions.push(function);
        self.functions.push(model.clone());
        Ok(())
    }
}
