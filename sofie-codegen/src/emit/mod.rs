//! Writes a planned model as Rust: a private module that runs it, and the public items around that.

mod api;
mod arguments;
mod format;
mod graph;
mod lanes;
mod layout;
mod map;
mod names;
mod scalar;
mod sizes;
mod step;

use graph::Emitter;
use indexmap::IndexSet;
use proc_macro2::{Literal, TokenStream, TokenTree};
use quote::quote;
use sofie_core::ir::{Port, Program};
use sofie_core::{Dim, Error, Result};

use crate::plan::Plan;
use crate::schedule::Schedule;
use crate::{Options, StepSummary};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PRIVATE_HEADING: &str = "#[allow(unused, clippy::all, clippy::pedantic, clippy::nursery)]\nmod graph";

/// A generated module, but for its weights.
#[derive(Debug)]
pub struct Module {
    runtime: TokenStream,
    /// The items that need no heap, those that do, and those of the private module.
    public: TokenStream,
    session: TokenStream,
    private: TokenStream,
    /// The module with the user's own Rust, or nothing. It stays text, to keep its comments.
    custom: String,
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

fn parsed(rust: &str) -> Result<TokenStream> {
    rust.parse().map_err(|error| Error::invalid(format!("the generated code is not Rust: {error}")))
}

impl Module {
    pub fn of(name: &str, program: &Program, schedule: &Schedule, plan: &Plan, options: &Options) -> Result<Self> {
        let runtime = &options.runtime;
        syn::parse_str::<syn::Path>(runtime)
            .map_err(|_| Error::invalid(format!("{runtime:?} is not the path of a crate or module")))?;
        let mut emitter = Emitter::new(&program.values, schedule, plan, options);
        varying(&program.inputs).iter().for_each(|dim| drop(emitter.sizes.slot(dim)));
        let input_sizes = emitter.sizes.slots.len();
        let forward = emitter.forward(&varying(&program.outputs))?;
        let [inputs, outputs] = [&program.inputs, &program.outputs]
            .map(|ports| ports.iter().map(|port| port_constant(&mut emitter, port)).collect::<Vec<_>>().join(", "));
        let is_plain = |port: &Port| api::is_lendable(port) && port.parts[0].fixed_shape().is_some();
        let is_fixed = program.inputs.iter().chain(&program.outputs).all(is_plain)
            && plan.buffers == 0
            && !emitter.has_varying_scratch
            && !emitter.features.contains("strings");
        let embeds_weights = options.embeds(plan.weights.bytes())?;
        emitter.features.extend((!is_fixed || !embeds_weights).then_some("alloc"));

        let lanes: String = emitter.lanes.iter().map(|(expr, name)| lanes::definition(name, expr)).collect();
        let Emitter { sizes, functions, parts, places, steps, features, scratch_bytes, .. } = emitter;
        let names: Vec<String> = steps.iter().map(|(_, step)| step_name(&step.nodes)).collect();
        let strings: Vec<&String> = program.strings.iter().filter(|_| features.contains("strings")).collect();
        let mut private = format!(
            "use runtime::engine::{{Aligned, Context, Fault, Frame, Graph, Int, Machine, Place, Size, Stop, view}};
            use runtime::engine::{{Integer, Number, Real}};
            use runtime::kernels::{{self, Lanes}};
            use runtime::{{ElementType, Extent, Port, packing, reference, simd::Simd}};
            pub const INPUTS: &[Port] = &[{inputs}];
            pub const OUTPUTS: &[Port] = &[{outputs}];"
        );
        private +=
            &format!("fn forward(m: &mut Machine) -> Result<(), Stop> {{ {forward} Ok(()) }} {}", parts.concat());
        for (body, name) in &functions {
            private += &format!("fn {name}(f: &mut Frame, cx: &mut Context) -> Result<(), Fault> {{ {body} }}");
        }
        private += &lanes;
        let mut private = parsed(&private)?;
        let layout = layout::hash(&private, &strings, places.iter().map(|(value, name)| (name, plan.places[value])));
        let mut constants = format!(
            "pub static GRAPH: Graph = Graph {{
                inputs: INPUTS, outputs: OUTPUTS, steps: &{names:?}, strings: &{strings:?},
                sizes: {}, input_sizes: {input_sizes}, buffers: {}, arena_bytes: {}, scratch_bytes: {scratch_bytes},
                weight_bytes: {}, layout: {layout:#x}, profiled: {}, forward,
            }};",
            sizes.slots.len(),
            plan.buffers,
            plan.arena_bytes,
            plan.weights.bytes(),
            options.profile,
        );
        constants
            .extend(sizes.slots.values().enumerate().map(|(slot, name)| format!("const {name}: Size = Size({slot});")));
        constants.extend(
            places.iter().map(|(value, name)| format!("const {name}: Place = Place::{:?};", plan.places[value])),
        );
        private.extend(parsed(&constants)?);

        // The engine aligns the caller's arena itself, which may cost all but one byte of a cache line.
        let arena_bytes =
            Some(plan.arena_bytes + scratch_bytes).filter(|&bytes| bytes > 0).map_or(0, |bytes| bytes + 63);
        let features = Vec::from_iter(features);
        let heapless = (is_fixed && embeds_weights).then_some(api::Heapless { arena_bytes, sizes: sizes.slots.len() });
        let api = api::Api::new(name, program, runtime, embeds_weights)?;
        let (runtime, public) = (parsed(runtime)?, api.public(heapless));
        let public = quote! { #runtime::require!(#VERSION #(, #features)*); #public };
        let session = api.session();
        let custom =
            options.custom_source.iter().map(|rust| format!("\n#[allow(dead_code)]\nmod custom {{\n{rust}\n}}\n"));
        let custom: String = custom.collect();
        parsed(&custom).map_err(|_| Error::invalid("the source of the custom operators is not Rust"))?;
        Ok(Self { runtime, public, session, private, custom, embeds_weights, layout, steps, features, arena_bytes })
    }

    fn private_items(&self, weights: Option<TokenStream>) -> impl Iterator<Item = TokenTree> {
        let runtime = &self.runtime;
        quote!(use #runtime as runtime;).into_iter().chain(self.private.clone()).chain(weights.unwrap_or_default())
    }

    pub fn tokens(&self, weights: Option<TokenStream>) -> TokenStream {
        let (Self { runtime, public, session, .. }, private) = (self, self.private_items(weights));
        let heading = parsed(PRIVATE_HEADING).unwrap_or_default();
        let custom = parsed(&self.custom).unwrap_or_default();
        quote! { #public #runtime::with_heap! { #session } #heading { #(#private)* } #custom }
    }

    pub fn source(&self, weights: Option<TokenStream>) -> String {
        let (public, session) = (format::formatted(self.public.clone()), format::indented(self.session.clone()));
        let (runtime, private) =
            (self.runtime.to_string().replace(' ', ""), format::indented(self.private_items(weights)));
        format!(
            "// Generated by sofie {VERSION}. Change the model, not this file.\n\n{public}\n{runtime}::with_heap! {{\n{session}}}\n\n{PRIVATE_HEADING} {{\n{private}}}\n{}",
            self.custom
        )
    }
}

/// The item that embeds a weights file of `len` bytes, given the expression for those.
pub fn weights_item(len: usize, bytes: &TokenStream) -> TokenStream {
    let len = Literal::usize_unsuffixed(len);
    quote! { pub static WEIGHTS: Aligned<[u8; #len]> = Aligned(*#bytes); }
}

fn port_constant(emitter: &mut Emitter, port: &Port) -> String {
    let mut extent = |dim: &Dim| match dim.to_usize() {
        Some(size) => format!("Extent::Fixed({size})"),
        None => format!("Extent::variable({:?}, {})", dim.to_string().replace("##", "#"), emitter.sizes.slot(dim)),
    };
    let shape = extents(port).iter().map(&mut extent).collect::<Vec<_>>().join(", ");
    let optional =
        port.presence.as_ref().map(|presence| format!(".optional({})", extent(presence))).unwrap_or_default();
    let rank = port.rank.as_ref().map(|rank| format!(".with_dynamic_rank({})", extent(rank))).unwrap_or_default();
    let (kind, ty) = (if port.is_sequence() { "sequence" } else { "tensor" }, port.parts[0].ty);
    emitter.uses_type(ty);
    let labels = if port.labels.is_empty() { String::new() } else { format!(".labelled(&{:?})", port.labels) };
    format!("Port::{kind}({:?}, ElementType::{ty:?}, &[{shape}]){optional}{rank}{labels}", port.name)
}

/// How errors and profiles name a step.
fn step_name(nodes: &[String]) -> String {
    match nodes {
        [] => "the model".into(),
        [first, .., last] if nodes.len() > 3 => format!("{first} to {last}"),
        _ => nodes.join(", "),
    }
}
