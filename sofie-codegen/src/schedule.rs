//! Flattens a program into steps that each write to memory, with the copies that outputs, branches and loops need.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use sofie_base::packing::Place;
use sofie_core::ir::code::{Access, Piece};
use sofie_core::ir::expr::Expr;
use sofie_core::ir::{Block, Call, Node, Primitive, Program, Tensor, ValueId, Values};
use sofie_core::{Dim, Error, Result};

type Origins = Vec<Arc<str>>;

/// All the steps of a model, and the order in which they run.
#[derive(Debug, Default)]
pub struct Schedule {
    /// In the order of the source, which has the second branch of an `If` after the first.
    pub steps: Vec<Step>,
    pub body: Vec<Action>,
    /// The steps of each loop. A loop comes before those inside it.
    pub loops: Vec<Range<usize>>,
    /// The values that the caller gives and gets.
    pub ports: Vec<(ValueId, Place)>,
}

#[derive(Debug)]
pub enum Action {
    Step(usize),
    /// Gives all these parameters their new values at once.
    Assign(Vec<(Dim, Dim)>),
    /// The step is a [`Work::Test`].
    If(usize, [Vec<Action>; 2]),
    While(usize, Vec<Action>),
}

#[derive(Debug)]
pub struct Step {
    pub work: Work,
    pub reads: Vec<Tensor>,
    pub writes: Vec<Target>,
    pub origins: Origins,
}

/// A view that a step writes, and how many elements its value has then.
#[derive(Debug)]
pub struct Target {
    pub tensor: Tensor,
    pub len: Dim,
}

#[derive(Debug)]
pub enum Work {
    Copy,
    Map(Expr),
    Call(Box<Call>),
    Sizes(Vec<Dim>),
    Bind(Vec<Dim>),
    Check {
        condition: Dim,
        message: String,
        facts: Vec<Dim>,
    },
    Test(Dim),
    /// What is left of a step that has been saved.
    Nothing,
}

impl Schedule {
    /// Takes the body out of `program`, whose kernels have been selected.
    pub fn of(program: &mut Program) -> Result<Self> {
        let Block { nodes, results, .. } = std::mem::take(&mut program.body);
        let mut scheduler = Scheduler { values: &mut program.values, schedule: Self::default(), actions: Vec::new() };
        nodes.into_iter().try_for_each(|node| scheduler.node(node))?;
        let mut ports = Vec::new();
        for (input, port) in program.inputs.iter().enumerate() {
            ports.extend(port.parts.iter().map(|x| x.value).zip([Place::Input(input), Place::InputTable(input)]));
        }
        // Every output is copied to its place. The plan saves the copy where it can put the source there.
        let mut results = results.into_iter();
        for (output, port) in program.outputs.iter().enumerate() {
            let places = [Place::Output(output), Place::OutputTable(output)];
            for (place, x) in places.into_iter().take(port.parts.len()).zip(&mut results) {
                let y = scheduler.values.add(x.ty, &x.shape, None);
                scheduler.values[y.value].name = Some(port.name.as_str().into());
                ports.push((y.value, place));
                scheduler.replace(y.value, x, &vec![format!("output {:?}", port.name).into()]);
            }
        }
        Ok(Self { body: scheduler.actions, ports, ..scheduler.schedule })
    }
}

struct Scheduler<'a> {
    values: &'a mut Values,
    schedule: Schedule,
    /// Those of the block that is being scheduled.
    actions: Vec<Action>,
}

impl Scheduler<'_> {
    fn add(&mut self, work: Work, reads: Vec<Tensor>, writes: Vec<Target>, origins: &Origins) -> usize {
        self.schedule.steps.push(Step { work, reads, writes, origins: origins.clone() });
        self.schedule.steps.len() - 1
    }

    fn run(&mut self, work: Work, reads: Vec<Tensor>, outputs: Vec<Tensor>, origins: &Origins) {
        let writes =
            outputs.into_iter().map(|tensor| Target { len: self.values[tensor.value].len.clone(), tensor }).collect();
        let step = self.add(work, reads, writes, origins);
        self.actions.push(Action::Step(step));
    }

    fn copy(&mut self, x: Tensor, tensor: Tensor, len: Dim, origins: &Origins) {
        let step = self.add(Work::Copy, vec![x], vec![Target { tensor, len }], origins);
        self.actions.push(Action::Step(step));
    }

    /// Makes `value` hold the elements of `x` in row-major order, however many it had.
    fn replace(&mut self, value: ValueId, x: Tensor, origins: &Origins) {
        let (y, len) = (Tensor::dense(value, x.ty, &x.shape), x.count());
        self.copy(x, y, len, origins);
    }

    fn node(&mut self, Node { primitive, inputs, outputs, origins }: Node) -> Result<()> {
        let origins = &origins;
        match primitive {
            Primitive::Map(expr) if expr.is_identity() => self.run(Work::Copy, inputs, outputs, origins),
            Primitive::Map(expr) => self.run(Work::Map(expr), inputs, outputs, origins),
            Primitive::Concat(axis) => self.concat(inputs, axis, &outputs[0], Dim::ZERO, origins),
            Primitive::Call(call) => self.call(call, inputs, outputs, origins),
            Primitive::Sizes(dims) => self.run(Work::Sizes(dims), inputs, outputs, origins),
            Primitive::Bind(dims) => self.run(Work::Bind(dims), inputs, outputs, origins),
            Primitive::Check { condition, message, facts } => {
                self.run(Work::Check { condition, message, facts }, inputs, outputs, origins);
            }
            Primitive::If(condition, blocks) => {
                let (test, [yes, no]) = (self.add(Work::Test(condition), vec![], vec![], origins), *blocks);
                let branches = [self.block(yes, &outputs, origins)?, self.block(no, &outputs, origins)?];
                self.actions.push(Action::If(test, branches));
            }
            Primitive::Loop(condition, blocks) => {
                let [start, body] = *blocks;
                let start = self.block(start, &outputs, origins)?;
                self.actions.extend(start);
                let (test, at) = (self.add(Work::Test(condition), vec![], vec![], origins), self.schedule.loops.len());
                self.schedule.loops.push(test..test);
                let body = self.block(body, &outputs, origins)?;
                self.schedule.loops[at].end = self.schedule.steps.len();
                self.actions.push(Action::While(test, body));
            }
            other => {
                let error = Error::unsupported(format!("no kernel computes {other:?}"));
                return Err(error.within(origins.first().map_or("the model", |origin| origin)));
            }
        }
        Ok(())
    }

    /// Copies `parts` into `y` along `axis`, from `start` on.
    fn concat(&mut self, parts: Vec<Tensor>, axis: usize, y: &Tensor, mut start: Dim, origins: &Origins) {
        for part in parts {
            let target = y.sliced(axis, &start, &part.shape[axis]);
            start = start + &part.shape[axis];
            self.copy(part, target, y.count(), origins);
        }
    }

    /// An output that starts with an input's elements gets them by a step of its own, which the plan may save.
    fn call(&mut self, mut call: Box<Call>, inputs: Vec<Tensor>, outputs: Vec<Tensor>, origins: &Origins) {
        let (reuses, mut reads) = (call.reuses(), Vec::new());
        for (input, (x, access)) in inputs.into_iter().zip(call.accesses()).enumerate() {
            match reuses.iter().find(|(reused, _)| *reused == input && access == Access::Initial) {
                Some(&(_, output)) => self.run(Work::Copy, vec![x], vec![outputs[output].clone()], origins),
                None => reads.push(x),
            }
        }
        call.pieces.retain(|piece| *piece != Piece::Input(Access::Initial));
        self.run(Work::Call(call), reads, outputs, origins);
    }

    /// The actions of a block whose results replace `variables`.
    fn block(&mut self, block: Block, variables: &[Tensor], origins: &Origins) -> Result<Vec<Action>> {
        let outer = std::mem::take(&mut self.actions);
        let appends = self.appends(&block, variables);
        let Block { nodes, results, yields } = block;
        let mut growths = Vec::new();
        for (at, node) in nodes.into_iter().enumerate() {
            if appends.contains(&at) { growths.push(node) } else { self.node(node)? }
        }
        let grown: HashSet<ValueId> = growths.iter().map(|node| node.inputs[0].value).collect();
        let is_variable: HashSet<ValueId> = variables.iter().map(|y| y.value).collect();
        // All variables change at once, so one that is the source of another is saved first.
        let mut moves = Vec::new();
        for (y, mut x) in variables.iter().zip(results).filter(|(y, x)| *y != x && !grown.contains(&y.value)) {
            if is_variable.contains(&x.value) {
                let saved = self.values.add(x.ty, &x.shape, None);
                self.replace(saved.value, std::mem::replace(&mut x, saved), origins);
            }
            moves.push((y.value, x));
        }
        for Node { mut inputs, outputs, origins, .. } in growths {
            let old = inputs.remove(0);
            let new = Tensor { value: old.value, ..outputs[0].clone() };
            self.concat(inputs, 0, &new, old.shape[0].clone(), &origins);
        }
        moves.into_iter().for_each(|(value, x)| self.replace(value, x, origins));
        self.actions.extend((!yields.is_empty()).then_some(Action::Assign(yields)));
        Ok(std::mem::replace(&mut self.actions, outer))
    }

    /// The nodes that only add to the end of a variable. They do so in place, or a loop would take quadratic time.
    fn appends(&self, block: &Block, variables: &[Tensor]) -> HashSet<usize> {
        let mut reads = std::collections::HashMap::<ValueId, usize>::new();
        block.visit_reads(&mut |x| *reads.entry(x.value).or_default() += 1);
        let is_all = |x: &Tensor| x.is_dense() && self.values.is_whole(x);
        let is_append = |node: &Node| {
            let (Primitive::Concat(0), [old, rest @ ..], [new]) =
                (&node.primitive, &node.inputs[..], &node.outputs[..])
            else {
                return false;
            };
            let replaces = |(y, x): (&Tensor, &Tensor)| y.value == old.value && x.value == new.value && is_all(x);
            is_all(old)
                && is_all(new)
                && reads.get(&new.value) == Some(&1)
                && rest.iter().all(|part| part.value != old.value)
                && variables.iter().zip(&block.results).any(replaces)
        };
        (0..block.nodes.len()).filter(|&at| is_append(&block.nodes[at])).collect()
    }
}
