//! Lends a step its tensors, and makes sure that none that it writes overlaps another.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut, Range};
use core::ptr::NonNull;

use bytemuck::{NoUninit, Pod};
use sofie_base::packing::{MOST_WRITTEN, Place};
use sofie_base::{Fault, Strided};

use super::{Graph, Sizes};
use crate::{Element, ElementType, Value};

/// A caller's buffer for an output.
#[derive(Debug, Default)]
pub struct Lent<'a> {
    bytes: Option<NonNull<[u8]>>,
    holds_bools: bool,
    buffer: PhantomData<&'a mut [u8]>,
}

// SAFETY: it stands for a `&mut` to plain elements.
unsafe impl Send for Lent<'_> {}

impl<'a> Lent<'a> {
    #[inline]
    pub fn new<T: Element + NoUninit>(elements: &'a mut [T]) -> Self {
        let len = size_of_val(elements);
        let bytes = Some(NonNull::slice_from_raw_parts(NonNull::from(elements).cast(), len));
        Self { bytes, holds_bools: T::TYPE == ElementType::Bool, buffer: PhantomData }
    }
}

/// Everything that a run's tensors are in.
#[derive(Debug)]
pub(super) struct Memory<'m> {
    #[cfg_attr(not(feature = "alloc"), expect(dead_code))]
    graph: &'static Graph,
    weights: &'m [u8],
    inputs: &'m [Value<'m>],
    arena: NonNull<[u8]>,
    lent: &'m [Lent<'m>],
    #[cfg(feature = "alloc")]
    pub buffers: &'m mut [super::Buffer],
}

impl<'m> Memory<'m> {
    /// Calls `run` with the memory, which must not outlive the call.
    #[inline]
    pub fn with<R>(
        graph: &'static Graph,
        weights: &'m [u8],
        inputs: &'m [Value<'m>],
        arena: &'m mut [u8],
        lent: &'m mut [Lent<'_>],
        run: impl FnOnce(Memory<'m>) -> R,
    ) -> R {
        let lent = &*lent;
        let _bools = Bools(lent);
        run(Self {
            graph,
            weights,
            inputs,
            arena: arena.into(),
            lent,
            #[cfg(feature = "alloc")]
            buffers: &mut [],
        })
    }
}

/// When dropped, sets each byte of the caller's buffers of `bool` to 0 or 1, since steps write them as `u8`.
struct Bools<'m>(&'m [Lent<'m>]);

impl Drop for Bools<'_> {
    #[inline]
    fn drop(&mut self) {
        for mut bytes in self.0.iter().filter(|lent| lent.holds_bools).filter_map(|lent| lent.bytes) {
            // SAFETY: the buffer is still borrowed, and no step is running.
            unsafe { bytes.as_mut() }.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
    }
}

/// One step's access to the memory and the sizes. It asks for all that it writes before anything that it reads.
#[derive(Debug)]
pub struct Frame<'a, 'm> {
    memory: &'a mut Memory<'m>,
    sizes: &'a mut Sizes<'m>,
    places: &'a [Place],
    /// The addresses that it writes, of which the first `writes` are set.
    written: [MaybeUninit<Range<usize>>; MOST_WRITTEN],
    writes: usize,
    has_read: bool,
    pub(super) flops: i64,
}

impl<'m> Deref for Frame<'_, 'm> {
    type Target = Sizes<'m>;

    #[inline]
    fn deref(&self) -> &Sizes<'m> {
        self.sizes
    }
}

impl DerefMut for Frame<'_, '_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.sizes
    }
}

impl<'a, 'm> Frame<'a, 'm> {
    #[inline]
    pub(super) fn new(memory: &'a mut Memory<'m>, sizes: &'a mut Sizes<'m>, places: &'a [Place]) -> Self {
        Self {
            memory,
            sizes,
            places,
            written: [const { MaybeUninit::uninit() }; MOST_WRITTEN],
            writes: 0,
            has_read: false,
            flops: 0,
        }
    }

    /// The places that the step was called with.
    #[inline]
    pub fn places<const N: usize>(&self) -> Result<[Place; N], Fault> {
        self.places.try_into().map_err(|_| Fault::MISPLACED)
    }

    /// Tells the profile how much arithmetic the step does.
    pub fn count(&mut self, flops: i64) {
        self.flops = flops;
    }

    /// The first `len` elements of `place`, which hold what was last written there.
    #[inline]
    pub fn write<T: Pod>(&mut self, place: Place, len: usize) -> Result<&'a mut [T], Fault> {
        self.write_part(place, len, 0, len)
    }

    /// `len` of the `total` elements of `place`, from `offset` on. The step may read the others.
    #[inline(never)]
    pub fn write_part<T: Pod>(
        &mut self,
        place: Place,
        total: usize,
        offset: usize,
        len: usize,
    ) -> Result<&'a mut [T], Fault> {
        if len == 0 {
            return Ok(&mut []);
        }
        if self.has_read || self.writes == MOST_WRITTEN {
            return Err(Fault::MISPLACED);
        }
        let whole = self.writable(place, total.checked_mul(size_of::<T>()).ok_or(Fault::OVERFLOW)?)?;
        let [offset, len] = [offset, len].map(|count| count.saturating_mul(size_of::<T>()));
        let mut bytes = part(whole, offset, len).filter(|&bytes| self.is_free(bytes)).ok_or(Fault::MISPLACED)?;
        self.written[self.writes].write(addresses(bytes));
        self.writes += 1;
        // SAFETY: the memory is borrowed for `'a`. `is_free` has found these bytes apart from all that is written, nothing
        // has been read yet, and every later loan is checked against them.
        bytemuck::try_cast_slice_mut(unsafe { bytes.as_mut() }).map_err(|_| Fault::MISPLACED)
    }

    /// `len` elements of `place`, from `offset` on.
    #[inline(never)]
    pub fn read<T: Pod>(&mut self, place: Place, offset: usize, len: usize) -> Result<&'a [T], Fault> {
        if len == 0 {
            return Ok(&[]);
        }
        let [offset, len] = [offset, len].map(|count| count.saturating_mul(size_of::<T>()));
        let bytes = self.readable(place, offset, len).ok_or(Fault::MISPLACED)?;
        // SAFETY: the memory is borrowed for `'a`, these bytes are not written, and no buffer grows after a read.
        bytemuck::try_cast_slice(unsafe { bytes.as_ref() }).map_err(|_| Fault::MISPLACED)
    }

    /// The first `len` bytes of `place`.
    #[inline]
    fn writable(&mut self, place: Place, len: usize) -> Result<NonNull<[u8]>, Fault> {
        match (place, self.lent(place)) {
            (Place::Arena(start), _) => part(self.memory.arena, start, len).ok_or(Fault::MISPLACED),
            (Place::Output(output), Some(lent)) => {
                part(lent, 0, len).ok_or_else(|| Fault::no_room(output, len, lent.len()))
            }
            #[cfg(feature = "alloc")]
            (Place::Buffer(_) | Place::Output(_) | Place::OutputTable(_), _) => {
                let bytes = self.buffer(place).ok_or(Fault::MISPLACED)?;
                // Growing moves the bytes, so none of them may be on loan.
                if len > bytes.len() && self.is_free(bytes) {
                    self.memory.buffers[self.memory.graph.buffer(place)].grown(len)?;
                }
                self.buffer(place).and_then(|bytes| part(bytes, 0, len)).ok_or(Fault::MISPLACED)
            }
            _ => Err(Fault::MISPLACED),
        }
    }

    #[inline]
    fn readable(&mut self, place: Place, offset: usize, len: usize) -> Option<NonNull<[u8]>> {
        self.has_read = true;
        let (whole, start) = match (place, self.lent(place).or_else(|| self.given(place))) {
            (_, Some(bytes)) => (bytes, 0),
            (Place::Arena(start), _) => (self.memory.arena, start),
            (Place::Weights(start), _) => (self.memory.weights.into(), start),
            #[cfg(feature = "alloc")]
            _ => (self.buffer(place)?, 0),
            #[cfg(not(feature = "alloc"))]
            _ => return None,
        };
        part(whole, start.checked_add(offset)?, len).filter(|&bytes| self.is_free(bytes))
    }

    /// The caller's buffer for an output.
    #[inline]
    fn lent(&self, place: Place) -> Option<NonNull<[u8]>> {
        let Place::Output(output) = place else { return None };
        self.memory.lent.get(output)?.bytes
    }

    /// An input that is read where the caller has it.
    #[inline]
    fn given(&self, place: Place) -> Option<NonNull<[u8]>> {
        let Place::Input(input) = place else { return None };
        let Value::Tensor(view) = self.memory.inputs.get(input)? else { return None };
        view.as_bytes().map(NonNull::from)
    }

    /// All the bytes of the buffer of `place`.
    #[cfg(feature = "alloc")]
    #[inline]
    fn buffer(&mut self, place: Place) -> Option<NonNull<[u8]>> {
        NonNull::new(self.memory.buffers.get_mut(self.memory.graph.buffer(place))?.as_raw())
    }

    #[inline]
    fn is_free(&self, bytes: NonNull<[u8]>) -> bool {
        let Range { start, end } = addresses(bytes);
        self.written().iter().all(|written| written.end <= start || end <= written.start)
    }

    #[inline]
    fn written(&self) -> &[Range<usize>] {
        // SAFETY: `writable` has set these.
        unsafe { self.written[..self.writes].assume_init_ref() }
    }
}

#[inline]
fn addresses(bytes: NonNull<[u8]>) -> Range<usize> {
    bytes.addr().get()..bytes.addr().get() + bytes.len()
}

/// `len` of `bytes` from `start` on, if it has them.
#[inline]
fn part(bytes: NonNull<[u8]>, start: usize, len: usize) -> Option<NonNull<[u8]>> {
    // SAFETY: the start is within the bytes.
    let first = || unsafe { bytes.cast::<u8>().add(start) };
    (start.checked_add(len)? <= bytes.len()).then(|| NonNull::slice_from_raw_parts(first(), len))
}

/// A strided operand. The offset of one without elements may be out of range, and is brought into it.
#[inline]
pub fn view<'a, T>(data: &'a [T], offset: usize, strides: &'a [isize]) -> Strided<'a, T> {
    Strided::new(data, offset.min(data.len()), strides)
}
