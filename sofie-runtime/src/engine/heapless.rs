//! Runs a model in memory of a fixed size, without a heap.

use super::frame::Memory;
use super::machine::isa;
use super::{Graph, Lent, Machine, Results, inputs, weights};
use crate::simd::{Aligned, Context, Cpu};
use crate::{Error, Value};

/// Runs a model of fixed sizes. `arena` need not be aligned, and `sizes` has [`Graph::sizes`] elements.
pub fn run_in<'a>(
    graph: &'static Graph,
    weights: &[u8],
    arena: &mut [u8],
    sizes: &'a mut [i64],
    values: &[Value<'_>],
    lent: &mut [Lent<'_>],
) -> Result<Results<'a>, Error> {
    let (got, used) = (arena.len(), graph.scratch_bytes + graph.arena_bytes);
    let aligned = match used {
        0 => Some(&mut [][..]),
        _ if got < used + 63 => None,
        _ => arena.split_at_mut_checked(arena.as_ptr().addr().wrapping_neg() % 64).map(|(_, aligned)| aligned),
    };
    let aligned = aligned.ok_or_else(|| Error::argument("the arena has {} bytes, but needs {}", &[got, used + 63]))?;
    bind(graph, values, sizes)?;
    forward(graph, weights, aligned, sizes, values, lent)?;
    Ok(Results::new(graph, sizes))
}

fn bind(graph: &'static Graph, values: &[Value<'_>], sizes: &mut [i64]) -> Result<(), Error> {
    if inputs::bind(graph, values, sizes)? {
        return Err(Error::argument("without a heap, inputs must lie in row-major order without gaps", &[]));
    }
    Ok(())
}

/// `memory` is the scratch memory and then the arena.
fn forward(
    graph: &'static Graph,
    weights: &[u8],
    memory: &mut [u8],
    sizes: &mut [i64],
    values: &[Value<'_>],
    lent: &mut [Lent<'_>],
) -> Result<(), Error> {
    weights::check(graph, weights)?;
    let (reserved, arena) = memory.split_at_mut(graph.scratch_bytes);
    let cx = Context::within(Cpu::new(isa()?, 1), reserved);
    Memory::with(graph, weights, values, arena, lent, |memory| Machine::new(memory, sizes, cx).run(graph))
}

/// All the memory of a model with states of fixed sizes. It starts as zeros, so that a `static` one takes no flash.
#[derive(Clone)]
pub struct StaticRunner<const BYTES: usize, const SIZES: usize> {
    memory: Aligned<[u8; BYTES]>,
    sizes: [i64; SIZES],
}

impl<const BYTES: usize, const SIZES: usize> StaticRunner<BYTES, SIZES> {
    pub const NEW: Self = Self { memory: Aligned([0; BYTES]), sizes: [0; SIZES] };

    pub fn reset(&mut self) {
        self.memory.0.fill(0);
        self.sizes.fill(0);
    }

    pub fn run(
        &mut self,
        graph: &'static Graph,
        weights: &[u8],
        values: &[Value<'_>],
        lent: &mut [Lent<'_>],
    ) -> Result<Results<'_>, Error> {
        bind(graph, values, &mut self.sizes)?;
        forward(graph, weights, &mut self.memory.0, &mut self.sizes, values, lent)?;
        for (port, home) in graph.state.iter().flat_map(|layout| layout.all()) {
            home.advance(port, &mut self.memory.0[graph.scratch_bytes + home.arena_offset()..], &mut self.sizes);
        }
        Ok(Results::new(graph, &self.sizes))
    }

    /// Gives the tail of a stream, and starts another.
    pub fn finish(
        &mut self,
        graph: &'static Graph,
        weights: &[u8],
        lent: &mut [Lent<'_>],
    ) -> Result<Results<'_>, Error> {
        let Some(layout) = graph.state else { return Ok(Results::new(graph, &self.sizes).without_frames()) };
        let counter = layout.ending.map(|state| graph.scratch_bytes + layout.homes[state].arena_offset());
        let counter = counter.filter(|&counter| super::state::has_begun(&self.memory.0[counter..]));
        if let Some(counter) = counter {
            super::state::set_last(&mut self.memory.0[counter..], true);
            let result = forward(graph, weights, &mut self.memory.0, &mut self.sizes, &[], lent);
            super::state::set_last(&mut self.memory.0[counter..], false);
            result?;
        }
        self.memory.0[graph.scratch_bytes..][..layout.arena_bytes].fill(0);
        layout.homes.iter().for_each(|home| home.set_start(&mut self.sizes, 0));
        let results = Results::new(graph, &self.sizes);
        Ok(if counter.is_some() { results } else { results.without_frames() })
    }
}

impl<const BYTES: usize, const SIZES: usize> core::fmt::Debug for StaticRunner<BYTES, SIZES> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "StaticRunner({BYTES} bytes)")
    }
}
