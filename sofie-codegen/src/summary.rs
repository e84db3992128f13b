//! What a compiled model consists of, for people to read.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use sofie_base::packing::Place;
use sofie_core::Dim;
use sofie_core::ir::{Port, Program, ValueId};
use sofie_core::transforms::Calibration;

use crate::emit::Module;
use crate::plan::Plan;
use crate::schedule::Schedule;

/// The facts of a compiled model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The name and the type of each input.
    pub inputs: Vec<(String, String)>,
    /// The name and the type of each output.
    pub outputs: Vec<(String, String)>,
    /// The name and the type of each state.
    pub states: Vec<(String, String)>,
    /// The names of the states whose next value is copied, and not made where the current one lies.
    pub copied_states: Vec<String>,
    /// The bytes of all states.
    pub state_bytes: Dim,
    /// The facts of a model that takes blocks.
    pub stream: Option<StreamSummary>,
    /// What the samples of a calibration have shown.
    pub calibration: Option<Calibration>,
    /// The sizes that the inputs settle at run time.
    pub parameters: Vec<String>,
    /// The steps, in the order of the source.
    pub steps: Vec<StepSummary>,
    /// The parts of the arena.
    pub blocks: Vec<BlockSummary>,
    /// The tensors whose sizes vary. The offset of each is the number of its buffer, and its length is 0.
    pub growing: Vec<BlockSummary>,
    /// The floating-point operations of all steps, with the body of a loop counted once.
    pub flops: Dim,
    /// The length of the weights file.
    pub weight_bytes: usize,
    /// The memory for tensors of fixed sizes.
    pub arena_bytes: usize,
    /// The number of buffers that grow to fit the other tensors.
    pub buffers: usize,
    /// The features of the runtime that the code needs.
    pub features: Vec<&'static str>,
}

/// How a model takes a signal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StreamSummary {
    /// The size along which it comes in blocks.
    pub size: String,
    /// The most frames of input by which the outputs lag behind it.
    pub delay: usize,
}

/// One call of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepSummary {
    /// What it does.
    pub kernel: String,
    /// The type that it multiplies in, or else that of its result.
    pub precision: String,
    /// The ONNX nodes that it stands for.
    pub nodes: Vec<String>,
    /// The types of what it writes.
    pub outputs: Vec<String>,
    /// Its floating-point operations.
    pub flops: Dim,
    /// Where its operands come from, but for weights.
    pub sources: Vec<Source>,
}

/// What gives a step an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The input at this position.
    Input(usize),
    /// The step at this position.
    Step(usize),
}

/// A part of the arena, and when it is in use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlockSummary {
    /// The first tensor that it holds.
    pub name: String,
    /// Its first byte.
    pub offset: usize,
    /// Its length.
    pub bytes: usize,
    /// The first step that uses it.
    pub first: usize,
    /// The last step that uses it.
    pub last: usize,
}

impl Summary {
    pub(crate) fn of(program: &Program, schedule: &Schedule, plan: &Plan, module: &Module) -> Self {
        let ports = |ports: &[Port]| ports.iter().map(|port| (port.name.clone(), port.to_string())).collect();
        let (inputs, states) = program.split_inputs();
        let sizes = program.inputs.iter().filter(|port| !port.is_sequence()).flat_map(|port| &port.parts[0].shape);
        let parameters: indexmap::IndexSet<&str> = sizes.filter_map(Dim::param_name).collect();
        let step = |scheduled: usize| module.steps.partition_point(|(at, _)| *at <= scheduled).saturating_sub(1);
        let blocks = plan.blocks.iter().map(|block| BlockSummary {
            name: program.values[block.value].name.as_deref().unwrap_or("").into(),
            offset: block.offset,
            bytes: block.range.bytes,
            first: step(block.range.first),
            last: step(block.range.last),
        });
        let mut growing = IndexMap::new();
        for (at, scheduled) in schedule.steps.iter().enumerate() {
            for x in scheduled.tensors() {
                let Some(&Place::Buffer(offset)) = plan.places.get(&x.value) else { continue };
                let name = || program.values[x.value].name.as_deref().unwrap_or("").into();
                let new = || BlockSummary { name: name(), offset, bytes: 0, first: step(at), last: 0 };
                growing.entry(x.value).or_insert_with(new).last = step(at);
            }
        }
        let copied = states.iter().zip(&schedule.states).filter(|(_, update)| update.copy.is_some());
        Self {
            inputs: ports(inputs),
            outputs: ports(program.split_outputs().0),
            states: ports(states),
            copied_states: copied.map(|(port, _)| port.name.clone()).collect(),
            state_bytes: states.iter().map(|port| port.parts[0].count() * port.parts[0].ty.size()).sum(),
            stream: program
                .stream
                .as_ref()
                .map(|stream| StreamSummary { size: stream.size.clone(), delay: stream.delay }),
            calibration: program.calibration.clone(),
            parameters: parameters.into_iter().map(|name| name.replace("##", "#")).collect(),
            steps: linked_steps(schedule, module),
            growing: growing.into_values().collect(),
            blocks: blocks.collect(),
            flops: module.steps.iter().map(|(_, step)| &step.flops).sum(),
            weight_bytes: plan.weights.bytes(),
            arena_bytes: module.arena_bytes,
            buffers: plan.buffers,
            features: module.features.clone(),
        }
    }
}

/// The steps that run, each with its sources. A copy that the plan has saved passes its own on.
fn linked_steps(schedule: &Schedule, module: &Module) -> Vec<StepSummary> {
    /// Of one operand's sources only the latest count, or there could be a link between any two steps.
    const MOST_SOURCES: usize = 64;
    let mut writers: HashMap<ValueId, BTreeSet<Source>> = HashMap::new();
    for &(value, place) in &schedule.inputs {
        if let Place::Input(input) | Place::InputTable(input) = place {
            writers.entry(value).or_default().insert(Source::Input(input));
        }
    }
    let mut steps = Vec::new();
    for (at, step) in schedule.steps.iter().enumerate() {
        let all = step.reads().into_iter().filter_map(|x| writers.get(&x.value));
        let mut sources: BTreeSet<Source> = all.flat_map(|all| all.iter().rev().take(MOST_SOURCES)).copied().collect();
        if let Some((_, summary)) = module.steps.get(steps.len()).filter(|(position, _)| *position == at) {
            steps.push(StepSummary { sources: sources.into_iter().collect(), ..summary.clone() });
            sources = [Source::Step(steps.len() - 1)].into();
        }
        step.writes.iter().for_each(|write| writers.entry(write.tensor.value).or_default().extend(&sources));
    }
    steps
}
