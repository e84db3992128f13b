//! The states of a session that has a heap: their shapes, and their part in each run.
//!
//! A state without elements has not been given a shape yet. It becomes zeros of the shape that the next run needs.

use alloc::vec::Vec;

use sofie_base::Fault;
use sofie_base::element::{Buffer, element_count};
use sofie_base::packing::Place;
use sofie_base::tensor::Cause;

use super::inputs::{UNSETTLED, settle};
use super::results::size_of;
use super::{Graph, StateHome, StateLayout};
use crate::simd::Journal;
use crate::{Error, Extent, Port};

#[derive(Debug)]
pub(super) struct States {
    pub layout: &'static StateLayout,
    pub shapes: Vec<Vec<usize>>,
    pub journal: Journal,
}

/// All the memory that states are in.
pub(super) struct Homes<'a> {
    /// Without the scratch memory before it.
    pub arena: &'a mut [u8],
    pub buffers: &'a mut [Buffer],
    pub sizes: &'a mut [i64],
}

impl Homes<'_> {
    /// The memory of a state, and the sizes.
    #[inline]
    pub fn of(&mut self, home: &StateHome) -> (&mut [u8], &mut [i64]) {
        match home.place {
            Place::Buffer(buffer) => (self.buffers[buffer].bytes_mut(), self.sizes),
            _ => (&mut self.arena[home.arena_offset()..], self.sizes),
        }
    }

    /// Room for a new value of a state, at the start of its memory.
    pub fn replace(&mut self, port: &Port, home: &StateHome, shape: &[usize]) -> Result<&mut [u8], Fault> {
        let len = element_count(shape)
            .and_then(|count| count.checked_mul(port.element_type().size()))
            .ok_or(Fault::OVERFLOW)?;
        if let Place::Buffer(buffer) = home.place {
            self.buffers[buffer].grown(len)?;
        }
        home.set_start(self.sizes, 0);
        Ok(&mut self.of(home).0[..len])
    }
}

/// The shape with 0 for each open size.
pub(super) fn empty_shape(port: &Port) -> impl Iterator<Item = usize> {
    port.extents().iter().map(|&extent| size_of(extent, &[]).unwrap_or(0))
}

impl States {
    /// The states in memory that is new, and so has only zeros.
    pub fn new(layout: &'static StateLayout, mut homes: Homes<'_>) -> Result<Self, Fault> {
        let shapes: Vec<Vec<usize>> = layout.ports.iter().map(|port| empty_shape(port).collect()).collect();
        for ((port, home), shape) in layout.all().zip(&shapes) {
            homes.replace(port, home, shape)?;
        }
        Ok(Self { layout, shapes, journal: Journal::default() })
    }

    pub fn reset(&mut self, mut homes: Homes<'_>) {
        homes.arena[..self.layout.arena_bytes].fill(0);
        for ((port, home), shape) in self.layout.all().zip(&mut self.shapes) {
            shape.iter_mut().zip(empty_shape(port)).for_each(|(size, empty)| *size = empty);
            home.set_start(homes.sizes, 0);
            // One whose sizes are all fixed keeps its elements.
            if matches!(home.place, Place::Buffer(_)) && !shape.contains(&0) {
                homes.of(home).0.fill(0);
            }
        }
    }

    /// Settles the sizes that the inputs have left open, and gives the states without elements their zeros.
    pub fn bind(&mut self, graph: &Graph, mut homes: Homes<'_>) -> Result<(), Error> {
        self.journal.clear();
        let open =
            || self.layout.all().zip(&self.shapes).filter(|((_, home), _)| matches!(home.place, Place::Buffer(_)));
        for ((port, _), shape) in open().filter(|(_, shape)| !shape.contains(&0)) {
            settle(port, shape, homes.sizes).map_err(|axis| {
                let needed = size_of(port.extents()[axis], homes.sizes).unwrap_or(0);
                Error(Cause::State { port, axis, held: shape[axis], needed })
            })?;
        }
        let empty = || open().filter(|(_, shape)| shape.contains(&0));
        for (extent, &size) in empty().flat_map(|((port, _), shape)| port.extents().iter().zip(shape)) {
            if let Extent::Variable { slot, .. } = *extent
                && homes.sizes[slot] == UNSETTLED
                && size > 0
            {
                homes.sizes[slot] = size as i64;
            }
        }
        homes.sizes[..graph.input_sizes].iter_mut().for_each(|size| *size = (*size).max(0));
        for ((port, home), _) in empty() {
            let sizes = port.extents().iter().map(|&extent| size_of(extent, homes.sizes).unwrap_or(0));
            let count = sizes.fold(1, usize::saturating_mul);
            homes.replace(port, home, &[count]).map_err(Error::refused)?.fill(0);
        }
        Ok(())
    }

    /// Takes the next values, after a run that has ended well.
    pub fn advance(&mut self, mut homes: Homes<'_>) {
        for ((port, home), shape) in self.layout.all().zip(&mut self.shapes) {
            let (memory, sizes) = homes.of(home);
            home.advance(port, memory, sizes);
            shape
                .iter_mut()
                .zip(home.next_shape)
                .for_each(|(size, &extent)| *size = size_of(extent, sizes).unwrap_or(0));
        }
    }

    /// Puts back what a run that has failed has overwritten.
    #[cold]
    pub fn restore(&self, homes: Homes<'_>) {
        self.journal.restore(homes.arena);
        homes.buffers.iter_mut().for_each(|buffer| self.journal.restore(buffer.bytes_mut()));
    }
}
