//! The state of a session, and one run of it from the inputs to the outputs.

use alloc::boxed::Box;
use alloc::vec::Vec;

use sofie_base::Fault;
use sofie_base::element::{Buffer, Data, element_count};
use sofie_base::packing::Place;
use sofie_base::tensor::Cause;

use super::frame::Memory;
use super::results::size_of;
use super::staging::{Compact, Held, Stage, compact};
use super::states::{Homes, States};
use super::{Graph, Lent, Machine, Results, inputs, machine};
use crate::simd::{Context, Cpu};
use crate::{AnyTensor, AnyView, Error, Model, Port, StepTime, Value, Weights};

type CopyOut = fn(&Stage, &Graph, usize, &mut Held) -> Result<(), Error>;

/// What a generated `Session` holds. It allocates in its first run, where a failure can be reported.
#[derive(Debug)]
pub struct Runner {
    pub(super) graph: &'static Graph,
    weights: Weights,
    /// `None` until the first run.
    cpu: Option<Cpu>,
    #[cfg(feature = "threads")]
    pool: Option<alloc::sync::Arc<rayon::ThreadPool>>,
    /// The sum of the input sizes of the last run, if that was too short to repay waking the pool.
    #[cfg(feature = "threads")]
    brief: Option<i64>,
    pub(super) arena: Buffer,
    pub(super) scratch: Buffer,
    pub(super) stage: Stage,
    pub(super) sizes: Vec<i64>,
    pub(super) outputs: Vec<Held>,
    /// `None` until the first run, and for a model without states.
    pub(super) states: Option<States>,
    /// Present if any output needs it. Else the compiler sees that it is never called, and does not link it.
    copy_out: Option<CopyOut>,
    /// Whether `outputs` are those of the last run.
    pub(super) has_outputs: bool,
    stream: Option<u64>,
    times: Vec<StepTime>,
    /// Those of the last run, each with its step.
    #[cfg(feature = "exe")]
    warnings: Vec<(usize, Fault)>,
}

impl Runner {
    /// A session on the weights that are embedded beside `graph`.
    #[inline(always)]
    pub fn new(graph: &'static Graph, weights: &'static [u8]) -> Self {
        Self {
            graph,
            weights: Weights::embedded(weights),
            cpu: None,
            #[cfg(feature = "threads")]
            pool: None,
            #[cfg(feature = "threads")]
            brief: None,
            arena: Buffer::default(),
            scratch: Buffer::default(),
            stage: Stage::default(),
            sizes: Vec::new(),
            outputs: Vec::new(),
            states: None,
            copy_out: graph.outputs.iter().any(Held::is_copied).then_some(Stage::copy_out),
            has_outputs: false,
            stream: None,
            times: Vec::new(),
            #[cfg(feature = "exe")]
            warnings: Vec::new(),
        }
    }

    pub fn with_weights(graph: &'static Graph, weights: Weights) -> Result<Self, Error> {
        super::weights::check(graph, weights.bytes())?;
        Ok(Self { weights, ..Self::new(graph, &[]) })
    }

    /// A new session with the same weights and threads.
    pub(super) fn sibling(&self) -> Self {
        Self {
            weights: self.weights.clone(),
            #[cfg(feature = "threads")]
            pool: self.pool.clone(),
            ..Self::new(self.graph, &[])
        }
    }

    /// The CPU, after the session has made its memory.
    #[inline]
    pub(super) fn prepared(&mut self) -> Result<Cpu, Error> {
        self.cpu.map_or_else(|| self.prepare(), Ok)
    }

    #[cold]
    fn prepare(&mut self) -> Result<Cpu, Error> {
        let (graph, isa) = (self.graph, machine::isa()?);
        super::weights::check(graph, self.weights.bytes())?;
        let bytes = graph.scratch_bytes.saturating_add(graph.arena_bytes);
        self.arena.grown(bytes).map_err(|fault| Error(Cause::Node { node: "the arena", fault }))?;
        self.stage = Stage::new(graph).map_err(|fault| Error(Cause::Argument(fault)))?;
        self.sizes.resize(graph.sizes, 0);
        self.outputs = graph.outputs.iter().map(Held::new).collect();
        let arena = &mut self.arena.bytes_mut()[graph.scratch_bytes..];
        let homes = Homes { arena, buffers: &mut self.stage.buffers, sizes: &mut self.sizes };
        self.states = graph.state.map(|layout| States::new(layout, homes)).transpose().map_err(Error::refused)?;
        if graph.profiled {
            self.times = graph.steps.iter().map(|&name| StepTime { name, ..StepTime::default() }).collect();
        }
        Ok(*self.cpu.insert(Cpu::new(isa, 1)))
    }

    /// Runs the model. `lent` is empty, or has an element for each output.
    ///
    /// Inlining shows the compiler when all inputs are dense, so the kernels for strided ones are not linked.
    #[inline(always)]
    pub fn run(&mut self, values: &[Value<'_>], lent: &mut [Lent<'_>]) -> Result<Results<'_>, Error> {
        let is_strided = |value: &Value| matches!(value, Value::Tensor(view) if view.storage().1.is_some());
        self.compute(values, lent, values.iter().any(is_strided).then_some(compact))?;
        Ok(self.results())
    }

    #[inline(always)]
    pub(super) fn results(&self) -> Results<'_> {
        let mut results = Results::new(self.graph, &self.sizes);
        results.runner = Some(self);
        results
    }

    #[inline]
    pub(super) fn states_and_homes(&mut self) -> Option<(&mut States, Homes<'_>)> {
        let states = self.states.as_mut()?;
        let arena = &mut self.arena.bytes_mut()[self.graph.scratch_bytes..];
        Some((states, Homes { arena, buffers: &mut self.stage.buffers, sizes: &mut self.sizes }))
    }

    #[inline]
    pub(super) fn bind_states(&mut self) -> Result<(), Error> {
        let graph = self.graph;
        self.states_and_homes().map_or(Ok(()), |(states, homes)| states.bind(graph, homes))
    }

    fn compute(&mut self, values: &[Value<'_>], lent: &mut [Lent<'_>], compact: Option<Compact>) -> Result<(), Error> {
        self.has_outputs = false;
        let cpu = self.prepared()?;
        self.stage.reset();
        let needs_staging = inputs::bind(self.graph, values, &mut self.sizes)?;
        self.bind_states()?;
        if needs_staging {
            self.stage.copy_in(self.graph, cpu, compact, values, &self.sizes).map_err(Error::refused)?;
        }
        self.compute_bound(cpu, values, lent)
    }

    /// The part of a run after the sizes of its inputs and its states are settled.
    #[inline(always)]
    pub(super) fn compute_bound(&mut self, cpu: Cpu, values: &[Value<'_>], lent: &mut [Lent<'_>]) -> Result<(), Error> {
        let result = self.compute_outputs(cpu, values, lent);
        self.has_outputs = result.is_ok() && lent.is_empty();
        if let Some((states, homes)) = self.states_and_homes() {
            if result.is_ok() { states.advance(homes) } else { states.restore(homes) }
        }
        result
    }

    #[inline(always)]
    fn compute_outputs(&mut self, cpu: Cpu, values: &[Value<'_>], lent: &mut [Lent<'_>]) -> Result<(), Error> {
        #[cfg(feature = "threads")]
        match self.pool.clone() {
            Some(pool) => self.forward_with(&pool, cpu, values, lent)?,
            None => self.forward(cpu, values, lent)?,
        }
        #[cfg(not(feature = "threads"))]
        self.forward(cpu, values, lent)?;
        for (output, (port, held)) in self.graph.outputs.iter().zip(&mut self.outputs).enumerate() {
            for (size, &extent) in held.shape.iter_mut().zip(port.extents()) {
                *size = size_of(extent, &self.sizes).ok_or(Error(Cause::Argument(Fault::OVERFLOW)))?;
            }
            if let Some(copy_out) = self.copy_out.filter(|_| Held::is_copied(port)) {
                copy_out(&self.stage, self.graph, output, held)?;
            }
        }
        Ok(())
    }

    /// Runs in the pool, or on the calling thread if the last run was too short to repay waking the pool and this one
    /// is no larger. The results are the same either way.
    #[cfg(feature = "threads")]
    fn forward_with(
        &mut self,
        pool: &rayon::ThreadPool,
        cpu: Cpu,
        values: &[Value<'_>],
        lent: &mut [Lent<'_>],
    ) -> Result<(), Error> {
        const BRIEF: core::time::Duration = core::time::Duration::from_micros(100);
        let size = self.sizes[..self.graph.input_sizes].iter().fold(0, |sum: i64, &size| sum.saturating_add(size));
        let stays = self.brief.is_some_and(|brief| size <= brief);
        let mut timed = |threads: usize| {
            let start = std::time::Instant::now();
            self.forward(Cpu::new(cpu.isa, threads), values, lent)?;
            self.brief = (start.elapsed() < BRIEF).then_some(size);
            Ok(())
        };
        if stays { timed(1) } else { pool.install(|| timed(pool.current_num_threads())) }
    }

    #[inline]
    fn forward(&mut self, cpu: Cpu, values: &[Value<'_>], lent: &mut [Lent<'_>]) -> Result<(), Error> {
        let (reserved, arena) = self.arena.bytes_mut().split_at_mut(self.graph.scratch_bytes);
        let mut cx = Context::within(cpu, reserved);
        (cx.overflow, cx.stream) = (Some(&mut self.scratch), self.stream);
        cx.journal = self.states.as_mut().filter(|states| states.layout.overwrites).map(|states| &mut states.journal);
        #[cfg(feature = "strings")]
        (cx.strings = Some(&mut self.stage.strings));
        Memory::with(self.graph, self.weights.bytes(), values, arena, lent, |mut memory| {
            memory.buffers = &mut self.stage.buffers;
            let mut machine = Machine::new(memory, &mut self.sizes, cx);
            #[cfg(feature = "profile")]
            (machine.times = &mut self.times);
            let result = machine.run(self.graph);
            self.stream = machine.cx.stream;
            #[cfg(feature = "exe")]
            (self.warnings = machine.warnings);
            result
        })
    }

    /// An output of the last run that was not written to a caller's buffer, without its first `padding` axes.
    #[inline]
    pub(super) fn value(&self, output: usize, padding: usize) -> Option<Value<'_>> {
        let (port, held) = (self.graph.outputs.get(output)?, self.outputs.get(output)?);
        if port.presence().is_some_and(|presence| size_of(presence, &self.sizes) == Some(0)) {
            return Some(Value::Absent);
        }
        let (element_type, shape) = (port.element_type(), held.shape.get(padding..)?);
        let data = if port.is_sequence() {
            return Some(Value::Sequence(&held.tensors));
        } else if Held::is_copied(port) {
            Data::Strings(&held.texts)
        } else {
            let len = element_count(shape)?.checked_mul(element_type.size())?;
            Data::Bytes(self.stage.buffers[self.graph.buffer(Place::Output(output))].bytes().get(..len)?)
        };
        Some(Value::Tensor(AnyView::row_major(element_type, data, shape)))
    }

    pub fn set_threads(&mut self, threads: usize) -> Result<(), Error> {
        if threads == 0 {
            return Err(Error(Cause::Setup("the number of threads must be 1 or more")));
        }
        #[cfg(feature = "threads")]
        {
            let threads = threads.min(most_threads());
            let start = || rayon::ThreadPoolBuilder::new().num_threads(threads).build().map(Into::into);
            let pool = (threads > 1).then(start).transpose();
            self.pool = pool.map_err(|_| Error(Cause::Setup("the system cannot start that many threads")))?;
        }
        if threads > 1 && !cfg!(feature = "threads") {
            return Err(Error(Cause::Setup("more than one thread needs the feature \"threads\" of sofie-runtime")));
        }
        Ok(())
    }
}

/// The number of cores that this process may use. More threads than that only wait for each other.
///
/// `SOFIE_OVERSUBSCRIBE` lifts the limit, so that a small machine can test how work is cut for many threads.
#[cfg(feature = "threads")]
fn most_threads() -> usize {
    let is_limited = std::env::var_os("SOFIE_OVERSUBSCRIBE").is_none();
    std::thread::available_parallelism().ok().filter(|_| is_limited).map_or(usize::MAX, usize::from)
}

/// Makes a generated `Session` a [`Model`].
pub trait Generated: Send {
    fn runner(&self) -> &Runner;
    fn runner_mut(&mut self) -> &mut Runner;
}

impl Generated for Runner {
    fn runner(&self) -> &Runner {
        self
    }

    fn runner_mut(&mut self) -> &mut Runner {
        self
    }
}

impl<T: Generated> Model for T {
    fn inputs(&self) -> &'static [Port] {
        self.runner().graph.inputs
    }

    fn constant_inputs(&self) -> &'static [&'static str] {
        self.runner().graph.constant_inputs
    }

    fn outputs(&self) -> &'static [Port] {
        self.runner().graph.outputs
    }

    fn run_values(&mut self, inputs: &[Value<'_>]) -> Result<(), Error> {
        self.runner_mut().has_outputs = false;
        self.check_input_count(inputs.len())?;
        self.runner_mut().compute(inputs, &mut [], Some(compact))
    }

    fn output(&self, index: usize) -> Option<Value<'_>> {
        let runner = self.runner();
        if !runner.has_outputs {
            return None;
        }
        let port = runner.graph.outputs.get(index)?;
        let padding = match port.dynamic_rank() {
            Some(rank) => port.shape().len().checked_sub(size_of(rank, &runner.sizes)?)?,
            None => 0,
        };
        runner.value(index, padding)
    }

    fn set_threads(&mut self, threads: usize) -> Result<(), Error> {
        self.runner_mut().set_threads(threads)
    }

    fn states(&self) -> &'static [Port] {
        self.runner().graph.state.map_or(&[], |layout| layout.ports)
    }

    fn reset(&mut self) {
        self.runner_mut().reset();
    }

    fn state(&self, name: &str) -> Result<AnyTensor, Error> {
        self.runner().state(name)
    }

    fn set_state(&mut self, name: &str, value: AnyView<'_>) -> Result<(), Error> {
        self.runner_mut().set_state(name, value)
    }

    fn truncate(&mut self, length: usize) -> Result<(), Error> {
        self.runner_mut().truncate(length)
    }

    fn reserve(&mut self, length: usize) -> Result<(), Error> {
        self.runner_mut().reserve(length)
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.runner_mut().finish().map(drop)
    }

    fn try_clone(&self) -> Result<Box<dyn Model>, Error> {
        Ok(Box::new(self.runner().try_clone()?))
    }

    fn profile(&self) -> &[StepTime] {
        &self.runner().times
    }

    #[cfg(feature = "exe")]
    fn warnings(&self) -> Vec<Error> {
        let Runner { graph, warnings, .. } = self.runner();
        warnings.iter().map(|&(step, fault)| Error(Cause::Node { node: graph.steps[step], fault })).collect()
    }
}
