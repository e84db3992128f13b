//! Writes the functions that run a schedule: one for each distinct step, and `forward`, which calls them in order.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use sofie_base::ElementType;
use sofie_core::ir::expr::Expr;
use sofie_core::ir::{Call, ValueId, Values};
use sofie_core::{Dim, Result};

use super::format::comment;
use super::names::Namer;
use super::sizes::Sizes;
use super::{arguments, step};
use crate::plan::Plan;
use crate::schedule::{Action, Schedule, Step, Work};
use crate::{Options, StepSummary};

/// The most statements in a function. The time that rustc takes grows faster than that number.
const MOST_STATEMENTS: usize = 64;

/// What has been written so far.
pub struct Emitter<'p> {
    pub values: &'p Values,
    pub options: &'p Options,
    schedule: &'p Schedule,
    plan: &'p Plan,
    /// The values whose offsets are arguments.
    pub divided: HashSet<ValueId>,
    pub sizes: Sizes,
    function_names: Namer,
    /// The name of each step function, by its body.
    pub functions: IndexMap<String, String>,
    /// The functions that `forward` is cut into.
    pub parts: Vec<String>,
    pub lanes: IndexMap<Expr, String>,
    /// The name of the constant for each value's place.
    pub places: IndexMap<ValueId, String>,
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
            divided: arguments::divided_values(schedule),
            sizes: Sizes::new(Namer::without(&["graph", "weights", "inputs", "outputs", "s", "t"])),
            function_names: Namer::without(&["forward", "view", "f", "cx", "m", "row", "strides", "y", "i"]),
            functions: IndexMap::new(),
            parts: Vec::new(),
            lanes: IndexMap::new(),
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

    pub fn uses_call(&mut self, call: &Call) {
        self.features.extend(call.feature);
        self.scratch_bytes = self.scratch_bytes.max(call.scratch.to_usize().unwrap_or(0).next_multiple_of(64));
        self.has_varying_scratch |= call.scratch.fixed().is_none();
    }

    /// The name of the type that applies `expr` to vectors.
    pub fn lanes(&mut self, expr: &Expr) -> String {
        let name = format!("Formula{}", self.lanes.len() + 1);
        self.lanes.entry(expr.clone()).or_insert(name).clone()
    }

    /// The body of `forward`, which ends by storing `extents` in slots of their own.
    pub fn forward(&mut self, extents: &[Dim]) -> Result<String> {
        let mut statements = self.statements(&self.schedule.body)?;
        for dim in extents {
            self.sizes.derive(dim, &mut statements)?;
            if dim.formula().is_none() {
                statements.push(format!("m.set({}, {});", self.sizes.slot(dim), self.sizes.int(dim)?));
            }
        }
        Ok(self.joined(statements))
    }

    /// The statements as one text, with long runs of them moved into functions.
    fn joined(&mut self, mut statements: Vec<String>) -> String {
        while statements.len() > MOST_STATEMENTS {
            let part = |chunk: &[String]| {
                let name = self.function_names.name(&format!("part_{}", self.parts.len() + 1), "part");
                self.parts.push(format!(
                    "#[inline(never)] fn {name}(m: &mut Machine) -> Result<(), Stop> {{ {} Ok(()) }}",
                    chunk.concat()
                ));
                format!("{name}(m)?;")
            };
            statements = statements.chunks(MOST_STATEMENTS).map(part).collect();
        }
        statements.concat()
    }

    fn statements(&mut self, actions: &[Action]) -> Result<Vec<String>> {
        let mut statements = Vec::new();
        for action in actions {
            match action {
                &Action::Step(at) => {
                    let origins = &self.schedule.steps[at].origins;
                    let within =
                        |error: sofie_core::Error| error.within(origins.first().map_or("the model", |origin| origin));
                    self.step(at, &mut statements).map_err(within)?;
                }
                Action::Assign(yields) => {
                    let mut pairs = Vec::new();
                    for (param, value) in yields {
                        pairs.push(format!("({}, {})", self.sizes.slot(param), self.int(value, &mut statements)?));
                    }
                    statements.push(format!("m.assign([{}]);", pairs.join(", ")));
                }
                Action::If(at, [yes, no]) => {
                    let (heading, test) = self.test(*at, &mut statements)?;
                    let (yes, no) = (self.block(yes)?, self.block(no)?);
                    statements.push(format!("{heading} if {test} {{ {yes} }} else {{ {no} }}"));
                }
                // A loop's condition is a parameter, so there is nothing to derive again on each turn.
                Action::While(at, body) => {
                    let (heading, test) = self.test(*at, &mut statements)?;
                    statements.push(format!("{heading} while {test} {{ {} }}", self.block(body)?));
                }
            }
        }
        Ok(statements)
    }

    fn block(&mut self, actions: &[Action]) -> Result<String> {
        let mark = self.sizes.enter();
        let statements = self.statements(actions)?;
        self.sizes.leave(mark);
        Ok(self.joined(statements))
    }

    /// An `Int` in `forward`, after the statements that it needs.
    fn int(&mut self, dim: &Dim, statements: &mut Vec<String>) -> Result<String> {
        self.sizes.derive(dim, statements)?;
        self.sizes.int(dim)
    }

    /// Counts a step among those that run. Gives its comment and its number.
    fn number(&mut self, at: usize, kernel: &str, flops: Dim) -> (String, usize) {
        let Step { writes, origins, .. } = &self.schedule.steps[at];
        let outputs: Vec<String> = writes.iter().map(|target| target.tensor.to_string()).collect();
        let nodes: Vec<String> = origins.iter().map(Arc::to_string).collect();
        let mut lines = nodes.clone();
        if let Some(last) = lines.last_mut().filter(|_| !outputs.is_empty()) {
            *last += &format!(" -> {}", outputs.join(", "));
        }
        self.steps.push((at, StepSummary { kernel: kernel.into(), nodes, outputs, flops, sources: Vec::new() }));
        (lines.iter().map(|line| comment(line)).collect(), self.steps.len() - 1)
    }

    fn test(&mut self, at: usize, statements: &mut Vec<String>) -> Result<(String, String)> {
        let Work::Test(condition) = &self.schedule.steps[at].work else { unreachable!("control starts with a test") };
        let (condition, (heading, number)) = (self.int(condition, statements)?, self.number(at, "test", Dim::ZERO));
        Ok((heading, format!("m.holds({number}, {condition})?")))
    }

    fn step(&mut self, at: usize, statements: &mut Vec<String>) -> Result<()> {
        let (step, reused) = (&self.schedule.steps[at], self.plan.reused.get(&at).copied());
        let statement = match &step.work {
            Work::Nothing => return Ok(()),
            Work::Copy if reused.is_some() => return Ok(()),
            Work::Check { condition, message, facts } => {
                let facts: Vec<String> = facts.iter().map(|fact| self.int(fact, statements)).collect::<Result<_>>()?;
                let (condition, (heading, number)) =
                    (self.int(condition, statements)?, self.number(at, "check", Dim::ZERO));
                format!("{heading} m.check({number}, {condition}, {message:?}, &[{}])?;", facts.join(", "))
            }
            _ => {
                let step::Function { kernel, body, operands, sizes, arguments, flops } =
                    step::function(self, step, reused)?;
                sizes.iter().try_for_each(|dim| self.sizes.derive(dim, statements))?;
                for (parameter, size) in arguments.into_pairs() {
                    let size = self.int(&size, statements)?;
                    statements.push(format!("m.set({}, {size});", self.sizes.slot(&parameter)));
                }
                let function = self.functions.entry(body);
                let name = function.or_insert_with(|| self.function_names.name(&kernel, "step")).clone();
                let places: Vec<String> = operands.iter().map(|&value| self.place(value)).collect();
                let (heading, number) = self.number(at, &kernel, flops);
                let places = places.join(", ");
                if self.options.profile {
                    let label = format!("{kernel} {}", self.steps[number].1.outputs.join(", "));
                    format!(
                        "{heading} m.timed({number}, {:?}, {name}, &[{places}])?;",
                        label.replace(char::is_control, " ")
                    )
                } else {
                    format!("{heading} m.step({number}, {name}, &[{places}])?;")
                }
            }
        };
        statements.push(statement);
        Ok(())
    }

    fn place(&mut self, value: ValueId) -> String {
        let name = self.values[value].name.as_deref().unwrap_or("");
        self.places.entry(value).or_insert_with(|| self.sizes.namer.constant(name, "tensor")).clone()
    }
}
