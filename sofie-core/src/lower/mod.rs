//! Turns an [`RModel`] into a [`Program`].

mod branch;
mod custom;
mod form;
mod item;
mod list;
mod lowering;
mod order;
mod ports;
mod repeat;
mod survey;
mod walk;

use std::collections::{BTreeMap, HashSet};

pub use item::{Item, Items, Packed, Sequence, Shapes};
pub use list::List;
pub use lowering::{Lowering, checked_axis};
pub use order::in_order;
pub(crate) use order::reads;
pub use repeat::{Bounds, Iteration};
pub use survey::{MOST_NESTING, Survey, Unsupported, survey};

use crate::ir::Program;
use crate::ir::builder::Builder;
use crate::{CustomOp, Graph, Operator, RModel, Result, ValueInfo, ensure};

/// What a program depends on besides its model.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Parameters that are fixed.
    pub dims: BTreeMap<String, usize>,
    pub custom_ops: Vec<CustomOp>,
    /// Whether the program must serve other values of its weights too.
    pub replaceable_weights: bool,
}

/// The program of `model`.
pub fn lower(model: &RModel, settings: &Settings) -> Result<Program> {
    survey(model, &settings.custom_ops)?.check()?;
    ensure!(!model.graph.outputs.is_empty(), "the graph has no outputs");
    let mut walker = walk::Walker {
        builder: Builder::default(),
        functions: survey::Functions::of(model),
        custom_ops: &settings.custom_ops,
        work: 0,
        nesting: 0,
        unsettled: 0,
    };
    walker.builder.values.replaceable_weights = settings.replaceable_weights;
    let mut scope = walk::Scope::new(model.opsets.iter().map(|(domain, &version)| (domain.as_str(), version)));
    let (inputs, items) = ports::inputs(&mut walker.builder, &model.graph, &settings.dims)?;
    let items = walker.graph(&mut scope, &model.graph, items)?.settled()?;
    let (outputs, results) = ports::outputs(&mut walker.builder, &model.graph, items)?;
    Ok(walker.builder.finish(inputs, outputs, results))
}

/// The inputs that are not weights.
fn fed_inputs(graph: &Graph) -> impl Iterator<Item = &ValueInfo> {
    let weights: HashSet<&str> = graph.initializers.iter().map(|tensor| tensor.name()).collect();
    graph.inputs.iter().filter(move |input| !weights.contains(input.name.as_str()))
}

/// A node's name, or else that of its first output.
fn node_name(node: &Operator) -> &str {
    std::iter::once(&node.name).chain(&node.outputs).find(|name| !name.is_empty()).map_or("", String::as_str)
}

/// How errors, comments and profiles name a node.
pub fn label(node: &Operator) -> String {
    format!("node {:?} ({})", node_name(node), node.op_type.escape_debug())
}
