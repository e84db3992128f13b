//! Where the states of a model are, and how one moves on after a run.
//!
//! A state has a memory of its own. A run leaves its current value there as it is, and puts the next one at some offset:
//! after the current one, or over it if the run only appends. So a run that fails has changed nothing.

use sofie_base::packing::{Place, Size};

use super::results::size_of;
use crate::{Extent, Port};

#[derive(Debug)]
pub struct StateLayout {
    pub ports: &'static [Port],
    pub homes: &'static [StateHome],
    /// The states of fixed sizes take this much of the start of the arena.
    pub arena_bytes: usize,
    /// Whether a step writes over a state after all, and saves what was there.
    pub overwrites: bool,
    pub reserved_sizes: &'static [ReservedSize],
    /// For a stream: the frames after which its steps have all the sizes that they ever get.
    pub warm_up: usize,
    /// For a stream with a tail: the state that counts its frames, and says whether it has ended.
    pub ending: Option<usize>,
}

#[derive(Debug)]
pub struct StateHome {
    /// A part of the arena, or a buffer.
    pub place: Place,
    /// The element at which the value starts, if that is not always 0.
    pub start: Option<Size>,
    /// The same for the next value, and its shape, after a run.
    pub next_start: Extent,
    pub next_shape: &'static [Extent],
    /// The axis along which it grows, which is the outermost in memory.
    pub growing_axis: Option<usize>,
}

/// An open size of a run that needs as much memory as any at a reserved length: that length if `grows`, plus a number.
#[derive(Debug)]
pub struct ReservedSize {
    pub size: Size,
    pub grows: bool,
    pub plus: usize,
}

impl StateLayout {
    pub(super) fn all(&self) -> impl Iterator<Item = (&'static Port, &'static StateHome)> + use<> {
        self.ports.iter().zip(self.homes)
    }
}

impl StateHome {
    pub(super) fn arena_offset(&self) -> usize {
        if let Place::Arena(offset) = self.place { offset } else { 0 }
    }

    #[inline]
    pub(super) fn set_start(&self, sizes: &mut [i64], start: usize) {
        if let Some(Size(slot)) = self.start {
            sizes[slot] = start as i64;
        }
    }

    /// Makes the next value the current one. `memory` is the state's.
    ///
    /// A history that slides along moves to the front only once it has passed its own length, so that takes no more
    /// time than appending does.
    #[inline]
    pub(super) fn advance(&self, port: &Port, memory: &mut [u8], sizes: &mut [i64]) {
        let len: usize = self.next_shape.iter().map(|&extent| size_of(extent, sizes).unwrap_or(0)).product();
        let start = size_of(self.next_start, sizes).filter(|_| len > 0).unwrap_or(0);
        if start == 0 || self.start.is_some() && start < len {
            return self.set_start(sizes, start);
        }
        let size = port.element_type().size();
        memory.copy_within(start * size..(start + len) * size, 0);
        self.set_start(sizes, 0);
    }
}

/// Whether the stream whose [`StateLayout::ending`] is at the start of `counter` has had any frames.
pub(super) fn has_begun(counter: &[u8]) -> bool {
    counter[..8] != [0; 8]
}

pub(super) fn set_last(counter: &mut [u8], is_last: bool) {
    counter[8..16].copy_from_slice(&i64::from(is_last).to_ne_bytes());
}
