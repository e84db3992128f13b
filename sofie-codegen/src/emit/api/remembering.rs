//! The public items of a model that has states.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::{Api, Field, number};

impl Api<'_> {
    /// The methods that `Session` gains.
    pub(super) fn remembering(&self) -> TokenStream {
        let (rt, [_, outputs]) = (&self.runtime, self.results(false));
        let finish = self.program.stream.is_some().then(|| {
            quote! {
                /// Ends the stream, and gives the frames that were still missing. The next run starts a new one.
                pub fn finish(&mut self) -> Result<Outputs<'_>, #rt::Error> {
                    let results = self.0.finish()?;
                    Ok(#outputs)
                }
            }
        });
        let truncate = self.program.states.iter().any(|state| state.growing_axis.is_some()).then(|| {
            quote! {
                /// Cuts each state that grows back to its first `length` steps.
                pub fn truncate(&mut self, length: usize) -> Result<(), #rt::Error> {
                    self.0.truncate(length)
                }
            }
        });
        quote! {
            #[allow(dead_code)]
            impl Session {
                /// Forgets all earlier runs. The session keeps its memory.
                pub fn reset(&mut self) {
                    self.0.reset();
                }

                /// A copy of the state of this name.
                pub fn state(&self, name: &str) -> Result<#rt::AnyTensor, #rt::Error> {
                    self.0.state(name)
                }

                /// Replaces the state of this name.
                pub fn set_state(&mut self, name: &str, value: #rt::AnyView<'_>) -> Result<(), #rt::Error> {
                    self.0.set_state(name, value)
                }

                /// Sets memory aside, so that no run allocates for a cache of `length` steps, or for a stream's block of
                /// that many frames. Other open sizes count as in the last run, or as 1.
                pub fn reserve(&mut self, length: usize) -> Result<(), #rt::Error> {
                    self.0.reserve(length)
                }

                #truncate

                #finish

                /// Like `clone`, but a lack of memory is an error.
                pub fn try_clone(&self) -> Result<Self, #rt::Error> {
                    self.0.try_clone().map(Self)
                }
            }

            /// The clone has the same state, and from now on its own. It shares the weights and the threads.
            impl Clone for Session {
                fn clone(&self) -> Self {
                    self.try_clone().expect("there is memory for a copy of the state")
                }
            }
        }
    }

    /// The session that needs no heap.
    pub(super) fn static_session(&self, arena_bytes: usize, sizes: usize) -> TokenStream {
        let (rt, [parameter, values], [lent, outputs]) = (&self.runtime, self.arguments(), self.results(true));
        let (arena_bytes, sizes) = (number(arena_bytes), number(sizes));
        let lengths = self.outputs.iter().filter_map(|Field { port, name, .. }| {
            let (len, doc) = (number(port.parts[0].count().most()?), format!(" The elements that `{name}` may need."));
            let name = format_ident!("{}_LEN", name.to_string().to_uppercase());
            Some(quote! { #[doc = #doc] pub const #name: usize = #len; })
        });
        let finish = self.program.stream.is_some().then(|| {
            quote! {
                /// Ends the stream, and gives the frames that were still missing. The next run starts a new one.
                pub fn finish<'a>(&mut self, buffers: Buffers<'a>) -> Result<Outputs<'a>, #rt::Error> {
                    let results = self.0.finish(&graph::GRAPH, &graph::WEIGHTS.0, #lent)?;
                    Ok(#outputs)
                }
            }
        });
        quote! {
            #[allow(dead_code)]
            impl Buffers<'_> { #(#lengths)* }

            /// The model with all its memory and its state, which needs no heap. It can be a `static`.
            #[allow(dead_code)]
            #[derive(Clone, Debug)]
            pub struct StaticSession(#rt::engine::StaticRunner<#arena_bytes, #sizes>);

            #[allow(dead_code)]
            impl StaticSession {
                /// A session that has had no run.
                pub const fn new() -> Self {
                    Self(#rt::engine::StaticRunner::NEW)
                }

                /// Forgets all earlier runs.
                pub fn reset(&mut self) {
                    self.0.reset();
                }

                /// Runs the model, and writes the outputs to the caller's buffers.
                pub fn run<'a>(&mut self, #parameter, buffers: Buffers<'a>) -> Result<Outputs<'a>, #rt::Error> {
                    let results = self.0.run(&graph::GRAPH, &graph::WEIGHTS.0, #values, #lent)?;
                    Ok(#outputs)
                }

                #finish
            }

            impl Default for StaticSession {
                fn default() -> Self {
                    Self::new()
                }
            }
        }
    }
}
