//! Makes a program that was written for a whole signal take it a block at a time.
//!
//! Each tensor that has the signal's axis of time gets a [`Clock`], which says how many of its frames are settled after
//! any length of input. A call computes just the frames that its block settles. A node that needs earlier frames, or whose
//! operands run ahead of each other, reads them from a state: the last frames of that operand.

mod along_time;
mod clock;
mod history;
mod parallel;
mod trend;
mod view;
mod windows;

use std::collections::{HashMap, HashSet};

use clock::{Clock, Time};
use sofie_base::ElementType::{self, I64};
use view::{Operand, Signal, Stored};

use crate::ir::builder::{Builder, OpenBlock};
use crate::ir::fields::Fields;
use crate::ir::{Bind, Block, Check, If, Node, Port, Primitive, Program, ReservedSize, Stream, Tensor, ValueId};
use crate::{Dim, Error, Result, ensure};

/// Streams `program` along the inputs' size of this name. With `block`, each call takes that many frames.
pub fn stream(program: &mut Program, size: &str, block: Option<usize>) -> Result<()> {
    ensure!(block != Some(0), "a block of {size:?} must have at least one frame");
    // A program without a tail needs no last call, and then has simpler sizes.
    let mut ending = program.clone();
    if transform(&mut ending, size, block, true)? {
        check_inputs_can_be_kept(program)?;
        *program = ending;
        return Ok(());
    }
    transform(program, size, block, false).map(drop)
}

fn refusal(reason: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("it cannot be streamed: {reason}"))
}

fn check_inputs_can_be_kept(program: &Program) -> Result<()> {
    let is_odd = |port: &&Port| port.presence.is_some() || !can_be_kept(port);
    let reason = "the stream's tail needs its last value, and only a plain tensor of numbers can be kept";
    program
        .inputs
        .iter()
        .find(is_odd)
        .map_or(Ok(()), |port| Err(refusal(reason).within(format!("input {:?}", port.name))))
}

fn can_be_kept(port: &Port) -> bool {
    !port.is_sequence() && port.parts[0].ty != ElementType::String
}

/// The result is whether frames are left when the signal ends. Only with `ends` can a call give those.
fn transform(program: &mut Program, size: &str, block: Option<usize>, ends: bool) -> Result<bool> {
    let length = Dim::param(&size.replace('#', "##"));
    let (mut inputs, mut outputs) = (program.inputs.clone(), program.outputs.clone());
    let (given, taken) = (program.split_inputs().0.len(), program.split_outputs().0.len());
    check_axis(&inputs, given, &length)?;
    let (states, clocks, mut time) = program.rebuild(|b, body| {
        let mut streamer = Streamer::new(b, length.clone(), block, ends)?;
        for port in &mut inputs[..given] {
            streamer.b.origins = vec![format!("input {:?}", port.name).into()];
            streamer.input(port, block)?;
        }
        for node in body.nodes {
            streamer.b.origins = node.origins.clone();
            let origin = node.origins.first().cloned().unwrap_or("the model".into());
            streamer.node(node).map_err(|error| error.within(origin))?;
        }
        let (mut results, mut clocks) = (body.results.into_iter(), Vec::new());
        for (at, port) in outputs.iter_mut().enumerate() {
            let place = format!("output {:?}", port.name);
            streamer.b.origins = vec![place.as_str().into()];
            port.parts = results.by_ref().take(port.parts.len()).collect();
            clocks.extend(streamer.output(port, at >= taken).map_err(|error| error.within(place))?);
        }
        let results = outputs.iter().flat_map(|port| port.parts.clone()).collect();
        Ok((results, (streamer.states, clocks, streamer.time)))
    })?;
    (program.inputs, program.outputs) = (inputs, outputs);
    let ending = ends.then_some(program.states.len());
    for (name, [current, next]) in states {
        program.add_state(&name, current, next);
    }
    program.drop_dead_code();
    let mut delay = 0;
    for clock in &clocks {
        delay = delay.max(time.delay(clock)?);
    }
    program.reserved_sizes.retain(|reserved| reserved.size != length);
    program.reserved_sizes.extend(block.is_none().then_some(ReservedSize {
        size: length,
        grows: true,
        plus: time.warm_up,
    }));
    program.stream = Some(Stream { size: size.into(), delay, warm_up: time.warm_up, ending });
    Ok(clocks.iter().any(|clock| clock.settled != clock.total))
}

/// Checks that one of the first `given` inputs has the size, and no state.
fn check_axis(inputs: &[Port], given: usize, length: &Dim) -> Result<()> {
    let has_it = |port: &&Port| !port.is_sequence() && port.parts[0].shape.contains(length);
    if let Some(state) = inputs[given..].iter().find(has_it) {
        return Err(refusal(format!("it has the size {length} itself")).within(format!("state {:?}", state.name)));
    }
    if inputs.iter().any(|port| has_it(&port)) {
        return Ok(());
    }
    let sizes = inputs[..given].iter().filter(|port| !port.is_sequence()).flat_map(|port| &port.parts[0].shape);
    let names: indexmap::IndexSet<&str> = sizes.filter_map(Dim::param_name).collect();
    let error = Error::invalid(format!(
        "no input has a size named \"{length}\" to stream: the names are {:?}",
        Vec::from_iter(names)
    ));
    Err(error.with_help("name an axis with --shape or Generator::shape, such as x=1,1,time"))
}

/// The new program while it is built.
struct Streamer<'b> {
    b: &'b mut Builder,
    time: Time,
    /// This call's frames of each old value that has an axis of time.
    stored: HashMap<ValueId, Stored>,
    /// The values that sum up all the frames so far, such as a recurrent layer's last state. Only a state may take one.
    summaries: HashSet<ValueId>,
    /// The current and the next value of each new state, by its name.
    states: indexmap::IndexMap<String, [Tensor; 2]>,
}

impl<'b> Streamer<'b> {
    /// Starts with the state that counts the frames.
    fn new(b: &'b mut Builder, length: Dim, block: Option<usize>, ends: bool) -> Result<Self> {
        b.origins = vec!["the stream's position".into()];
        let counter = b.fresh(I64, &[2.into()])?;
        let [position, is_last] = ["position", "last"].map(|name| b.new_param(name, true));
        b.add_into(Bind { parameters: vec![position.clone(), is_last.clone()], x: counter.clone() }, vec![]);
        let is_last = if ends { is_last.bounded("last", [0, 1], 0) } else { Dim::ZERO };
        let unit = block.unwrap_or(1);
        let position = position.div_floor(unit).bounded("blocks", [0, Dim::LARGEST / unit as i64], 1 << 20) * unit;
        let frames = block.map_or(length.clone(), |block| is_last.not() * block);
        let next = b.sizes(&[&position + &frames, Dim::ZERO])?;
        let states = [("stream position".to_owned(), [counter, next])].into();
        let time = Time::new(length, [position, frames, is_last], block);
        Ok(Self { b, time, stored: HashMap::new(), summaries: HashSet::new(), states })
    }

    /// Adds a state, which starts as zeros. It is named after the current node.
    fn add_state(&mut self, role: &str, current: Tensor, next: Tensor) {
        let name = format!("{role} of {}", self.b.origins.first().map_or("the model", |origin| origin));
        let name = if self.states.contains_key(&name) { format!("{name} #{}", self.states.len()) } else { name };
        self.states.insert(name, [current, next]);
    }

    /// Gives a port the tensor of one call.
    fn input(&mut self, port: &mut Port, block: Option<usize>) -> Result<()> {
        let (old, length) = (port.parts[0].clone(), self.time.length.clone());
        let keeps = !self.time.is_last.is(0) && can_be_kept(port);
        let Some(axis) = old.shape.iter().position(|size| *size == length) else {
            if keeps {
                let (given, kept) = (self.b.fresh(old.ty, &old.shape)?, self.b.fresh(old.ty, &old.shape)?);
                self.unless_last(&given, &kept, &old);
                self.add_state("last value", kept, old);
                port.parts[0] = given;
            }
            return Ok(());
        };
        if port.presence.is_some() || old.shape[axis + 1..].contains(&length) {
            return Err(refusal("it is optional, or has two axes of time").within(format!("input {:?}", port.name)));
        }
        let shape = old.sliced(axis, 0, block.map_or(length.clone(), Dim::from)).shape;
        let mut x = self.b.fresh(old.ty, &shape)?;
        self.b.name_after(&x, &old);
        (port.parts[0], port.stream_axis) = (x.clone(), Some(axis));
        let none = x.sliced(axis, 0, 0);
        if keeps && none.fixed_shape().is_none() {
            // It has no elements, but tells the last call the other sizes.
            let kept = self.b.fresh(x.ty, &none.shape)?;
            self.add_state("shape", kept, none);
        }
        let clock = Clock { settled: length.clone(), total: length };
        if keeps && block.is_some() {
            let (zeros, either) = (self.b.filled(x.ty, &shape, 0), self.b.fresh(x.ty, &shape)?);
            self.unless_last(&x, &zeros, &either);
            x = either.sliced(axis, 0, self.time.count(&clock)?);
        }
        self.store(&old, Signal::new(x, axis, clock))
    }

    /// Writes `given` to `y`, or in the last call `otherwise`.
    fn unless_last(&mut self, given: &Tensor, otherwise: &Tensor, y: &Tensor) {
        let [then, otherwise] = [otherwise, given].map(|x| OpenBlock::default().finish(vec![x.clone()], vec![]));
        self.b.add_control(If { condition: self.time.is_last.clone(), then, otherwise }, vec![y.clone()]);
    }

    /// Gives a port the frames of one call, and gives their clock.
    fn output(&mut self, port: &mut Port, is_state: bool) -> Result<Option<Clock>> {
        let is_plain = !port.is_sequence() && port.presence.is_none() && port.rank.is_none();
        match self.operand(&port.parts[0])? {
            Operand::Steady(x) if is_state => {
                port.parts[0] = x;
                Ok(None)
            }
            Operand::Steady(_) => Err(refusal(format!("it has no axis of {}", self.time.length))
                .with_help("make it a state with --state, or name the other outputs with --only")),
            _ if is_state || !is_plain => Err(refusal("only a plain output can have an axis of time")),
            operand => {
                let Signal { block, axis, clock, .. } = self.signal(operand)?;
                (port.parts[0], port.stream_axis) = (block, Some(axis));
                Ok(Some(clock))
            }
        }
    }

    fn node(&mut self, mut node: Node) -> Result<()> {
        if let Some(check) = node.get::<Check>().filter(|check| self.time.affects(&check.condition)) {
            return self.check(check);
        }
        if let Some(reason) = self.is_about_the_whole(&node) {
            return Err(refusal(reason));
        }
        let operands: Vec<Operand> = node.operands().into_iter().map(|x| self.operand(x)).collect::<Result<_>>()?;
        let reads_summary = node.operands().iter().any(|x| self.summaries.contains(&x.value));
        let has_time = node.outputs.iter().any(|y| !self.time_axes(y).is_empty());
        if has_time || operands.iter().any(|operand| operand.axis().is_some()) {
            if reads_summary {
                return Err(refusal(
                    "it reads a recurrent layer's last state, which only the end of the signal settles",
                ));
            }
            return self.along_time(node, operands);
        }
        for (x, operand) in node.operands_mut().into_iter().zip(operands) {
            *x = operand.into_tensor();
        }
        if let Primitive::Check(check) = &mut node.primitive {
            check.facts = check.facts.iter().map(|fact| self.time.at_end(fact)).collect();
        }
        for y in &mut node.outputs {
            *y = self.simplified(y);
            self.b.values[y.value].len = y.count();
        }
        self.summaries.extend(node.outputs.iter().map(|y| y.value).filter(|_| reads_summary));
        self.b.push(node);
        Ok(())
    }

    /// Why a node needs the whole signal, whatever its operands are.
    fn is_about_the_whole(&mut self, node: &Node) -> Option<&'static str> {
        let mut sizes = Vec::new();
        let mut reads_frames = false;
        for block in node.blocks() {
            block.visit_reads(&mut |x| {
                reads_frames |= self.stored.contains_key(&x.value) || self.summaries.contains(&x.value)
            });
            collect_sizes(block, &mut sizes);
        }
        if !node.blocks().is_empty() || matches!(node.primitive, Primitive::Sizes(_)) {
            node.primitive.visit_sizes(&mut |size| sizes.push(size.clone()));
        }
        if reads_frames {
            return Some("frames go into a branch or a loop");
        }
        sizes.iter().any(|size| self.time.affects(size)).then_some("it uses the length of the whole signal")
    }

    /// A check on the signal's length waits for its end.
    fn check(&mut self, check: &Check) -> Result<()> {
        if self.time.simplified(&check.condition).is(0) {
            let message =
                check.facts.iter().fold(check.message.clone(), |text, fact| text.replacen("{}", &fact.to_string(), 1));
            return Err(refusal(format!("it fails on a long signal: {message}")));
        }
        let facts: Vec<Dim> = check.facts.iter().map(|fact| self.time.at_end(fact)).collect();
        let condition = self.time.is_last.not().or(self.time.at_end(&check.condition));
        self.b.require(condition, &check.message, &Vec::from_iter(&facts))
    }

    /// Makes the last call fail unless `condition` holds, as it does for all but very short signals.
    fn require_long_signal(&mut self, condition: Dim) -> Result<()> {
        let message =
            "a signal of {} frames is too short to be streamed, or its branches end at different frames".into();
        let check = Check { condition, message, facts: vec![self.time.length.clone()], is_warning: false };
        self.check(&check)
    }
}

fn collect_sizes(block: &Block, sizes: &mut Vec<Dim>) {
    block.visit_reads(&mut |x| sizes.extend(x.shape.iter().chain(&x.strides).chain([&x.offset]).cloned()));
    sizes.extend(block.yields.iter().map(|(_, size)| size.clone()));
    for node in &block.nodes {
        node.primitive.visit_sizes(&mut |size| sizes.push(size.clone()));
        sizes.extend(node.outputs.iter().flat_map(|y| y.shape.clone()));
        node.blocks().into_iter().for_each(|inner| collect_sizes(inner, sizes));
    }
}
