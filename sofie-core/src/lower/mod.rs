//! Turns an [`RModel`] into a [`Program`].

mod branch;
mod custom;
mod find_nan;
mod inputs;
mod item;
mod item_type;
mod list;
mod loops;
mod lowering;
mod merge;
mod order;
mod outputs;
mod partial_shape;
mod survey;
mod walk;

use std::collections::{BTreeMap, BTreeSet};

pub use inputs::map_port_names;
pub use item::{Item, Items, Ragged, Sequence};
pub use list::List;
pub use loops::{Bounds, Iteration};
pub use lowering::{Lowering, checked_axis};
pub use order::in_order;
pub(crate) use order::reads;
pub use partial_shape::PartialShape;
pub use survey::{MOST_NESTING, Survey, Unsupported, survey};
use walk::{Scope, Walker};

use crate::ir::Program;
use crate::{CustomOp, Dim, ErrorKind, Operator, RModel, Result, ensure};

/// What a program depends on besides its model.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Parameters that are fixed.
    pub dims: BTreeMap<String, usize>,
    /// Shapes that replace those which inputs declare.
    pub shapes: BTreeMap<String, Vec<Dim>>,
    /// The inputs with a default that may be fed. The others are constants.
    pub feeds: BTreeSet<String>,
    /// The inputs that a session feeds itself. They come last, in this order.
    pub states: Vec<String>,
    pub custom_ops: Vec<CustomOp>,
    /// Whether the program must serve other values of its weights too.
    pub replaceable_weights: bool,
    /// Whether a run warns of each node that makes NaN or infinity.
    pub find_nan: bool,
}

/// The program of `model`.
pub fn lower(model: &RModel, settings: &Settings) -> Result<Program> {
    survey(model, &settings.custom_ops)?.check()?;
    ensure!(!model.graph.outputs.is_empty(), "the graph has no outputs");
    let mut walker = Walker::new(model, settings);
    let error = match program(&mut walker, model, settings) {
        Err(error) if walker.has_branched_on_rank => error,
        result => return result,
    };
    // A corner case, such as a `Squeeze` of a size that may be 1, must not keep the usual case from compiling.
    walker = Walker { branches_on_ranks: false, ..Walker::new(model, settings) };
    // A model that is invalid in every case is best explained by the usual one.
    program(&mut walker, model, settings)
        .map_err(|usual| if error.kind() == ErrorKind::Unsupported { error } else { usual })
}

fn program<'m>(walker: &mut Walker<'m>, model: &'m RModel, settings: &Settings) -> Result<Program> {
    let mut scope = Scope::new(model.opsets.iter().map(|(domain, &version)| (domain.as_str(), version)));
    let (inputs, states, items) = inputs::declare(&mut walker.builder, &model.graph, settings)?;
    let items = walker.graph(&mut scope, &model.graph, items)?.into_merged()?;
    let (outputs, results) = outputs::declare(&mut walker.builder, &model.graph, items)?;
    let mut program = std::mem::take(&mut walker.builder).finish(inputs, outputs, results);
    let with_defaults = model.inputs_with_defaults().map(|input| &input.name);
    let is_constant = |name: &&String| !settings.feeds.contains(*name) && !settings.states.contains(name);
    program.constant_inputs = with_defaults.filter(is_constant).cloned().collect();
    program.states = states;
    Ok(program)
}

/// A node's name, or else that of its first output.
fn node_name(node: &Operator) -> &str {
    std::iter::once(&node.name).chain(&node.outputs).find(|name| !name.is_empty()).map_or("", String::as_str)
}

/// How errors, comments and profiles name a node.
pub fn label(node: &Operator) -> String {
    format!("node {:?} ({})", node_name(node), node.op_type.escape_debug())
}
