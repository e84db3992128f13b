//! What a caller can do with the states of a session: read and set them, cut them back, copy them, and end a stream.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{borrow::Cow, vec};

use sofie_base::Fault;
use sofie_base::element::{Buffer, Data, element_count};
use sofie_base::packing::{Place, Size};
use sofie_base::tensor::Cause;

use super::inputs::{UNSETTLED, check_tensor};
use super::model::{NO_STATE, NO_STREAM};
use super::results::size_of;
use super::staging::compact;
use super::state::{has_begun, set_last};
use super::states::empty_shape;
use super::{Results, Runner, StateHome, StateLayout};
use crate::{AnyTensor, AnyView, ElementType, Error, ErrorKind, Port, Value};

impl Runner {
    fn layout(&self) -> Result<&'static StateLayout, Error> {
        self.graph.state.ok_or(NO_STATE)
    }

    fn is_stream(&self) -> bool {
        self.graph.inputs.iter().any(|port| port.stream_axis().is_some())
    }

    fn find(&self, name: &str) -> Result<(usize, &'static Port, &'static StateHome), Error> {
        let found = self.layout()?.all().enumerate().find(|(_, (port, _))| port.name() == name);
        let (index, (port, home)) = found.ok_or_else(|| Error::argument("the model has no state of this name", &[]))?;
        Ok((index, port, home))
    }

    pub fn reset(&mut self) {
        if let Some((states, homes)) = self.states_and_homes() {
            states.reset(homes);
        }
    }

    /// The shape of a state and its bytes as they lie, unless the session has yet to make its memory.
    fn stored(&self, index: usize) -> Option<(&[usize], &[u8])> {
        let states = self.states.as_ref()?;
        let (port, home, shape) = (&states.layout.ports[index], &states.layout.homes[index], &states.shapes[index]);
        let memory = match home.place {
            Place::Buffer(buffer) => self.stage.buffers[buffer].bytes(),
            _ => &self.arena.bytes()[self.graph.scratch_bytes + home.arena_offset()..],
        };
        let start = home.start.map_or(0, |Size(slot)| self.sizes[slot] as usize);
        let [start, len] = [start, element_count(shape)?].map(|count| count * port.element_type().size());
        Some((shape, memory.get(start..start + len).unwrap_or_default()))
    }

    pub fn state(&self, name: &str) -> Result<AnyTensor, Error> {
        let (index, port, home) = self.find(name)?;
        let (shape, stored) = self
            .stored(index)
            .map_or((empty_shape(port).collect(), &[][..]), |(shape, bytes)| (Cow::from(shape), bytes));
        let (mut buffer, len) = (Buffer::default(), shape.iter().product::<usize>() * port.element_type().size());
        let bytes = buffer.grown(len).map_err(Error::refused)?;
        let [outer, steps] = around_growth(home, &shape);
        transpose(stored, [steps, outer], bytes);
        AnyTensor::copy_of(port.element_type(), Data::Bytes(bytes), &shape)
    }

    pub fn set_state(&mut self, name: &str, value: AnyView<'_>) -> Result<(), Error> {
        let (index, port, home) = self.find(name)?;
        check_tensor(port, &value)?;
        let mut sizes = vec![UNSETTLED; self.graph.input_sizes];
        let misfit = |axis: usize| Error(Cause::Size { port, axis, got: value.shape()[axis] });
        super::inputs::settle(port, value.shape(), &mut sizes).map_err(misfit)?;
        let (cpu, mut dense) = (self.prepared()?, Buffer::default());
        let bytes = match value.as_bytes() {
            Some(bytes) => bytes,
            None => {
                let count =
                    value.shape().iter().fold(port.element_type().size(), |len, &size| len.saturating_mul(size));
                let bytes = dense.grown(count).map_err(Error::refused)?;
                compact(cpu, &value, bytes);
                bytes
            }
        };
        transpose(bytes, around_growth(home, value.shape()), self.replace(index, value.shape())?);
        Ok(())
    }

    /// Gives a state a shape, and the memory for its elements.
    fn replace(&mut self, index: usize, shape: &[usize]) -> Result<&mut [u8], Error> {
        let (states, mut homes) = self.states_and_homes().ok_or(NO_STATE)?;
        let (port, home) = (&states.layout.ports[index], &states.layout.homes[index]);
        let len = homes.replace(port, home, shape).map_err(Error::refused)?.len();
        states.shapes[index].copy_from_slice(shape);
        Ok(match home.place {
            Place::Buffer(buffer) => &mut homes.buffers[buffer].bytes_mut()[..len],
            _ => &mut homes.arena[home.arena_offset()..][..len],
        })
    }

    pub fn truncate(&mut self, length: usize) -> Result<(), Error> {
        let axes = self.layout()?.homes.iter().map(|home| home.growing_axis);
        self.prepared()?;
        let shapes = &mut self.states.as_mut().ok_or(NO_STATE)?.shapes;
        let shortest = axes.clone().zip(&*shapes).filter_map(|(axis, shape)| Some(shape[axis?])).min();
        let shortest = shortest.ok_or(Error(Cause::Setup("no state of the model grows, so none can be cut back")))?;
        if length > shortest {
            return Err(Error::argument("a state of length {} cannot be cut back to {}", &[shortest, length]));
        }
        for (axis, shape) in axes.zip(shapes) {
            axis.into_iter().for_each(|axis| shape[axis] = length);
        }
        Ok(())
    }

    /// A session with the same weights, threads and state.
    pub fn try_clone(&self) -> Result<Self, Error> {
        let mut clone = self.sibling();
        for index in 0..self.graph.state.map_or(0, |layout| layout.ports.len()) {
            if let Some((shape, bytes)) = self.stored(index) {
                clone.prepared()?;
                clone.replace(index, shape)?[..bytes.len()].copy_from_slice(bytes);
            }
        }
        clone.outputs.iter_mut().zip(&self.outputs).for_each(|(own, other)| own.shape.clone_from(&other.shape));
        Ok(clone)
    }

    /// Gives the tail of a stream, and starts another.
    pub fn finish(&mut self) -> Result<Results<'_>, Error> {
        let layout = self.graph.state.filter(|_| self.is_stream()).ok_or(NO_STREAM)?;
        let cpu = self.prepared()?;
        let ending = layout.ending.filter(|&counter| self.stored(counter).is_some_and(|(_, bytes)| has_begun(bytes)));
        if let Some(counter) = ending {
            set_last(self.replace(counter, &[2])?, true);
            self.sizes[..self.graph.input_sizes].fill(UNSETTLED);
            let result = self.bind_states().and_then(|()| self.compute_bound(cpu, &[], &mut []));
            set_last(self.replace(counter, &[2])?, false);
            result?;
        } else {
            for (port, held) in self.graph.outputs.iter().zip(&mut self.outputs) {
                port.stream_axis().into_iter().for_each(|axis| held.shape[axis] = 0);
            }
            self.has_outputs = true;
        }
        self.reset();
        Ok(self.results())
    }

    /// Sets aside the memory for calls up to this length, which a rehearsal on zeros finds.
    pub fn reserve(&mut self, length: usize) -> Result<(), Error> {
        let (layout, is_stream) = (self.layout()?, self.is_stream());
        self.prepared()?;
        let mut sizes: Vec<i64> = self.sizes[..self.graph.input_sizes].iter().map(|&size| size.max(1)).collect();
        for reserved in layout.reserved_sizes {
            let size = if reserved.grows { length } else { 0 }.saturating_add(reserved.plus);
            sizes[reserved.size.0] = size.try_into().map_err(|_| Error::refused(Fault::OVERFLOW))?;
        }
        let mut trial = self.sibling();
        match trial.rehearse(layout, &sizes) {
            // A model may refuse zeros for the length of its cache. The caches themselves have their room by then.
            Err(error) if is_stream || error.kind() == ErrorKind::Memory => return Err(error),
            _ => {}
        }
        // A history slides along its buffer, and a block may end in another phase of a stride than the rehearsal's did.
        let factor = if is_stream { 2 } else { 1 };
        let tried = trial.stage.buffers.iter().chain([&trial.scratch]);
        for (buffer, tried) in self.stage.buffers.iter_mut().chain([&mut self.scratch]).zip(tried) {
            touch(buffer.grown(tried.bytes().len().saturating_mul(factor)).map_err(Error::refused)?);
        }
        touch(self.arena.bytes_mut());
        let (own, tried) = self.states.as_mut().zip(trial.states.as_ref()).ok_or(NO_STATE)?;
        own.journal.reserve_like(&tried.journal).map_err(Error::refused)
    }

    fn rehearse(&mut self, layout: &StateLayout, sizes: &[i64]) -> Result<(), Error> {
        let shape =
            |port: &Port| Vec::from_iter(port.shape().iter().map(|&extent| size_of(extent, sizes).unwrap_or(0)));
        self.prepared()?;
        for (index, (port, _)) in layout.all().enumerate().filter(|(_, (_, home))| home.growing_axis.is_some()) {
            self.replace(index, &shape(port))?;
        }
        let zeros = self
            .graph
            .inputs
            .iter()
            .map(|port| zeros(port.element_type(), &shape(port)))
            .collect::<Result<Vec<_>, _>>()?;
        let value = |(port, zeros): (&Port, _)| {
            if port.is_sequence() { Value::Sequence(&[]) } else { AnyTensor::view(zeros).into() }
        };
        let values: Vec<Value> = self.graph.inputs.iter().zip(&zeros).map(value).collect();
        let block = self.graph.inputs.iter().find_map(|port| Some(shape(port)[port.stream_axis()?]));
        for _ in 0..block.map_or(1, |block| layout.warm_up.div_ceil(block.max(1)) + 1) {
            self.run(&values, &mut [])?;
        }
        // The model may need a signal of a certain length, which only its end can show.
        let _ = self.finish();
        Ok(())
    }
}

fn zeros(ty: ElementType, shape: &[usize]) -> Result<AnyTensor, Error> {
    let count = element_count(shape).ok_or(Error::refused(Fault::OVERFLOW))?;
    if ty == ElementType::String {
        let mut texts = sofie_base::element::room_for(count).map_err(Error::refused)?;
        texts.resize(count, String::new());
        return AnyTensor::new(&texts, shape);
    }
    let mut bytes = Buffer::default();
    AnyTensor::copy_of(ty, Data::Bytes(bytes.grown(count.saturating_mul(ty.size())).map_err(Error::refused)?), shape)
}

/// Writes to each page, so that the system need not map it during a run.
fn touch(bytes: &mut [u8]) {
    bytes.iter_mut().step_by(4096).for_each(|byte| *byte = core::hint::black_box(*byte));
}

/// The elements before the axis along which a state grows, and the size of that.
fn around_growth(home: &StateHome, shape: &[usize]) -> [usize; 2] {
    home.growing_axis.map_or([1, 1], |axis| [shape[..axis].iter().product(), shape[axis]])
}

/// Transposes a matrix whose elements are runs of bytes.
fn transpose(from: &[u8], [rows, columns]: [usize; 2], to: &mut [u8]) {
    let Some(run) = from.len().checked_div(rows * columns).filter(|&run| run > 0) else { return };
    for (at, bytes) in from.chunks_exact(run).enumerate() {
        to[(at % columns * rows + at / columns) * run..][..run].copy_from_slice(bytes);
    }
}
