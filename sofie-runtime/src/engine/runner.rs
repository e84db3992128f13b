//! The state of a session, and one run of it from the inputs to the outputs.

use alloc::vec::Vec;

use sofie_base::Fault;
use sofie_base::element::{Buffer, Data, element_count};
use sofie_base::packing::Place;
use sofie_base::tensor::Cause;

use super::frame::Memory;
use super::results::size_of;
use super::staging::{Compact, Held, Stage, compact};
use super::{Graph, Lent, Machine, Results, inputs, machine};
use crate::simd::{Context, Cpu};
use crate::{AnyView, Error, Model, Port, StepTime, Value, Weights};

type CopyOut = fn(&Stage, &Graph, usize, &mut Held) -> Result<(), Error>;

/// What a generated `Session` holds. It allocates in its first run, where a failure can be reported.
#[derive(Debug)]
pub struct Runner {
    graph: &'static Graph,
    weights: Weights,
    /// `None` until the first run.
    cpu: Option<Cpu>,
    #[cfg(feature = "threads")]
    pool: Option<alloc::sync::Arc<rayon::ThreadPool>>,
    /// The sum of the input sizes of the last run, if that was too short to repay waking the pool.
    #[cfg(feature = "threads")]
    brief: Option<i64>,
    arena: Buffer,
    scratch: Buffer,
    stage: Stage,
    sizes: Vec<i64>,
    outputs: Vec<Held>,
    /// Present if any output needs it. Else the compiler sees that it is never called, and does not link it.
    copy_out: Option<CopyOut>,
    /// Whether `outputs` are those of the last run.
    has_outputs: bool,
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

    #[cold]
    fn prepare(&mut self) -> Result<Cpu, Error> {
        let (graph, isa) = (self.graph, machine::isa()?);
        super::weights::check(graph, self.weights.bytes())?;
        let bytes = graph.scratch_bytes.saturating_add(graph.arena_bytes);
        self.arena.grown(bytes).map_err(|fault| Error(Cause::Node { node: "the arena", fault }))?;
        self.stage = Stage::new(graph).map_err(|fault| Error(Cause::Argument(fault)))?;
        self.sizes.resize(graph.sizes, 0);
        self.outputs = graph.outputs.iter().map(Held::new).collect();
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
        let mut results = Results::new(self.graph, &self.sizes);
        results.runner = Some(self);
        Ok(results)
    }

    fn compute(&mut self, values: &[Value<'_>], lent: &mut [Lent<'_>], compact: Option<Compact>) -> Result<(), Error> {
        self.has_outputs = false;
        let cpu = match self.cpu {
            Some(cpu) => cpu,
            None => self.prepare()?,
        };
        self.stage.reset();
        if inputs::bind(self.graph, values, &mut self.sizes)? {
            self.stage.copy_in(self.graph, cpu, compact, values, &self.sizes).map_err(Error::refused)?;
        }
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
        self.has_outputs = lent.is_empty();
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
    const CONSTANT_INPUTS: &'static [&'static str] = &[];

    fn runner(&self) -> &Runner;
    fn runner_mut(&mut self) -> &mut Runner;
}

impl<T: Generated> Model for T {
    fn inputs(&self) -> &'static [Port] {
        self.runner().graph.inputs
    }

    fn constant_inputs(&self) -> &'static [&'static str] {
        T::CONSTANT_INPUTS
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

    fn profile(&self) -> &[StepTime] {
        &self.runner().times
    }

    #[cfg(feature = "exe")]
    fn warnings(&self) -> Vec<Error> {
        let Runner { graph, warnings, .. } = self.runner();
        warnings.iter().map(|&(step, fault)| Error(Cause::Node { node: graph.steps[step], fault })).collect()
    }
}
