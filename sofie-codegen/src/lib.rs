//! Kernel selection, memory planning and the emitters that write Rust. Programs use it through `sofie-onnx`.

mod cpu;
mod emit;
mod options;
mod pipeline;
mod plan;
mod schedule;
mod state;
mod summary;

pub use options::{Options, Storage};
pub use pipeline::{program_after, stages};
use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};
use sofie_base::packing::{HEADER_BYTES, header};
use sofie_core::ir::Port;
use sofie_core::{RModel, Result};
pub use summary::{BlockSummary, Source, StepSummary, StreamSummary, Summary};

/// How the weights get into the generated code.
#[derive(Clone, Debug)]
pub enum Embed<'a> {
    /// By `include_bytes!` of this path, which is relative to the source file.
    File(&'a str),
    /// As a byte string, given the pieces end to end.
    Literal(&'a [u8]),
}

/// A model as Rust and weights.
#[derive(Debug)]
pub struct Compiled {
    module: emit::Module,
    header: [u8; HEADER_BYTES],
    weights: plan::WeightsFile,
    summary: Summary,
    ports: (Vec<Port>, Vec<Port>),
    constant_inputs: Vec<String>,
}

/// Lowers, optimises, plans and emits `model`.
pub fn compile(model: &RModel, options: &Options) -> Result<Compiled> {
    let mut program = program_after(model, options, pipeline::LAST_PHASE)?;
    let schedule = schedule::Schedule::of(&mut program);
    let plan = plan::Plan::of(&schedule, &mut program.values, options)?;
    let module = emit::Module::of(&model.name, &program, &schedule, &plan, options)?;
    let summary = Summary::of(&program, &schedule, &plan, &module);
    let header = header(module.layout, plan.weights.bytes());
    let ports = (program.split_inputs().0.to_vec(), program.split_outputs().0.to_vec());
    Ok(Compiled { module, header, weights: plan.weights, summary, ports, constant_inputs: program.constant_inputs })
}

impl Compiled {
    /// The items of the module, formatted.
    pub fn source(&self, embed: &Embed) -> String {
        self.module.source(self.embedded(embed))
    }

    /// The items of the module.
    pub fn tokens(&self, embed: &Embed) -> TokenStream {
        self.module.tokens(self.embedded(embed))
    }

    /// The item that holds the weights, if there is one.
    fn embedded(&self, embed: &Embed) -> Option<TokenStream> {
        let bytes = || match embed {
            Embed::File(path) => quote!(include_bytes!(#path)),
            Embed::Literal(bytes) => Literal::byte_string(bytes).into_token_stream(),
        };
        self.embeds_weights().then(|| emit::weights_item(self.weights.bytes(), &bytes()))
    }

    /// Whether the code includes the weights, and so has `Session::new`.
    pub fn embeds_weights(&self) -> bool {
        self.module.embeds_weights
    }

    /// The contents of the weights file, in pieces that cost no copy.
    pub fn weight_pieces(&self) -> Vec<&[u8]> {
        self.weights.pieces(&self.header)
    }

    /// The inputs and the outputs.
    pub fn ports(&self) -> (&[Port], &[Port]) {
        (&self.ports.0, &self.ports.1)
    }

    /// The model's inputs that have a default and are not fed.
    pub fn constant_inputs(&self) -> &[String] {
        &self.constant_inputs
    }

    /// What the model consists of.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}
