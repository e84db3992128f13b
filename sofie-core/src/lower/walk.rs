//! Walks graphs and functions, and hands each node to its operator.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::branch::{Choice, Lowered, Progress};
use super::order::SortedNodes;
use super::survey::{Functions, MOST_NESTING, MOST_NODES};
use super::{Item, Lowering, Settings, find_nan, label};
use crate::ir::builder::Builder;
use crate::{Attribute, CustomOp, Error, Function, Graph, Operator, RModel, Result, bail, ensure, ops};

pub(super) type Named<'m> = (&'m str, Item);
pub(super) type Names<'m> = HashMap<&'m str, Item>;

pub(super) struct Walker<'m> {
    pub builder: Builder,
    pub functions: Functions<'m>,
    pub custom_ops: &'m [CustomOp],
    pub finds_nan: bool,
    /// The nodes lowered so far. Branches and loops lower some more than once.
    pub work: usize,
    pub nesting: usize,
    /// How many branches the current node is being duplicated into.
    pub copies: usize,
    /// Whether [`Lowering::branch_on_rank`] may branch, and whether it has.
    pub branches_on_ranks: bool,
    pub has_branched_on_rank: bool,
}

/// What the nodes of the main graph or of one call of a function can see.
pub(super) struct Scope<'m> {
    /// The names of each graph around a node, the innermost last.
    pub frames: Vec<Names<'m>>,
    pub opsets: BTreeMap<&'m str, i64>,
    pub attributes: HashMap<&'m str, &'m Attribute>,
    /// The inputs of a function that its caller has left out.
    pub omitted: Vec<&'m str>,
    /// The calls that lead here, for the names of nodes.
    pub caller: String,
    /// The nodes of the innermost graph.
    pub operators: &'m [Operator],
}

impl<'m> Scope<'m> {
    pub fn new(opsets: impl IntoIterator<Item = (&'m str, i64)>) -> Self {
        let opsets = opsets.into_iter().map(|(domain, version)| (ops::canonical(domain), version)).collect();
        Self {
            frames: vec![Names::new()],
            opsets,
            attributes: HashMap::new(),
            omitted: Vec::new(),
            caller: String::new(),
            operators: &[],
        }
    }

    /// What an input stands for, or `None` if it is left out.
    pub fn input(&self, name: &str) -> Result<Option<Item>> {
        match self.frames.iter().rev().find_map(|names| names.get(name)) {
            None if name.is_empty() || self.omitted.contains(&name) => Ok(None),
            None => bail!("{name:?} is not defined: no input, initializer or node gives it"),
            found => Ok(found.cloned()),
        }
    }

    pub fn get(&self, name: &str) -> Result<Item> {
        self.input(name)?.ok_or_else(|| Error::invalid(format!("{name:?} is needed, but is left out")))
    }

    pub fn define(&mut self, name: &'m str, item: Item) -> Result<()> {
        let is_new = name.is_empty() || self.frames.last_mut().is_some_and(|names| names.insert(name, item).is_none());
        ensure!(is_new, "{name:?} is defined twice");
        Ok(())
    }

    /// The attribute itself or, for a reference, what the function's caller gave.
    pub fn resolve(&self, attribute: &'m Attribute) -> Option<&'m Attribute> {
        if let Attribute::Reference(name, _) = attribute {
            self.attributes.get(name.as_str()).copied()
        } else {
            Some(attribute)
        }
    }
}

impl<'m> Walker<'m> {
    pub fn new(model: &'m RModel, settings: &'m Settings) -> Self {
        let mut builder = Builder::default();
        builder.values.replaceable_weights = settings.replaceable_weights;
        Self {
            builder,
            functions: Functions::of(model),
            custom_ops: &settings.custom_ops,
            finds_nan: settings.find_nan,
            work: 0,
            nesting: 0,
            copies: 1,
            branches_on_ranks: true,
            has_branched_on_rank: false,
        }
    }

    /// Lowers a graph in a frame of its own, given what its inputs stand for, and gives its outputs.
    pub fn graph(
        &mut self,
        scope: &mut Scope<'m>,
        graph: &'m Graph,
        inputs: Vec<Named<'m>>,
    ) -> Result<Lowered<Vec<Item>>> {
        let origins = self.builder.origins.clone();
        scope.frames.push(Names::new());
        let outputs = self.graph_in_frame(scope, graph, inputs);
        scope.frames.pop();
        self.builder.origins = origins;
        outputs
    }

    fn graph_in_frame(
        &mut self,
        scope: &mut Scope<'m>,
        graph: &'m Graph,
        inputs: Vec<Named<'m>>,
    ) -> Result<Lowered<Vec<Item>>> {
        let fed: HashSet<&str> = inputs.iter().map(|&(name, _)| name).collect();
        for tensor in graph.initializers.iter().filter(|tensor| !fed.contains(tensor.name())) {
            let constant = self.builder.initialized(tensor);
            self.define(scope, tensor.name(), constant.into())?;
        }
        for (name, item) in inputs {
            self.define(scope, name, item)?;
        }
        self.body(scope, &graph.operators, &graph.outputs.iter().map(|output| output.name.as_str()).collect::<Vec<_>>())
    }

    fn body(
        &mut self,
        scope: &mut Scope<'m>,
        operators: &'m [Operator],
        outputs: &[&'m str],
    ) -> Result<Lowered<Vec<Item>>> {
        let outer = std::mem::replace(&mut scope.operators, operators);
        let results = SortedNodes::new(operators, outputs).and_then(|sorted| self.sorted_body(scope, sorted, outputs));
        scope.operators = outer;
        results
    }

    fn sorted_body(
        &mut self,
        scope: &mut Scope<'m>,
        mut sorted: SortedNodes<'m>,
        outputs: &[&'m str],
    ) -> Result<Lowered<Vec<Item>>> {
        if self.nesting > MOST_NESTING {
            return Err(super::survey::too_deep());
        }
        sorted.is_main_graph = self.nesting == 0;
        let mut next = Ok(Lowered::Merged(0));
        self.nesting += 1;
        while let Ok(Lowered::Merged(at)) = next
            && at < sorted.nodes.len()
        {
            next = self.node(scope, &sorted, at);
        }
        self.nesting -= 1;
        let results = |own: Names| {
            let result = |name: &&str| own.get(name).cloned().map_or_else(|| scope.get(name), Ok);
            outputs.iter().map(result).collect::<Result<Vec<_>>>().map_err(|error| error.within("an output"))
        };
        match next? {
            Lowered::Merged(_) => results(Names::new()).map(Lowered::Merged),
            Lowered::Diverged(branches, error) => Ok(Lowered::Diverged(branches.try_map(results)?, error)),
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.work > 2 * MOST_NODES
    }

    /// Lowers the node at `at`, and perhaps some after it.
    pub fn node(&mut self, scope: &mut Scope<'m>, sorted: &SortedNodes<'m>, at: usize) -> Result<Progress<'m>> {
        self.work += 1;
        if self.is_exhausted() {
            return Err(Error::limit(format!(
                "the model is too large: its branches and loops come to more than {MOST_NODES} nodes"
            )));
        }
        let node = sorted.nodes[at];
        let place = label(node);
        self.builder.origins = vec![format!("{place}{}", scope.caller).into()];
        let within = |error: Error| error.within(&place);
        let outputs = match self.functions.called_by(node).filter(|_| CustomOp::find(self.custom_ops, node).is_none()) {
            Some(function) => self.call(scope, node, function).map_err(within)?,
            None => match self.operator(scope, node).map_err(within)? {
                (_, Some(choice)) => return self.lower_choice(scope, sorted, at, choice),
                (items, None) => {
                    if self.finds_nan {
                        let inputs = node.inputs.iter().filter_map(|name| scope.input(name).transpose());
                        let inputs = inputs.collect::<Result<Vec<_>>>()?;
                        find_nan::add_warnings(&mut self.builder, node, &inputs, &items).map_err(within)?;
                    }
                    Lowered::Merged(items)
                }
            },
        };
        self.finish_node(scope, sorted, at, outputs)
    }

    fn operator(&mut self, scope: &mut Scope<'m>, node: &'m Operator) -> Result<(Vec<Item>, Option<Choice<'m>>)> {
        if let Some(custom) = CustomOp::find(self.custom_ops, node) {
            return Ok((Lowering::new(self, scope, node, 0)?.custom(custom)?.0, None));
        }
        let Some(entry) = ops::find(node) else { bail!("the operator is not supported") };
        let opset = ops::version(entry.domain, scope.opsets.get(entry.domain).copied())?;
        let mut lowering = Lowering::new(self, scope, node, opset)?;
        let items = (entry.lower)(&mut lowering)?;
        lowering.check_all_read()?;
        Ok((items.0, lowering.pending_choice))
    }

    fn call(&mut self, scope: &Scope<'m>, node: &'m Operator, function: &'m Function) -> Result<Lowered<Vec<Item>>> {
        let (given, taken) = (node.inputs.len(), function.inputs.len());
        ensure!(given <= taken, "it has {given} inputs, but the function takes {taken}");
        let own = function.opsets.iter().map(|(domain, &version)| (domain.as_str(), version));
        let mut inner = Scope::new(scope.opsets.clone().into_iter().chain(own));
        inner.caller = if scope.caller.is_empty() { format!(" in {}", label(node)) } else { scope.caller.clone() };
        let defaults =
            function.attributes.iter().filter_map(|(name, default)| Some((name.as_str(), default.as_ref()?)));
        let attributes =
            node.attributes.iter().filter_map(|(name, value)| Some((name.as_str(), scope.resolve(value)?)));
        inner.attributes = defaults.chain(attributes).collect();
        for (at, name) in function.inputs.iter().enumerate() {
            match scope.input(node.inputs.get(at).map_or("", String::as_str))? {
                Some(item) => inner.define(name, item)?,
                None => inner.omitted.push(name),
            }
        }
        self.body(&mut inner, &function.operators, &function.outputs.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn define_outputs(&mut self, scope: &mut Scope<'m>, node: &'m Operator, items: Vec<Item>) -> Result<()> {
        let wanted = node.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        ensure!(wanted <= items.len(), "it has {wanted} outputs, but gives only {}", items.len());
        node.outputs.iter().zip(items).try_for_each(|(name, item)| self.define(scope, name, item))
    }

    fn define(&mut self, scope: &mut Scope<'m>, name: &'m str, item: Item) -> Result<()> {
        if let Item::Tensor(tensor) = &item {
            Builder::check_limits(tensor.ty, &tensor.shape)?;
            self.builder.name(tensor, name);
        }
        scope.define(name, item)
    }
}

impl<'m> Lowering<'_, 'm> {
    /// Lowers the nodes of this node's own graph that lead to `output` once more, with other values for some names.
    pub fn recomputed(&mut self, output: &'m str, inputs: Vec<Named<'m>>) -> Result<Item> {
        let names: Vec<&str> = inputs.iter().map(|&(name, _)| name).collect();
        let (sorted, origins) = (SortedNodes::leading_to(self.scope.operators, output, &names)?, self.origins.clone());
        self.scope.frames.push(inputs.into_iter().collect());
        let results = self.walker.sorted_body(self.scope, sorted, &[output]);
        self.scope.frames.pop();
        self.origins = origins;
        Ok(results?.into_merged()?.remove(0))
    }

    /// Lowers a subgraph of this node into the current block, and gives its outputs.
    pub fn inline(&mut self, graph: &'m Graph, inputs: Vec<Item>) -> Result<Vec<Item>> {
        let names: Vec<&str> = graph.required_inputs().map(|input| input.name.as_str()).collect();
        ensure!(names.len() == inputs.len(), "the subgraph takes {} inputs, but gets {}", names.len(), inputs.len());
        self.walker.graph(self.scope, graph, names.into_iter().zip(inputs).collect())?.into_merged()
    }
}
