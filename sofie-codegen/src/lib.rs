//! Kernel selection, memory planning and the emitters that write Rust. Programs use it through `sofie-onnx`.

mod emit;
mod options;
mod plan;
mod schedule;
mod select;
mod summary;

pub use options::Options;
use proc_macro2::TokenStream;
use sofie_core::program::Port;
use sofie_core::{RModel, Result, lower, passes};
pub use summary::{BlockSummary, StepSummary, Summary};

/// How the weights get into the generated code.
#[derive(Clone, Debug)]
pub enum Embed {
    /// By `include_bytes!` of this path, which is relative to the source file.
    File(String),
    /// As a byte string.
    Literal,
}

/// A model as Rust and weights.
#[derive(Debug)]
pub struct Compiled {
    module: emit::Module,
    weights: Vec<u8>,
    summary: Summary,
    ports: (Vec<Port>, Vec<Port>),
}

/// Lowers, optimises, plans and emits `model`.
pub fn compile(model: &RModel, options: &Options) -> Result<Compiled> {
    let mut program = lower::lower(model, &options.dims)?;
    if options.optimize {
        passes::optimize(&mut program)?;
    }
    select::select_kernels(&mut program, options)?;
    if options.optimize {
        passes::fuse_maps(&mut program)?;
    }
    let schedule = schedule::Schedule::of(&mut program)?;
    let plan = plan::Plan::of(&schedule, &program.values, options)?;
    let module = emit::Module::of(&model.name, &program, &schedule, &plan, options)?;
    let (weights, summary) = (plan.weights.write(module.layout)?, Summary::of(&program, &plan, &module));
    Ok(Compiled { module, weights, summary, ports: (program.inputs, program.outputs) })
}

impl Compiled {
    /// The items of the module, formatted.
    pub fn source(&self, embed: &Embed) -> String {
        self.module.source(embed, &self.weights)
    }

    /// The items of the module.
    pub fn tokens(&self, embed: &Embed) -> TokenStream {
        self.module.tokens(embed, &self.weights)
    }

    /// The contents of the weights file.
    pub fn weights(&self) -> &[u8] {
        &self.weights
    }

    /// The inputs and the outputs.
    pub fn ports(&self) -> (&[Port], &[Port]) {
        (&self.ports.0, &self.ports.1)
    }

    /// What the model consists of.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}
