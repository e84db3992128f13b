//! Writes a planned model as Rust: a private module that runs it, and the public items around that.

mod api;
mod arguments;
mod custom;
mod fingerprint;
mod format;
mod graph;
mod kernels;
mod lanes;
mod names;
mod scalar;
mod sizes;
mod state;
mod step;
mod tokens;

use graph::Emitter;
use indexmap::IndexSet;
use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};
use sofie_base::packing::Place;
use sofie_core::ir::{Port, Program};
use sofie_core::{Dim, Error, Result};
use tokens::{array, number, variant};

use crate::cpu::region::StageKind;
use crate::plan::Plan;
use crate::schedule::Schedule;
use crate::{Options, StepSummary};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const INDENT: &str = "    ";
/// How many constants are formatted at a time.
const CONSTANTS_AT_ONCE: usize = 256;

/// A generated module, but for its weights.
#[derive(Debug)]
pub struct Module {
    runtime: TokenStream,
    /// The items that need no heap, those that do, and runs of those of the private module.
    public: TokenStream,
    session: TokenStream,
    private: Vec<TokenStream>,
    /// The user's own Rust for the module `custom`: as text, which keeps its comments, and as tokens.
    custom: Option<(String, TokenStream)>,
    pub embeds_weights: bool,
    /// A hash of all that settles how the weights are read.
    pub layout: u64,
    /// The steps that run, each with its position in the schedule.
    pub steps: Vec<(usize, StepSummary)>,
    pub features: Vec<&'static str>,
    /// What a caller's arena must have.
    pub arena_bytes: usize,
}

/// The sizes of a port that the engine knows: a tensor's shape, or a sequence's tensors and elements.
fn extents(port: &Port) -> Vec<Dim> {
    match &port.parts[..] {
        [data, table] => vec![table.shape[0].clone(), data.count()],
        parts => parts[0].shape.clone(),
    }
}

fn varying(ports: &[Port]) -> Vec<Dim> {
    let sizes =
        ports.iter().flat_map(|port| extents(port).into_iter().chain(port.presence.clone()).chain(port.rank.clone()));
    sizes.filter(|dim| dim.to_usize().is_none()).collect::<IndexSet<_>>().into_iter().collect()
}

impl Module {
    pub fn of(name: &str, program: &Program, schedule: &Schedule, plan: &Plan, options: &Options) -> Result<Self> {
        let runtime = syn::parse_str::<syn::Path>(&options.runtime)
            .map_err(|_| Error::invalid(format!("{:?} is not the path of a crate or module", options.runtime)))?
            .into_token_stream();
        let mut emitter = Emitter::new(&program.values, schedule, plan, options);
        for size in varying(&program.inputs) {
            emitter.sizes.slot(&size);
        }
        let input_sizes = emitter.sizes.slots.len();
        let (inputs, outputs) = (program.split_inputs().0, program.split_outputs().0);
        let forward = emitter.forward(&[varying(outputs), state::varying(schedule)].concat())?;
        let mut private = vec![quote!(use #runtime as runtime;), imports_and_ports(&mut emitter, program), forward];
        private.extend(state::layout(&mut emitter, program));
        private.append(&mut emitter.parts);
        private.append(&mut emitter.functions);
        private.extend(emitter.formulas.iter().map(|((kind, expr), name)| match kind {
            StageKind::Lanes => lanes::definition(name, expr),
            _ => scalar::definition(name, expr),
        }));

        let is_plain = |port: &Port| api::is_lendable(port) && port.parts[0].fixed_shape().is_some();
        let is_block = |port: &Port| {
            api::is_lendable(port) && port.stream_axis.is_some() && port.parts[0].count().most().is_some()
        };
        let is_fixed = inputs.iter().all(is_plain)
            && outputs.iter().all(|port| is_plain(port) || is_block(port))
            && !schedule.states.iter().any(|state| state.overwrites)
            && plan.buffers == 0
            && !emitter.has_varying_scratch
            && !emitter.features.contains("strings");
        let embeds_weights = options.embeds(plan.weights.bytes())?;
        emitter.features.extend((!is_fixed || !embeds_weights).then_some("alloc"));

        let strings: Vec<&String> = program.strings.iter().filter(|_| emitter.features.contains("strings")).collect();
        let places = emitter.places.iter().map(|(value, name)| (name, plan.places[value]));
        let layout = fingerprint::of(&private[1..], &strings, places);
        private.push(graph_item(&emitter, program, &strings, input_sizes, layout));
        private.extend(constants(&emitter).chunks(CONSTANTS_AT_ONCE).map(|run| quote!(#(#run)*)));

        // The engine aligns the caller's arena itself, which may cost all but one byte of a cache line.
        let Emitter { sizes, steps, features, scratch_bytes, .. } = emitter;
        let arena_bytes =
            Some(plan.arena_bytes + scratch_bytes).filter(|&bytes| bytes > 0).map_or(0, |bytes| bytes + 63);
        let features = Vec::from_iter(features);
        let heapless = (is_fixed && embeds_weights).then_some(api::Heapless { arena_bytes, sizes: sizes.slots.len() });
        let api = api::Api::new(name, program, &runtime, embeds_weights);
        let (public, session) = (api.public(heapless), api.session());
        let public = quote! { #runtime::require!(#VERSION #(, #features)*); #public };
        let custom = options.custom_source.as_ref().map(|rust| rust.parse().map(|tokens| (rust.clone(), tokens)));
        let custom =
            custom.transpose().map_err(|_| Error::invalid("the source of the custom operators is not Rust"))?;
        Ok(Self { runtime, public, session, private, custom, embeds_weights, layout, steps, features, arena_bytes })
    }

    pub fn tokens(&self, weights: Option<TokenStream>) -> TokenStream {
        let Self { runtime, public, session, private, .. } = self;
        let custom = self.custom.iter().map(|(_, tokens)| tokens);
        quote! {
            #public
            #runtime::with_heap! { #session }
            #[allow(unused, clippy::all, clippy::pedantic, clippy::nursery)]
            mod graph { #(#private)* #weights }
            #(#[allow(dead_code)] mod custom { #custom })*
        }
    }

    /// The same items as [`Module::tokens`], formatted. The modules are put together here, since no formatter looks into
    /// a macro's arguments or keeps comments.
    pub fn source(&self, weights: Option<TokenStream>) -> String {
        let runtime = self.runtime.to_string().replace(' ', "");
        let (public, session) = (format::formatted([&self.public], ""), format::formatted([&self.session], INDENT));
        let private = format::formatted(self.private.iter().chain(&weights), INDENT);
        let mut source = format!("// Generated by sofie {VERSION}. Change the model, not this file.\n\n{public}");
        source += &format!("\n{runtime}::with_heap! {{\n{session}}}\n");
        source +=
            &format!("\n#[allow(unused, clippy::all, clippy::pedantic, clippy::nursery)]\nmod graph {{\n{private}}}\n");
        source
            .extend(self.custom.iter().map(|(rust, _)| format!("\n#[allow(dead_code)]\nmod custom {{\n{rust}\n}}\n")));
        source
    }
}

/// The item that embeds a weights file of `len` bytes, given the expression for those.
pub fn weights_item(len: usize, bytes: &TokenStream) -> TokenStream {
    let len = number(len);
    quote! { pub static WEIGHTS: Aligned<[u8; #len]> = Aligned(*#bytes); }
}

fn imports_and_ports(emitter: &mut Emitter, program: &Program) -> TokenStream {
    let [inputs, outputs] = [program.split_inputs().0, program.split_outputs().0]
        .map(|ports| array(ports.iter().map(|port| port_constant(emitter, port))));
    quote! {
        use runtime::engine::{Aligned, Context, Fault, Frame, Graph, Int, Machine, Place, Size, Stop, view};
        use runtime::engine::{Integer, Number, Real};
        use runtime::engine::kernels::{self, region::{Lanes, Operand, Scalars, Stage}};
        use runtime::{ElementType, Extent, Port, packing, reference, simd::Simd};
        pub const INPUTS: &[Port] = &#inputs;
        pub const OUTPUTS: &[Port] = &#outputs;
    }
}

fn extent(emitter: &mut Emitter, dim: &Dim) -> TokenStream {
    match dim.to_usize().map(number) {
        Some(size) => quote!(Extent::Fixed(#size)),
        None => {
            let (name, slot) = (dim.to_string().replace("##", "#"), emitter.sizes.slot(dim));
            quote!(Extent::variable(#name, #slot))
        }
    }
}

fn place(place: Place) -> TokenStream {
    let (kind, position) = match place {
        Place::Arena(offset) => (quote!(Arena), offset),
        Place::Buffer(buffer) => (quote!(Buffer), buffer),
        Place::Weights(offset) => (quote!(Weights), offset),
        Place::Input(input) => (quote!(Input), input),
        Place::InputTable(input) => (quote!(InputTable), input),
        Place::Output(output) => (quote!(Output), output),
        Place::OutputTable(output) => (quote!(OutputTable), output),
    };
    let position = number(position);
    quote!(Place::#kind(#position))
}

fn port_constant(emitter: &mut Emitter, port: &Port) -> TokenStream {
    let mut extent = |dim: &Dim| extent(emitter, dim);
    let stream_axis = port.stream_axis.map(number).into_iter();
    let shape = array(extents(port).iter().map(&mut extent));
    let [presence, rank] = [&port.presence, &port.rank].map(|size| size.as_ref().map(&mut extent).into_iter());
    let labels = (!port.labels.is_empty()).then(|| array(&port.labels)).into_iter();
    let kind = if port.is_sequence() { quote!(sequence) } else { quote!(tensor) };
    emitter.uses_type(port.parts[0].ty);
    let (name, ty) = (&port.name, variant(port.parts[0].ty));
    quote!(Port::#kind(#name, ElementType::#ty, &#shape) #(.optional(#presence))* #(.with_dynamic_rank(#rank))* #(.labelled(&#labels))* #(.streamed(#stream_axis))*)
}

/// The description of the model that the engine runs.
fn graph_item(
    emitter: &Emitter,
    program: &Program,
    strings: &[&String],
    input_sizes: usize,
    layout: u64,
) -> TokenStream {
    let (plan, profiled) = (emitter.plan, emitter.options.profile);
    let (steps, strings) = (array(emitter.steps.iter().map(|(_, step)| step_name(&step.nodes))), array(strings));
    let [sizes, input_sizes, buffers] = [emitter.sizes.slots.len(), input_sizes, plan.buffers].map(number);
    let [arena_bytes, scratch_bytes, weight_bytes] =
        [plan.arena_bytes, emitter.scratch_bytes, plan.weights.bytes()].map(number);
    let (layout, constant_inputs) = (Literal::u64_unsuffixed(layout), array(&program.constant_inputs));
    let state = tokens::option((!program.states.is_empty()).then(|| quote!(&STATE)));
    quote! {
        pub static GRAPH: Graph = Graph {
            inputs: INPUTS, outputs: OUTPUTS, constant_inputs: &#constant_inputs, state: #state, steps: &#steps, strings: &#strings,
            sizes: #sizes, input_sizes: #input_sizes, buffers: #buffers, arena_bytes: #arena_bytes,
            scratch_bytes: #scratch_bytes, weight_bytes: #weight_bytes, layout: #layout, profiled: #profiled, forward,
        };
    }
}

/// The constants that name the slots of sizes and the places of tensors.
fn constants(emitter: &Emitter) -> Vec<TokenStream> {
    let slots = emitter
        .sizes
        .slots
        .values()
        .zip((0usize..).map(number))
        .map(|(name, slot)| quote!(const #name: Size = Size(#slot);));
    let places = emitter.places.iter().map(|(value, name)| {
        let place = place(emitter.plan.places[value]);
        quote!(const #name: Place = #place;)
    });
    slots.chain(places).collect()
}

/// How errors and profiles name a step.
fn step_name(nodes: &[String]) -> String {
    match nodes {
        [] => "the model".into(),
        [first, .., last] if nodes.len() > 3 => format!("{first} to {last}"),
        _ => nodes.join(", "),
    }
}
