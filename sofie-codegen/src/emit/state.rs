//! The description of a model's states, by which the engine keeps them between calls.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_core::Dim;
use sofie_core::ir::{Program, ReservedSize};

use super::graph::Emitter;
use super::tokens::{array, number, option};
use super::{extent, place, port_constant};
use crate::schedule::Schedule;

/// The sizes that the engine reads after a run.
pub fn varying(schedule: &Schedule) -> Vec<Dim> {
    let sizes = schedule.states.iter().flat_map(|state| state.next_shape.iter().chain([&state.next_start]));
    sizes.filter(|size| size.fixed().is_none()).cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

/// The item `STATE`, if the model has states.
pub fn layout(emitter: &mut Emitter, program: &Program) -> Option<TokenStream> {
    let (schedule, plan) = (emitter.schedule, emitter.plan);
    if program.states.is_empty() {
        return None;
    }
    let ports = array(program.split_inputs().1.iter().map(|port| port_constant(emitter, port)));
    let homes = array(schedule.states.iter().zip(&plan.states).zip(&program.states).map(|((update, &home), state)| {
        let (place, start) = (place(home), option(update.start.as_ref().map(|start| emitter.sizes.slot(start))));
        let next_start = extent(emitter, &update.next_start);
        let next_shape = array(update.next_shape.iter().map(|size| extent(emitter, size)));
        let axis = option(state.growing_axis.map(number));
        quote!(StateHome { place: #place, start: #start, next_start: #next_start, next_shape: &#next_shape, growing_axis: #axis })
    }));
    let reserved_sizes = array(program.reserved_sizes.iter().map(|ReservedSize { size, grows, plus }| {
        let (size, plus) = (emitter.sizes.slot(size), number(*plus));
        quote!(ReservedSize { size: #size, grows: #grows, plus: #plus })
    }));
    let (arena_bytes, overwrites) = (number(plan.state_bytes), schedule.states.iter().any(|state| state.overwrites));
    let warm_up = number(program.stream.as_ref().map_or(0, |stream| stream.warm_up));
    let ending = option(program.stream.as_ref().and_then(|stream| stream.ending).map(number));
    Some(quote! {
        use runtime::engine::{ReservedSize, StateHome, StateLayout};
        static STATE: StateLayout = StateLayout {
            ports: &#ports, homes: &#homes, arena_bytes: #arena_bytes, overwrites: #overwrites,
            reserved_sizes: &#reserved_sizes, warm_up: #warm_up, ending: #ending,
        };
    })
}
