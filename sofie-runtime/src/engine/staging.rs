//! Copies the inputs and outputs whose form is not that of steps: strided tensors, strings, sequences and absences.

use alloc::string::String;
use alloc::vec::Vec;

use sofie_base::element::{Buffer, Data, element_count};
use sofie_base::packing::{Place, TABLE_WIDTH};
use sofie_base::tensor::{Cause, Strides};
use sofie_base::{Fault, MAX_RANK, Strided};

use super::Graph;
use super::results::size_of;
use crate::kernels::copy;
use crate::simd::Cpu;
use crate::{AnyTensor, AnyView, ElementType, Error, Port, Value};

/// The buffers of a session, and its strings.
#[derive(Debug, Default)]
pub(super) struct Stage {
    pub buffers: Vec<Buffer>,
    #[cfg(feature = "strings")]
    pub strings: sofie_base::reference::strings::Strings,
}

/// The shape of an output, and its contents if they are copied out of the buffers.
#[derive(Debug)]
pub(super) struct Held {
    pub shape: Vec<usize>,
    pub texts: Vec<String>,
    pub tensors: Vec<AnyTensor>,
}

impl Held {
    pub fn new(port: &Port) -> Self {
        Self { shape: super::states::empty_shape(port).collect(), texts: Vec::new(), tensors: Vec::new() }
    }

    #[inline]
    pub fn is_copied(port: &Port) -> bool {
        port.is_sequence() || port.element_type() == ElementType::String
    }
}

impl Stage {
    pub fn new(graph: &Graph) -> Result<Self, Fault> {
        Ok(Self {
            buffers: (0..graph.all_buffers()).map(|_| Buffer::default()).collect(),
            #[cfg(feature = "strings")]
            strings: sofie_base::reference::strings::Strings::of_constants(graph.strings)?,
        })
    }

    /// Forgets the strings of the last run.
    #[inline]
    pub fn reset(&mut self) {
        #[cfg(feature = "strings")]
        self.strings.keep_constants();
    }

    /// Copies each input that steps cannot read where it is. The inputs have been checked.
    pub fn copy_in(
        &mut self,
        graph: &Graph,
        cpu: Cpu,
        compact: Option<Compact>,
        values: &[Value<'_>],
        sizes: &[i64],
    ) -> Result<(), Fault> {
        for (input, (port, value)) in graph.inputs.iter().zip(values).enumerate() {
            let data = graph.buffer(Place::Input(input));
            match value {
                Value::Tensor(view) if view.as_bytes().is_some() => {}
                Value::Tensor(view) => {
                    self.append(data, 0, cpu, compact, view)?;
                }
                Value::Sequence(tensors) => {
                    let mut start = 0;
                    for (row, view) in tensors.iter().map(AnyTensor::view).enumerate() {
                        let mut entry = [0; TABLE_WIDTH];
                        let numbers = [start, view.shape().len()].into_iter().chain(view.shape().iter().copied());
                        entry.iter_mut().zip(numbers).for_each(|(slot, number)| *slot = number as i64);
                        let table = graph.buffer(Place::InputTable(input));
                        room(&mut self.buffers[table], row, 1, size_of_val(&entry))?
                            .copy_from_slice(bytemuck::bytes_of(&entry));
                        start += self.append(data, start, cpu, compact, &view)?;
                    }
                }
                // An absent input reads as zeros.
                _ => {
                    let mut sizes = port.extents().iter().map(|&extent| size_of(extent, sizes).unwrap_or(0));
                    let count = sizes.try_fold(1, usize::checked_mul).ok_or(Fault::OVERFLOW)?;
                    room(&mut self.buffers[data], 0, count, port.element_type().size())?.fill(0);
                }
            }
        }
        Ok(())
    }

    /// Writes the elements of `view` to a buffer from element `start` on, and gives their number.
    fn append(
        &mut self,
        buffer: usize,
        start: usize,
        cpu: Cpu,
        compact: Option<Compact>,
        view: &AnyView<'_>,
    ) -> Result<usize, Fault> {
        let (count, size) = (element_count(view.shape()).ok_or(Fault::OVERFLOW)?, view.element_type().size());
        let to = room(&mut self.buffers[buffer], start, count, size)?;
        match view.storage() {
            _ if count == 0 => {}
            (Data::Bytes(bytes), None) => to.copy_from_slice(bytes),
            (Data::Bytes(_), Some(_)) => compact.ok_or(Fault::MISPLACED)?(cpu, view, to),
            #[cfg(feature = "strings")]
            (Data::Strings(texts), strides) => {
                for (at, handle) in bytemuck::cast_slice_mut(to).iter_mut().enumerate() {
                    let at = strides
                        .map_or(at, |from| sofie_base::element::locate(at, from.offset, view.shape(), from.steps));
                    *handle = self.strings.intern(&texts[at])?;
                }
            }
            #[cfg(not(feature = "strings"))]
            (Data::Strings(_), _) => return Err(Fault::MISPLACED),
        }
        Ok(count)
    }

    /// Fills in an output that is a sequence or holds strings. Its shape is already there.
    pub fn copy_out(&self, graph: &Graph, output: usize, held: &mut Held) -> Result<(), Error> {
        const MISPLACED: Error = Error(Cause::Argument(Fault::MISPLACED));
        let ty = graph.outputs[output].element_type();
        let [data, table] =
            [Place::Output(output), Place::OutputTable(output)].map(|place| self.buffers[graph.buffer(place)].bytes());
        let elements = |start: usize, shape: &[usize]| {
            let [start, len] = [start, element_count(shape)?].map(|count| count.saturating_mul(ty.size()));
            if len == 0 { Some(&[][..]) } else { data.get(start..)?.get(..len) }
        };
        if !graph.outputs[output].is_sequence() {
            held.texts = self.texts(elements(0, &held.shape).ok_or(MISPLACED)?)?;
            return Ok(());
        }
        held.tensors.clear();
        let no_memory = |_| Fault::no_memory(held.shape[0].saturating_mul(core::mem::size_of::<AnyTensor>()));
        held.tensors.try_reserve(held.shape[0]).map_err(no_memory).map_err(|fault| Error(Cause::Argument(fault)))?;
        for row in table.chunks_exact(8 * TABLE_WIDTH).take(held.shape[0]) {
            let row = bytemuck::pod_read_unaligned::<[i64; TABLE_WIDTH]>(row).map(|number| number as usize);
            let shape = row[2..].get(..row[1]).ok_or(MISPLACED)?;
            let bytes = elements(row[0], shape).ok_or(MISPLACED)?;
            held.tensors.push(match ty {
                ElementType::String => AnyTensor::new(&self.texts(bytes)?, shape)?,
                _ => AnyTensor::from_bytes(ty, bytes, shape)?,
            });
        }
        Ok(())
    }

    fn texts(&self, handles: &[u8]) -> Result<Vec<String>, Error> {
        #[cfg(feature = "strings")]
        let text = |handle: &[u8; 4]| self.strings.get(u32::from_ne_bytes(*handle));
        #[cfg(not(feature = "strings"))]
        let text = |_| "";
        sofie_base::element::texts(handles.as_chunks::<4>().0.iter().map(text))
            .map_err(|fault| Error(Cause::Argument(fault)))
    }
}

/// The bytes of `count` elements of `size` from element `start` on.
fn room(buffer: &mut Buffer, start: usize, count: usize, size: usize) -> Result<&mut [u8], Fault> {
    let end = start.checked_add(count).and_then(|end| end.checked_mul(size)).ok_or(Fault::OVERFLOW)?;
    Ok(&mut buffer.grown(end)?[start * size..])
}

/// Copies a strided view of plain elements into row-major order.
pub(super) type Compact = fn(Cpu, &AnyView<'_>, &mut [u8]);

/// The [`Compact`] that uses the kernels.
pub(super) fn compact(cpu: Cpu, view: &AnyView<'_>, to: &mut [u8]) {
    match view.element_type().size() {
        1 => compact_as::<u8>(cpu, view, to),
        2 => compact_as::<u16>(cpu, view, to),
        4 => compact_as::<u32>(cpu, view, to),
        8 => compact_as::<[u32; 2]>(cpu, view, to),
        _ => compact_as::<[u32; 4]>(cpu, view, to),
    }
}

fn compact_as<T: bytemuck::Pod>(cpu: Cpu, view: &AnyView<'_>, to: &mut [u8]) {
    let (Data::Bytes(bytes), Some(Strides { offset, steps })) = view.storage() else { return };
    let (shape, mut dense, mut stride) = (view.shape(), [0; MAX_RANK], 1);
    for (slot, &size) in dense.iter_mut().zip(shape).rev() {
        (*slot, stride) = (stride, stride * size.cast_signed());
    }
    let from = Strided::<T>::new(bytemuck::cast_slice(bytes), offset, steps);
    copy(cpu, shape, from, bytemuck::cast_slice_mut(to), 0, &dense[..shape.len()]);
}
