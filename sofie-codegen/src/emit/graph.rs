//! Writes the functions that run a schedule: one for each distinct step, and `forward`, which calls them in order.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};
use sofie_base::ElementType;
use sofie_core::ir::expr::Expr;
use sofie_core::ir::{Check, ValueId, Values};
use sofie_core::{Dim, Error, Precision, Result};

use super::format::comment;
use super::names::Namer;
use super::sizes::Sizes;
use super::tokens::{array, ident, number};
use super::{arguments, step};
use crate::cpu::region::StageKind;
use crate::plan::Plan;
use crate::schedule::{Action, Schedule, Step, Work};
use crate::{Options, StepSummary};

/// The most statements in a function. The time that rustc takes grows faster than that number.
const MOST_STATEMENTS: usize = 64;

/// What has been written so far.
pub struct Emitter<'p> {
    pub values: &'p Values,
    pub options: &'p Options,
    pub schedule: &'p Schedule,
    pub plan: &'p Plan,
    /// The values whose offsets are arguments.
    pub divided: HashSet<ValueId>,
    pub sizes: Sizes,
    function_names: Namer,
    /// The name of each step function, by the text of its body.
    by_body: HashMap<String, Ident>,
    pub functions: Vec<TokenStream>,
    /// The functions that `forward` is cut into.
    pub parts: Vec<TokenStream>,
    /// The name of the type for each formula.
    pub formulas: IndexMap<(StageKind, Expr), Ident>,
    /// The name of the constant for each value's place.
    pub places: IndexMap<ValueId, Ident>,
    /// The steps that run, each with its position in the schedule.
    pub steps: Vec<(usize, StepSummary)>,
    pub features: BTreeSet<&'static str>,
    pub scratch_bytes: usize,
    pub has_varying_scratch: bool,
}

impl<'p> Emitter<'p> {
    pub fn new(values: &'p Values, schedule: &'p Schedule, plan: &'p Plan, options: &'p Options) -> Self {
        Self {
            values,
            options,
            schedule,
            plan,
            divided: arguments::divided_values(schedule, plan),
            sizes: Sizes::new(Namer::without(&["graph", "weights", "inputs", "outputs", "state", "s", "t"])),
            function_names: Namer::without(&["forward", "view", "f", "cx", "m", "row", "strides", "y", "i"]),
            by_body: HashMap::new(),
            functions: Vec::new(),
            parts: Vec::new(),
            formulas: IndexMap::new(),
            places: IndexMap::new(),
            steps: Vec::new(),
            features: BTreeSet::from_iter(options.profile.then_some("profile")),
            scratch_bytes: 0,
            has_varying_scratch: false,
        }
    }

    pub fn uses_type(&mut self, ty: ElementType) {
        self.features.extend(match ty {
            ElementType::F16 | ElementType::Bf16 => Some("half"),
            ElementType::String => Some("strings"),
            _ => None,
        });
    }

    /// Notes what a kernel needs of the runtime.
    pub fn reserve(&mut self, feature: Option<&'static str>, scratch_bytes: &Dim) {
        self.features.extend(feature);
        self.scratch_bytes = self.scratch_bytes.max(scratch_bytes.most().unwrap_or(0).next_multiple_of(64));
        self.has_varying_scratch |= scratch_bytes.most().is_none();
    }

    /// The name of the type that applies `expr` to vectors or to single elements.
    pub fn formula(&mut self, kind: StageKind, expr: &Expr) -> Ident {
        let name = format_ident!("Formula{}", self.formulas.len() + 1);
        self.formulas.entry((kind, expr.clone())).or_insert(name).clone()
    }

    /// The function `forward`, which ends by storing `extents` in slots of their own.
    pub fn forward(&mut self, extents: &[Dim]) -> Result<TokenStream> {
        let mut statements = self.statements(&self.schedule.body)?;
        for dim in extents {
            let int = self.int(dim, &mut statements)?;
            if dim.formula().is_none() {
                statements.push(self.sizes.set(dim, &int));
            }
        }
        let body = self.joined(statements);
        Ok(quote!(fn forward(m: &mut Machine) -> Result<(), Stop> { #body Ok(()) }))
    }

    /// The statements in a row, with long runs of them moved into functions.
    fn joined(&mut self, mut statements: Vec<TokenStream>) -> TokenStream {
        while statements.len() > MOST_STATEMENTS {
            let part = |run: &[TokenStream]| {
                let name = ident(&self.function_names.name(&format!("part_{}", self.parts.len() + 1), "part"));
                self.parts
                    .push(quote!(#[inline(never)] fn #name(m: &mut Machine) -> Result<(), Stop> { #(#run)* Ok(()) }));
                quote!(#name(m)?;)
            };
            statements = statements.chunks(MOST_STATEMENTS).map(part).collect();
        }
        statements.into_iter().collect()
    }

    fn statements(&mut self, actions: &[Action]) -> Result<Vec<TokenStream>> {
        let mut statements = Vec::new();
        for action in actions {
            match action {
                &Action::Step(at) => {
                    let origins = &self.schedule.steps[at].origins;
                    let within = |error: Error| error.within(origins.first().map_or("the model", |origin| origin));
                    self.step(at, &mut statements).map_err(within)?;
                }
                Action::Assign(yields) => {
                    let mut pairs = Vec::new();
                    for (parameter, value) in yields {
                        let (slot, value) = (self.sizes.slot(parameter), self.int(value, &mut statements)?);
                        pairs.push(quote!((#slot, #value)));
                    }
                    statements.push(quote!(m.assign([#(#pairs),*]);));
                }
                Action::If(at, [then, otherwise]) => {
                    let (heading, test) = self.test(*at, &mut statements)?;
                    let (then, otherwise) = (self.block(then)?, self.block(otherwise)?);
                    statements.push(quote!(#heading if #test { #then } else { #otherwise }));
                }
                // A loop's condition is a parameter, so there is nothing to derive again in each iteration.
                Action::While(at, body) => {
                    let (heading, test) = self.test(*at, &mut statements)?;
                    let body = self.block(body)?;
                    statements.push(quote!(#heading while #test { #body }));
                }
            }
        }
        Ok(statements)
    }

    fn block(&mut self, actions: &[Action]) -> Result<TokenStream> {
        let mark = self.sizes.enter();
        let statements = self.statements(actions)?;
        self.sizes.leave(mark);
        Ok(self.joined(statements))
    }

    /// An `Int` in `forward`, after the statements that it needs.
    fn int(&mut self, dim: &Dim, statements: &mut Vec<TokenStream>) -> Result<TokenStream> {
        self.sizes.derive(dim, statements)?;
        self.sizes.int(dim)
    }

    /// Counts a step among those that run. Gives its comment and its number.
    fn count_step(&mut self, at: usize, label: &str, flops: Dim) -> (TokenStream, Literal) {
        let Step { writes, origins, work, .. } = &self.schedule.steps[at];
        let precision =
            match if let Work::Kernel(kernel) = work { kernel.properties().precision() } else { Precision::Full } {
                Precision::Bf16 => "bf16".to_owned(),
                Precision::Int8 => "int8".to_owned(),
                _ => writes.first().map(|write| write.tensor.ty.to_string()).unwrap_or_default(),
            };
        let outputs: Vec<String> = writes.iter().map(|write| write.tensor.to_string()).collect();
        let nodes: Vec<String> = origins.iter().map(Arc::to_string).collect();
        let mut lines = nodes.clone();
        if let Some(last) = lines.last_mut().filter(|_| !outputs.is_empty()) {
            *last += &format!(" -> {}", outputs.join(", "));
        }
        self.steps
            .push((at, StepSummary { kernel: label.into(), precision, nodes, outputs, flops, sources: Vec::new() }));
        (lines.iter().map(|line| comment(line)).collect(), number(self.steps.len() - 1))
    }

    fn test(&mut self, at: usize, statements: &mut Vec<TokenStream>) -> Result<(TokenStream, TokenStream)> {
        let Work::Test(condition) = &self.schedule.steps[at].work else { unreachable!("control starts with a test") };
        let condition = self.int(condition, statements)?;
        let (heading, step) = self.count_step(at, "test", Dim::ZERO);
        Ok((heading, quote!(m.holds(#step, #condition)?)))
    }

    fn step(&mut self, at: usize, statements: &mut Vec<TokenStream>) -> Result<()> {
        let (step, reused) = (&self.schedule.steps[at], self.plan.reused.get(&at).copied());
        let statement = match &step.work {
            Work::Copy(_) if reused.is_some() => return Ok(()),
            Work::Check(Check { condition, message, facts, is_warning }) => {
                let facts: Vec<TokenStream> =
                    facts.iter().map(|fact| self.int(fact, statements)).collect::<Result<_>>()?;
                let condition = self.int(condition, statements)?;
                let (heading, step) = self.count_step(at, "check", Dim::ZERO);
                let method = if *is_warning { quote!(warn) } else { quote!(check) };
                quote!(#heading m.#method(#step, #condition, #message, &[#(#facts),*])?;)
            }
            _ => {
                let function = step::function(self, step, reused)?;
                self.call(at, function, statements)?
            }
        };
        statements.push(statement);
        Ok(())
    }

    /// The statement that calls a step's function, after those that set its sizes.
    fn call(&mut self, at: usize, function: step::Function, statements: &mut Vec<TokenStream>) -> Result<TokenStream> {
        let step::Function { label, body, operands, sizes, arguments, flops } = function;
        sizes.iter().try_for_each(|dim| self.sizes.derive(dim, statements))?;
        for (parameter, size) in arguments.into_pairs() {
            let size = self.int(&size, statements)?;
            statements.push(self.sizes.set(&parameter, &size));
        }
        let define = || {
            let name = ident(&self.function_names.name(&label, "step"));
            self.functions.push(quote!(fn #name(f: &mut Frame, cx: &mut Context) -> Result<(), Fault> { #body }));
            name
        };
        let name = self.by_body.entry(body.to_string()).or_insert_with(define).clone();
        let places = array(operands.iter().map(|&value| self.place(value)));
        let (heading, step) = self.count_step(at, &label, flops);
        if !self.options.profile {
            return Ok(quote!(#heading m.step(#step, #name, &#places)?;));
        }
        let outputs = self.steps[self.steps.len() - 1].1.outputs.join(", ");
        let label = format!("{label} {outputs}").replace(char::is_control, " ");
        Ok(quote!(#heading m.timed(#step, #label, #name, &#places)?;))
    }

    fn place(&mut self, value: ValueId) -> Ident {
        let name = self.values[value].name.as_deref().unwrap_or("");
        self.places.entry(value).or_insert_with(|| ident(&self.sizes.namer.constant(name, "tensor"))).clone()
    }
}
