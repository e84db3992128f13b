//! Counts a model's operators and checks the limits on its structure, before anything is lowered.

use std::collections::{BTreeMap, HashMap};

use super::order::subgraphs;
use crate::{CustomOp, Error, Function, Operator, RModel, Result, ops};

/// How deep subgraphs and functions may be inside each other.
pub const MOST_NESTING: usize = 30;
/// How many nodes a model may have once its functions are inlined.
pub const MOST_NODES: usize = 1_000_000;
/// The survey goes on past the limit on nesting, because too many nodes or a cycle is the more telling fault.
const DEEPEST_VISIT: usize = 4 * MOST_NESTING;

/// The domains that only ONNX Runtime's highest level of optimisation writes.
const LAYOUT_DOMAINS: [&str; 2] = ["com.microsoft.nchwc.", "com.ms.internal.nhwc."];

/// The operators of a model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// How many nodes of each operator the graphs and the functions in use have.
    pub operators: BTreeMap<String, usize>,
    /// The operators that sofie cannot compile.
    pub unsupported: Vec<Unsupported>,
}

/// An operator that sofie cannot compile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unsupported {
    /// Its name, after its domain if that is not the default.
    pub name: String,
    /// The number of its nodes.
    pub count: usize,
    /// The name of the first.
    pub first: String,
}

impl Survey {
    /// Fails with all the operators that are not supported.
    pub(super) fn check(&self) -> Result<()> {
        let describe = |Unsupported { name, count, first }: &Unsupported| match count {
            1 => format!("{} (1 node, {first:?})", name.escape_debug()),
            _ => format!("{} ({count} nodes, first {first:?})", name.escape_debug()),
        };
        let list = self.unsupported.iter().map(describe).collect::<Vec<_>>().join(", ");
        let is_laid_out = |found: &Unsupported| LAYOUT_DOMAINS.iter().any(|domain| found.name.starts_with(domain));
        let help = if self.unsupported.iter().any(is_laid_out) {
            "ONNX Runtime has laid this model out for one processor: save the original again at a lower level of \
             optimisation, ORT_ENABLE_EXTENDED or below"
        } else {
            "supply an operator of your own with --custom-op or Generator::custom_op"
        };
        let error = |message| Err(Error::unsupported(message).with_help(help));
        match self.unsupported.len() {
            0 => Ok(()),
            1 => error(format!("1 operator is not supported: {list}")),
            count => error(format!("{count} operators are not supported: {list}")),
        }
    }
}

/// A model's functions, by domain, name and overload.
pub(super) struct Functions<'m>(HashMap<[&'m str; 3], &'m Function>);

impl<'m> Functions<'m> {
    pub fn of(model: &'m RModel) -> Self {
        Self(model.functions.iter().map(|f| ([ops::canonical(&f.domain), &f.name, &f.overload], f)).collect())
    }

    /// The function that a node calls. A standard operator wins over a function of its name, which only spells it out.
    pub fn called_by(&self, node: &'m Operator) -> Option<&'m Function> {
        let domain = ops::canonical(&node.domain);
        self.0
            .get(&[domain, &node.op_type, &node.overload])
            .copied()
            .filter(|_| !domain.is_empty() || ops::find(node).is_none())
    }
}

/// Counts the operators of `model`. Fails if it is past a limit, or if a function calls itself.
pub fn survey(model: &RModel, custom_ops: &[CustomOp]) -> Result<Survey> {
    let mut surveyor = Surveyor {
        functions: Functions::of(model),
        custom_ops,
        sizes: HashMap::new(),
        counts: BTreeMap::new(),
        firsts: BTreeMap::new(),
    };
    let (_, depth) = surveyor.visit(&model.graph.operators, 0)?;
    if depth > MOST_NESTING {
        return Err(too_deep());
    }
    let Surveyor { counts, firsts, .. } = surveyor;
    let unsupported =
        firsts.into_iter().map(|(name, first)| Unsupported { count: counts[&name], name, first }).collect();
    Ok(Survey { operators: counts, unsupported })
}

pub(super) fn too_deep() -> Error {
    Error::limit(format!("subgraphs and functions are nested too deep: the limit is {MOST_NESTING}"))
}

/// The nodes after inlining, and the depth.
type Size = (usize, usize);

struct Surveyor<'m> {
    functions: Functions<'m>,
    custom_ops: &'m [CustomOp],
    /// `None` while the function is being visited.
    sizes: HashMap<*const Function, Option<Size>>,
    counts: BTreeMap<String, usize>,
    firsts: BTreeMap<String, String>,
}

impl<'m> Surveyor<'m> {
    fn visit(&mut self, operators: &'m [Operator], nesting: usize) -> Result<Size> {
        if nesting > DEEPEST_VISIT {
            return Err(too_deep());
        }
        let (mut nodes, mut depth) = (operators.len(), 0);
        for node in operators {
            let mut inner: Vec<Size> =
                subgraphs(node).map(|graph| self.visit(&graph.operators, nesting + 1)).collect::<Result<_>>()?;
            match self.functions.called_by(node).filter(|_| !self.is_custom(node)) {
                Some(function) => inner.push(self.function(function, nesting + 1)?),
                None => self.count(node),
            }
            for size in inner {
                (nodes, depth) = (nodes + size.0, depth.max(size.1 + 1));
            }
            if nodes > MOST_NODES {
                return Err(Error::limit(format!(
                    "the model is too large: with its functions inlined it has more than the limit of {MOST_NODES} nodes"
                )));
            }
        }
        Ok((nodes, depth))
    }

    fn function(&mut self, function: &'m Function, nesting: usize) -> Result<Size> {
        if let Some(&size) = self.sizes.get(&std::ptr::from_ref(function)) {
            return size
                .ok_or_else(|| Error::invalid(format!("function {:?} is recursive: it calls itself", function.name)));
        }
        self.sizes.insert(function, None);
        let size = self.visit(&function.operators, nesting)?;
        self.sizes.insert(function, Some(size));
        Ok(size)
    }

    fn is_custom(&self, node: &Operator) -> bool {
        CustomOp::find(self.custom_ops, node).is_some()
    }

    fn count(&mut self, node: &Operator) {
        let name = match ops::canonical(&node.domain) {
            "" => node.op_type.clone(),
            domain => format!("{domain}.{}", node.op_type),
        };
        if ops::find(node).is_none() && !self.is_custom(node) {
            self.firsts.entry(name.clone()).or_insert_with(|| super::node_name(node).to_owned());
        }
        *self.counts.entry(name).or_default() += 1;
    }
}
