//! The public items of a generated module. Programs are written against these, so they only ever grow.

mod remembering;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};
use sofie_base::ElementType;
use sofie_core::Dim;
use sofie_core::ir::{Port, Program};

use super::names::{Namer, quoted};
use super::scalar::public_type;
use super::tokens::number;

/// What `run_in` needs.
pub struct Heapless {
    pub arena_bytes: usize,
    pub sizes: usize,
}

pub struct Api<'p> {
    name: &'p str,
    runtime: TokenStream,
    inputs: Vec<Field<'p>>,
    outputs: Vec<Field<'p>>,
    program: &'p Program,
    embeds_weights: bool,
}

/// A port as a field of `Inputs` or `Outputs`.
struct Field<'p> {
    port: &'p Port,
    name: Ident,
    element: TokenStream,
    rank: Literal,
    /// The port's name and type, for doc comments.
    signature: String,
}

/// Whether a caller can give the buffer for this output.
pub fn is_lendable(port: &Port) -> bool {
    !port.is_sequence() && port.presence.is_none() && port.parts[0].ty != ElementType::String
}

impl<'p> Api<'p> {
    pub fn new(name: &'p str, program: &'p Program, runtime: &TokenStream, embeds_weights: bool) -> Self {
        let fields = |ports: &'p [Port], kind: &str| {
            let mut namer = Namer::default();
            let field = |port: &'p Port| Field {
                port,
                name: format_ident!("{}", namer.name(&port.name, kind)),
                element: public_type(port.parts[0].ty, runtime),
                rank: number(port.parts[0].rank()),
                signature: quoted(&format!("{}: {port}", port.name)),
            };
            ports.iter().map(field).collect()
        };
        let (inputs, outputs) =
            (fields(program.split_inputs().0, "input"), fields(program.split_outputs().0, "output"));
        Self { name, runtime: runtime.clone(), inputs, outputs, program, embeds_weights }
    }

    /// `Inputs` or `Outputs`, with the shapes that are fixed as constants.
    fn structure(&self, name: &str, fields: &[Field]) -> TokenStream {
        let (rt, doc, name) =
            (&self.runtime, format!(" The {} of one run.", name.to_lowercase()), format_ident!("{name}"));
        let declarations = fields.iter().map(|Field { port, name, element, rank, signature }| {
            let ty =
                if port.is_sequence() { quote!(&'a [#rt::AnyTensor]) } else { quote!(#rt::View<'a, #element, #rank>) };
            let (ty, doc) = (if port.presence.is_some() { quote!(Option<#ty>) } else { ty }, format!(" {signature}"));
            quote! { #[doc = #doc] pub #name: #ty, }
        });
        let shape = |Field { port, name, rank, .. }: &Field| {
            let sizes = port.parts[0].fixed_shape().filter(|_| !port.is_sequence())?.into_iter().map(number);
            let (doc, name) =
                (format!(" The shape of `{name}`."), format_ident!("{}_SHAPE", name.to_string().to_uppercase()));
            Some(quote! { #[doc = #doc] pub const #name: [usize; #rank] = [#(#sizes),*]; })
        };
        let labels = |Field { port, name, .. }: &Field| {
            let (labels, doc) = (&port.labels, format!(" The class of each column of `{name}`."));
            let name = format_ident!("{}_LABELS", name.to_string().to_uppercase());
            (!labels.is_empty())
                .then(|| quote! { #[doc = #doc] pub const #name: &'static [&'static str] = &[#(#labels),*]; })
        };
        let shapes: Vec<TokenStream> =
            fields.iter().filter_map(shape).chain(fields.iter().filter_map(labels)).collect();
        let shapes = (!shapes.is_empty()).then(|| quote! { #[allow(dead_code)] impl #name<'_> { #(#shapes)* } });
        let lifetime = (!fields.is_empty()).then(|| quote!(<'a>));
        quote! {
            #[doc = #doc]
            #[allow(dead_code)]
            #[derive(Clone, Copy, Debug)]
            pub struct #name #lifetime { #(#declarations)* }
            #shapes
        }
    }

    /// The parameter that takes the inputs, and the slice of their values.
    fn arguments(&self) -> [TokenStream; 2] {
        let names = self.inputs.iter().map(|field| &field.name);
        let parameter = if self.inputs.is_empty() { quote!(_: Inputs) } else { quote!(inputs: Inputs<'_>) };
        [parameter, quote!(&[#((&inputs.#names).into()),*])]
    }

    /// With `lends`, the slice of the caller's buffers. Then the `Outputs` of `results`.
    fn results(&self, lends: bool) -> [TokenStream; 2] {
        let (rt, mut buffers, mut fields) = (&self.runtime, Vec::new(), Vec::new());
        for (at, Field { port, name, .. }) in self.outputs.iter().enumerate() {
            let (at, is_lent) = (number(at), lends && is_lendable(port));
            buffers.push(if is_lent {
                quote!(#rt::engine::Lent::new(buffers.#name))
            } else {
                quote!(#rt::engine::Lent::default())
            });
            fields.push(if is_lent {
                quote!(#name: results.within(#at, buffers.#name)?)
            } else {
                quote!(#name: results.get(#at)?)
            });
        }
        [if lends { quote!(&mut [#(#buffers),*]) } else { quote!(&mut []) }, quote!(Outputs { #(#fields),* })]
    }

    fn lends(&self) -> bool {
        self.outputs.iter().any(|field| is_lendable(field.port))
    }

    /// The items that need no heap.
    pub fn public(&self, heapless: Option<Heapless>) -> TokenStream {
        let rt = &self.runtime;
        let (inputs, outputs) = (self.structure("Inputs", &self.inputs), self.structure("Outputs", &self.outputs));
        let buffers = self.outputs.iter().filter(|field| is_lendable(field.port)).map(
            |Field { name, element, signature, .. }| {
                let doc = format!(" Room for {signature}");
                quote! { #[doc = #doc] pub #name: &'a mut [#element], }
            },
        );
        let buffers = self.lends().then(|| {
            quote! {
                /// The caller's memory for the outputs. A buffer may be longer than its output.
                #[allow(dead_code)]
                #[derive(Debug)]
                pub struct Buffers<'a> { #(#buffers)* }
            }
        });
        let heapless = heapless.map(|Heapless { arena_bytes, sizes }| {
            if !self.program.states.is_empty() {
                return self.static_session(arena_bytes, sizes);
            }
            let ([parameter, values], [lent, outputs]) = (self.arguments(), self.results(true));
            let (arena_bytes, sizes) = (number(arena_bytes), number(sizes));
            quote! {
                /// The length of the arena that [`run_in`] needs.
                #[allow(dead_code)]
                pub const ARENA_BYTES: usize = #arena_bytes;

                /// Runs the model in the caller's memory, without a heap. The arena need not be aligned or cleared.
                #[allow(dead_code)]
                pub fn run_in<'a>(arena: &mut [u8], #parameter, buffers: Buffers<'a>) -> Result<Outputs<'a>, #rt::Error> {
                    let sizes = &mut [0; #sizes];
                    let results = #rt::engine::run_in(&graph::GRAPH, &graph::WEIGHTS.0, arena, sizes, #values, #lent)?;
                    Ok(#outputs)
                }
            }
        });
        quote! { #inputs #outputs #buffers #heapless }
    }

    /// The method `infer` and the standalone function, for a model of one tensor in and one out.
    fn infer(&self) -> Option<[TokenStream; 2]> {
        let ([input], [output]) = (&self.inputs[..], &self.outputs[..]) else { return None };
        if [input, output].iter().any(|field| field.port.is_sequence() || field.port.presence.is_some()) {
            return None;
        }
        let (rt, shape) = (&self.runtime, &input.port.parts[0].shape);
        let varying = shape.iter().filter(|size| size.fixed().is_none()).count();
        let takes_slice = varying == 0 || varying == 1 && !shape.contains(&Dim::ZERO);
        let Field { element, rank, .. } = input;
        let (parameter, view) = match takes_slice {
            true => (
                quote!(input: &[#element]),
                quote!(let input = #rt::engine::shaped::<_, #rank>(&graph::INPUTS[0], input)?;),
            ),
            false => (quote!(input: #rt::View<'_, #element, #rank>), quote!()),
        };
        let doc = format!(
            " Takes {}{}, and gives {}.",
            input.signature,
            if takes_slice { " in row-major order" } else { "" },
            output.signature
        );
        let Field { element, rank, .. } = output;
        let method = quote! {
            #[doc = #doc]
            pub fn infer(&mut self, #parameter) -> Result<#rt::View<'_, #element, #rank>, #rt::Error> {
                #view
                self.0.run(&[(&input).into()], &mut [])?.get(0)
            }
        };
        let function = quote! {
            #[doc = #doc]
            ///
            /// This sets up a [`Session`] for each call. Keep one to save that.
            #[allow(dead_code)]
            pub fn infer(#parameter) -> Result<#rt::Tensor<#element, #rank>, #rt::Error> {
                #rt::engine::owned(Session::new().infer(input)?)
            }
        };
        Some([method, if self.embeds_weights && self.program.states.is_empty() { function } else { quote!() }])
    }

    /// The items that need a heap.
    pub fn session(&self) -> TokenStream {
        let rt = &self.runtime;
        let ports = |verb: &str, fields: &[Field]| {
            fields.iter().map(|field| format!(" - {verb} {}", field.signature)).collect::<Vec<_>>()
        };
        let title =
            if self.name.is_empty() { " The model".into() } else { format!(" The model {}", quoted(self.name)) };
        let doc = [
            vec![title + ", with the memory that it runs in.", String::new()],
            ports("takes", &self.inputs),
            ports("gives", &self.outputs),
        ]
        .concat();
        let ([parameter, values], [_, outputs], [lent, lent_outputs]) =
            (self.arguments(), self.results(false), self.results(true));
        let [method, function] = self.infer().unwrap_or_default();
        let run_into = self.lends().then(|| {
            quote! {
                /// Like [`Session::run`], but writes the outputs to the caller's buffers.
                pub fn run_into<'a>(&'a mut self, #parameter, buffers: Buffers<'a>) -> Result<Outputs<'a>, #rt::Error> {
                    let results = self.0.run(#values, #lent)?;
                    Ok(#lent_outputs)
                }
            }
        });
        let new = self.embeds_weights.then(|| {
            quote! {
                /// A session on the embedded weights, which all sessions share.
                pub fn new() -> Self {
                    Self(#rt::engine::Runner::new(&graph::GRAPH, &graph::WEIGHTS.0))
                }
            }
        });
        let default =
            self.embeds_weights.then(|| quote! { impl Default for Session { fn default() -> Self { Self::new() } } });
        let remembering = (!self.program.states.is_empty()).then(|| self.remembering());
        quote! {
            #(#[doc = #doc])*
            #[allow(dead_code)]
            #[derive(Debug)]
            pub struct Session(#rt::engine::Runner);

            #[allow(dead_code)]
            impl Session {
                #new

                /// A session on the weights of a file, which must be for a model of this architecture.
                pub fn with_weights(weights: #rt::Weights) -> Result<Self, #rt::Error> {
                    #rt::engine::Runner::with_weights(&graph::GRAPH, weights).map(Self)
                }

                /// Lets large steps use this many threads. More than one needs the runtime's feature `threads`.
                pub fn set_threads(&mut self, threads: usize) -> Result<(), #rt::Error> {
                    self.0.set_threads(threads)
                }

                #method

                /// Runs the model. It allocates only for sizes that are larger than any before.
                pub fn run(&mut self, #parameter) -> Result<Outputs<'_>, #rt::Error> {
                    let results = self.0.run(#values, &mut [])?;
                    Ok(#outputs)
                }

                #run_into
            }

            #default

            #remembering

            impl #rt::engine::Generated for Session {
                fn runner(&self) -> &#rt::engine::Runner { &self.0 }
                fn runner_mut(&mut self) -> &mut #rt::engine::Runner { &mut self.0 }
            }

            #function
        }
    }
}
