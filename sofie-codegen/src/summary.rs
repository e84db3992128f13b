//! What a compiled model consists of, for people to read.

use sofie_core::Dim;
use sofie_core::program::{Port, Program};

use crate::emit::Module;
use crate::plan::Plan;

/// The facts of a compiled model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The name and the type of each input.
    pub inputs: Vec<(String, String)>,
    /// The name and the type of each output.
    pub outputs: Vec<(String, String)>,
    /// The sizes that the inputs settle at run time.
    pub parameters: Vec<String>,
    /// The steps, in the order of the source.
    pub steps: Vec<StepSummary>,
    /// The parts of the arena.
    pub blocks: Vec<BlockSummary>,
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

/// One call of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepSummary {
    /// What it does.
    pub kernel: String,
    /// The ONNX nodes that it stands for.
    pub nodes: Vec<String>,
    /// The types of what it writes.
    pub outputs: Vec<String>,
    /// Its floating-point operations.
    pub flops: Dim,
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
    pub(crate) fn of(program: &Program, plan: &Plan, module: &Module) -> Self {
        let ports = |ports: &[Port]| ports.iter().map(|port| (port.name.clone(), port.to_string())).collect();
        let sizes = program.inputs.iter().filter(|port| !port.is_sequence()).flat_map(|port| &port.parts[0].shape);
        let parameters: indexmap::IndexSet<&str> = sizes.filter_map(Dim::param_name).collect();
        let step = |scheduled: usize| module.steps.partition_point(|(at, _)| *at <= scheduled).saturating_sub(1);
        let blocks = plan.blocks.iter().map(|block| BlockSummary {
            name: program.values[block.value].name.as_deref().unwrap_or("").into(),
            offset: block.offset,
            bytes: block.life.bytes,
            first: step(block.life.first),
            last: step(block.life.last),
        });
        Self {
            inputs: ports(&program.inputs),
            outputs: ports(&program.outputs),
            parameters: parameters.into_iter().map(|name| name.replace("##", "#")).collect(),
            steps: module.steps.iter().map(|(_, step)| step.clone()).collect(),
            blocks: blocks.collect(),
            flops: module.steps.iter().map(|(_, step)| &step.flops).sum(),
            weight_bytes: plan.weights.bytes(),
            arena_bytes: module.arena_bytes,
            buffers: plan.buffers,
            features: module.features.clone(),
        }
    }
}
