//! Flattens a program into steps that each write to memory, with the copies that outputs, branches and loops need.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use sofie_base::packing::Place;
use sofie_core::Dim;
use sofie_core::ir::fields::Operation;
use sofie_core::ir::{Bind, Block, Check, Concat, Node, Primitive, Program, Tensor, ValueId, Values};

use crate::cpu::kernels::Kernel;
use crate::state::{StateUpdate, Updates};

type Origins = Vec<Arc<str>>;

/// All the steps of a model, and the order in which they run.
#[derive(Debug, Default)]
pub struct Schedule {
    /// In the order of the source, which has the second branch of an `If` after the first.
    pub steps: Vec<Step>,
    pub body: Vec<Action>,
    /// The steps of each loop. A loop comes before those inside it.
    pub loops: Vec<Range<usize>>,
    /// The values that the caller gives, and those that it gets.
    pub inputs: Vec<(ValueId, Place)>,
    pub outputs: Vec<(ValueId, Place)>,
    pub states: Vec<StateUpdate>,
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
    pub writes: Vec<Write>,
    pub origins: Origins,
}

/// A view that a step writes, and how many elements its value has then.
#[derive(Debug)]
pub struct Write {
    pub tensor: Tensor,
    pub len: Dim,
}

#[derive(Debug)]
pub enum Work {
    Copy(Tensor),
    Kernel(Kernel),
    Sizes(Vec<Dim>),
    Bind(Bind),
    Check(Check),
    Test(Dim),
}

impl Work {
    /// The operands whose memory the first output may take, if nothing reads them later.
    pub fn in_place(&self) -> Vec<&Tensor> {
        match self {
            Self::Copy(x) => vec![x],
            Self::Kernel(kernel) => kernel.properties().in_place(),
            _ => Vec::new(),
        }
    }
}

impl Step {
    pub fn reads(&self) -> Vec<&Tensor> {
        match &self.work {
            Work::Copy(x) | Work::Bind(Bind { x, .. }) => vec![x],
            Work::Kernel(kernel) => {
                // The step before has copied this one to the output.
                let initial = kernel.properties().initial();
                kernel
                    .operands()
                    .into_iter()
                    .filter(|&x| initial.is_none_or(|initial| !std::ptr::eq(x, initial)))
                    .collect()
            }
            Work::Sizes(_) | Work::Check(_) | Work::Test(_) => Vec::new(),
        }
    }

    /// All that it reads and writes.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.reads().into_iter().chain(self.writes.iter().map(|write| &write.tensor))
    }
}

impl Schedule {
    /// Takes the body out of `program`, whose kernels have been selected.
    pub fn of(program: &mut Program) -> Self {
        let (body, values) = (std::mem::take(&mut program.body), &mut program.values);
        let (inputs, currents) = program.inputs.split_at(program.inputs.len() - program.states.len());
        let (updates, nexts) = (Updates::new(&body), &body.results[body.results.len() - currents.len()..]);
        let pairs = currents.iter().zip(nexts).enumerate();
        let states: Vec<_> = pairs.map(|(at, (port, next))| updates.of(values, at, &port.parts[0], next)).collect();
        let in_place = states.iter().flat_map(|state| &state.written).map(|&(value, _)| value).collect();
        let Block { nodes, results, .. } = body;
        let mut scheduler = Scheduler { values, schedule: Self::default(), actions: Vec::new(), in_place };
        nodes.into_iter().for_each(|node| scheduler.node(node));
        for (input, port) in inputs.iter().enumerate() {
            let places = [Place::Input(input), Place::InputTable(input)];
            scheduler.schedule.inputs.extend(port.parts.iter().map(|x| x.value).zip(places));
        }
        // Every output is copied to its place. The plan saves the copy where it can put the source there.
        let mut results = results.into_iter();
        for (output, port) in program.outputs[..program.outputs.len() - states.len()].iter().enumerate() {
            let places = [Place::Output(output), Place::OutputTable(output)];
            for (place, x) in places.into_iter().take(port.parts.len()).zip(&mut results) {
                let y = scheduler.values.add(x.ty, &x.shape, None);
                scheduler.values[y.value].name = Some(port.name.as_str().into());
                scheduler.schedule.outputs.push((y.value, place));
                scheduler.replace(y.value, x, &vec![format!("output {:?}", port.name).into()]);
            }
        }
        for (port, state) in currents.iter().zip(&states) {
            if let Some([next, y]) = state.copy.clone() {
                scheduler.run(Work::Copy(next), vec![y], &vec![format!("state {:?}", port.name).into()]);
            }
        }
        Self { body: scheduler.actions, states, ..scheduler.schedule }
    }

    /// A number for each step. Between two steps with the same number no parameter gets a value, and no branch or loop
    /// starts or ends.
    pub fn basic_blocks(&self) -> Vec<usize> {
        let mut numbers = vec![0; self.steps.len()];
        self.number_blocks(&self.body, &mut 0, &mut numbers);
        numbers
    }

    fn number_blocks(&self, actions: &[Action], current: &mut usize, numbers: &mut [usize]) {
        *current += 1;
        for action in actions {
            match action {
                &Action::Step(at) if !matches!(self.steps[at].work, Work::Bind(_)) => numbers[at] = *current,
                Action::Step(_) | Action::Assign(_) => *current += 1,
                Action::If(_, branches) => {
                    branches.iter().for_each(|branch| self.number_blocks(branch, current, numbers))
                }
                Action::While(_, body) => self.number_blocks(body, current, numbers),
            }
        }
        *current += 1;
    }
}

struct Scheduler<'a> {
    values: &'a mut Values,
    schedule: Schedule,
    /// Those of the block that is being scheduled.
    actions: Vec<Action>,
    /// The values that are written in the memory of a state, which already has their first operand.
    in_place: HashSet<ValueId>,
}

impl Scheduler<'_> {
    fn add(&mut self, work: Work, writes: Vec<Write>, origins: &Origins) -> usize {
        self.schedule.steps.push(Step { work, writes, origins: origins.clone() });
        self.schedule.steps.len() - 1
    }

    fn run(&mut self, work: Work, outputs: Vec<Tensor>, origins: &Origins) {
        let writes =
            outputs.into_iter().map(|tensor| Write { len: self.values[tensor.value].len.clone(), tensor }).collect();
        let step = self.add(work, writes, origins);
        self.actions.push(Action::Step(step));
    }

    fn copy(&mut self, x: Tensor, tensor: Tensor, len: Dim, origins: &Origins) {
        let step = self.add(Work::Copy(x), vec![Write { tensor, len }], origins);
        self.actions.push(Action::Step(step));
    }

    /// Makes `value` hold the elements of `x` in row-major order, however many it had.
    fn replace(&mut self, value: ValueId, x: Tensor, origins: &Origins) {
        let (y, len) = (Tensor::dense(value, x.ty, &x.shape), x.count());
        self.copy(x, y, len, origins);
    }

    fn node(&mut self, node: Node) {
        let kernel = node.get::<Kernel>().cloned();
        let (outputs, origins) = (node.outputs, &node.origins);
        let is_in_place = outputs.first().is_some_and(|y| self.in_place.contains(&y.value));
        if let Some(kernel) = kernel {
            // This copy is a step of its own, so that the plan can save it.
            if let Some(initial) =
                kernel.properties().initial().filter(|&initial| *initial != outputs[0] && !is_in_place)
            {
                self.run(Work::Copy(initial.clone()), outputs[..1].to_vec(), origins);
            }
            return self.run(Work::Kernel(kernel), outputs, origins);
        }
        match node.primitive {
            Primitive::Map(mut map) if map.expr.is_identity() => {
                self.run(Work::Copy(map.inputs.remove(0)), outputs, origins)
            }
            Primitive::Concat(concat) if is_in_place => {
                let start = concat.parts[0].shape[concat.axis].clone();
                self.concat(&concat.parts[1..], concat.axis, &outputs[0], start, origins)
            }
            Primitive::Concat(concat) => self.concat(&concat.parts, concat.axis, &outputs[0], Dim::ZERO, origins),
            Primitive::Sizes(sizes) => self.run(Work::Sizes(sizes.sizes), outputs, origins),
            Primitive::Bind(bind) => self.run(Work::Bind(*bind), outputs, origins),
            Primitive::Check(check) => self.run(Work::Check(*check), outputs, origins),
            Primitive::If(branch) => {
                let test = self.add(Work::Test(branch.condition), vec![], origins);
                let branches = [branch.then, branch.otherwise].map(|block| self.block(block, &outputs, origins));
                self.actions.push(Action::If(test, branches));
            }
            Primitive::Loop(repeat) => {
                let start = self.block(repeat.start, &outputs, origins);
                self.actions.extend(start);
                let (test, at) = (self.add(Work::Test(repeat.condition), vec![], origins), self.schedule.loops.len());
                self.schedule.loops.push(test..test);
                let body = self.block(repeat.body, &outputs, origins);
                self.schedule.loops[at].end = self.schedule.steps.len();
                self.actions.push(Action::While(test, body));
            }
            other => unreachable!("selection has left a {}", other.name()),
        }
    }

    /// Copies `parts` into `y` along `axis`, from `start` on.
    fn concat(&mut self, parts: &[Tensor], axis: usize, y: &Tensor, mut start: Dim, origins: &Origins) {
        for part in parts {
            let target = y.sliced(axis, &start, &part.shape[axis]);
            start = start + &part.shape[axis];
            self.copy(part.clone(), target, y.count(), origins);
        }
    }

    /// The actions of a block whose results replace `variables`.
    fn block(&mut self, mut block: Block, variables: &[Tensor], origins: &Origins) -> Vec<Action> {
        update_in_place(&mut block, variables);
        let outer = std::mem::take(&mut self.actions);
        let appends = self.appends(&block, variables);
        let Block { nodes, results, yields } = block;
        let mut growths = Vec::new();
        for (at, node) in nodes.into_iter().enumerate() {
            match node.primitive {
                Primitive::Concat(concat) if appends.contains(&at) => {
                    growths.push((concat.parts, node.outputs, node.origins))
                }
                _ => self.node(node),
            }
        }
        let grown: HashSet<ValueId> = growths.iter().map(|(parts, ..)| parts[0].value).collect();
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
        for (parts, outputs, origins) in growths {
            let new = Tensor { value: parts[0].value, ..outputs[0].clone() };
            self.concat(&parts[1..], 0, &new, parts[0].shape[0].clone(), &origins);
        }
        moves.into_iter().for_each(|(value, x)| self.replace(value, x, origins));
        self.actions.extend((!yields.is_empty()).then_some(Action::Assign(yields)));
        std::mem::replace(&mut self.actions, outer)
    }

    /// The nodes that only add to the end of a variable. They do so in place, or a loop would take quadratic time.
    fn appends(&self, block: &Block, variables: &[Tensor]) -> HashSet<usize> {
        let mut reads = HashMap::<ValueId, usize>::new();
        block.visit_reads(&mut |x| *reads.entry(x.value).or_default() += 1);
        let is_all = |x: &Tensor| x.is_dense() && self.values.is_whole(x);
        let is_append = |node: &Node| {
            let Some(Concat { parts, axis: 0 }) = node.get() else { return false };
            let (old, new) = (&parts[0], &node.outputs[0]);
            let replaces = |(y, x): (&Tensor, &Tensor)| y.value == old.value && x.value == new.value && is_all(x);
            is_all(old)
                && is_all(new)
                && reads.get(&new.value) == Some(&1)
                && parts[1..].iter().all(|part| part.value != old.value)
                && variables.iter().zip(&block.results).any(replaces)
        };
        (0..block.nodes.len()).filter(|&at| is_append(&block.nodes[at])).collect()
    }
}

/// Lets each kernel that only changes some elements of a variable write to the variable itself, if nothing needs the old
/// elements afterwards. A loop that fills a tensor row by row would otherwise take quadratic time.
fn update_in_place(block: &mut Block, variables: &[Tensor]) {
    // The last node that reads each value. One that a nested block reads counts as read after all of them.
    let mut last_reads = HashMap::<ValueId, usize>::new();
    for (at, node) in block.nodes.iter().enumerate() {
        for x in node.operands() {
            last_reads.entry(x.value).and_modify(|last| *last = at.max(*last)).or_insert(at);
        }
        for inner in node.blocks() {
            inner.visit_reads(&mut |x| _ = last_reads.insert(x.value, usize::MAX));
        }
    }
    let results: HashSet<ValueId> = block.results.iter().map(|x| x.value).collect();
    let replaced: HashMap<&Tensor, &Tensor> = variables.iter().zip(&block.results).collect();
    let mut renamed = HashMap::new();
    for (at, node) in block.nodes.iter().enumerate() {
        let Some(old) = node.get::<Kernel>().and_then(|kernel| kernel.properties().initial()) else { continue };
        let new = &node.outputs[0];
        let is_update = replaced.get(old) == Some(&new) && *new == Tensor { value: new.value, ..old.clone() };
        let is_last_read =
            last_reads[&old.value] == at && node.operands().iter().filter(|x| x.value == old.value).count() == 1;
        if is_update && is_last_read && !results.contains(&old.value) && last_reads.get(&new.value) != Some(&usize::MAX)
        {
            renamed.insert(new.value, old.value);
        }
    }
    let rename = |x: &mut Tensor| x.value = renamed.get(&x.value).copied().unwrap_or(x.value);
    for node in &mut block.nodes {
        node.operands_mut().into_iter().for_each(rename);
        node.outputs.iter_mut().for_each(rename);
    }
    block.results.iter_mut().for_each(rename);
}
