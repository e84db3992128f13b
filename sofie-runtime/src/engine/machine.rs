//! Runs the steps of a model, and keeps the error of the one that fails.

use core::ops::Deref;

use sofie_base::Fault;
use sofie_base::element::Int;
use sofie_base::packing::{Place, Size};
use sofie_base::tensor::Cause;

use super::frame::Memory;
use super::{Frame, Graph, Sizes};
use crate::Error;
use crate::simd::{Context, Isa};

/// The code of a step.
type Step = fn(&mut Frame<'_, '_>, &mut Context<'_>) -> Result<(), Fault>;

/// A step has failed. The machine has the cause, so that generated code passes nothing around.
#[derive(Debug)]
pub struct Stop(());

/// One run of a model. Steps go by their position in [`Graph::steps`].
#[derive(Debug)]
pub struct Machine<'m> {
    memory: Memory<'m>,
    sizes: Sizes<'m>,
    pub(super) cx: Context<'m>,
    failure: Option<(usize, Fault)>,
    #[cfg(feature = "profile")]
    pub(super) times: &'m mut [crate::StepTime],
    /// The steps that have warned, each once, in the order in which they did.
    #[cfg(feature = "exe")]
    pub(super) warnings: alloc::vec::Vec<(usize, Fault)>,
}

impl<'m> Deref for Machine<'m> {
    type Target = Sizes<'m>;

    #[inline]
    fn deref(&self) -> &Sizes<'m> {
        &self.sizes
    }
}

impl<'m> Machine<'m> {
    #[inline]
    pub(super) fn new(memory: Memory<'m>, sizes: &'m mut [i64], cx: Context<'m>) -> Self {
        Self {
            memory,
            sizes: Sizes(sizes),
            cx,
            failure: None,
            #[cfg(feature = "profile")]
            times: &mut [],
            #[cfg(feature = "exe")]
            warnings: alloc::vec::Vec::new(),
        }
    }

    /// Runs the whole graph.
    #[inline]
    pub(super) fn run(&mut self, graph: &'static Graph) -> Result<(), Error> {
        (graph.forward)(self).map_err(|_| self.error(graph))
    }

    #[cold]
    fn error(&self, graph: &'static Graph) -> Error {
        let (step, fault) = self.failure.unwrap_or((0, Fault::MISPLACED));
        let room = fault.lack_of_room().and_then(|[output, needed, got]| {
            let port = graph.outputs.get(output)?;
            let size = port.element_type().size();
            Some(Cause::Room { port, needed: needed / size, got: got / size })
        });
        Error(room.unwrap_or(Cause::Node { node: graph.steps.get(step).unwrap_or(&"the model"), fault }))
    }

    #[cold]
    fn fail(&mut self, step: usize, fault: Fault) -> Stop {
        self.failure = Some((step, fault));
        Stop(())
    }

    /// Runs `code` on the tensors at `places`.
    #[inline(never)]
    pub fn step(&mut self, step: usize, code: Step, places: &[Place]) -> Result<(), Stop> {
        let mut frame = Frame::new(&mut self.memory, &mut self.sizes, places);
        code(&mut frame, &mut self.cx).map_err(|fault| self.fail(step, fault))
    }

    /// [`Machine::step`] for code that is generated with profiling. Other code never reads the clock.
    #[cfg(feature = "profile")]
    #[inline(never)]
    pub fn timed(&mut self, step: usize, kernel: &'static str, code: Step, places: &[Place]) -> Result<(), Stop> {
        let mut frame = Frame::new(&mut self.memory, &mut self.sizes, places);
        let start = std::time::Instant::now();
        let result = code(&mut frame, &mut self.cx);
        if let Some(time) = self.times.get_mut(step) {
            time.seconds += start.elapsed().as_secs_f64();
            time.flops += frame.flops as f64;
            time.calls += 1;
            time.kernel = kernel;
        }
        result.map_err(|fault| self.fail(step, fault))
    }

    /// Stores the result of a formula. With `DerefMut` in place of this method, `m.set(a, m.int(b))` would not compile.
    #[inline]
    pub fn set(&mut self, size: Size, value: impl Into<Int>) {
        self.sizes.set(size, value);
    }

    /// Stores results that were all computed before any is stored.
    #[inline]
    pub fn assign<const N: usize>(&mut self, results: [(Size, Int); N]) {
        results.into_iter().for_each(|(size, value)| self.set(size, value));
    }

    /// Whether `condition` is not 0.
    #[inline]
    pub fn holds(&mut self, step: usize, condition: Int) -> Result<bool, Stop> {
        condition.long().map(|value| value != 0).map_err(|fault| self.fail(step, fault))
    }

    /// Fails if `condition` is 0. Each `{}` of `message` stands for one of `facts`.
    #[inline(never)]
    pub fn check(&mut self, step: usize, condition: Int, message: &'static str, facts: &[Int]) -> Result<(), Stop> {
        if self.holds(step, condition)? {
            return Ok(());
        }
        Err(self.fail(step, fault_of(message, facts)))
    }

    /// Like [`Machine::check`], but it only records the message, and the run goes on.
    #[cfg(feature = "exe")]
    #[inline(never)]
    pub fn warn(&mut self, step: usize, condition: Int, message: &'static str, facts: &[Int]) -> Result<(), Stop> {
        if !self.holds(step, condition)? && self.warnings.iter().all(|&(earlier, _)| earlier != step) {
            self.warnings.push((step, fault_of(message, facts)));
        }
        Ok(())
    }
}

fn fault_of(message: &'static str, facts: &[Int]) -> Fault {
    let fact = |i: usize| facts.get(i).map_or(0, |fact| fact.long().unwrap_or(i64::MAX));
    Fault::new(message, &core::array::from_fn::<_, 4, _>(fact))
}

/// The instruction set for a run.
pub(super) fn isa() -> Result<Isa, Error> {
    Isa::detect().ok_or(Error(Cause::Setup(
        "SOFIE_ISA names an instruction set that this CPU lacks: unset it, or set it to portable",
    )))
}
